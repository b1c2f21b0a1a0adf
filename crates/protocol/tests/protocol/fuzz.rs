//! The bodies of frames: every method's parameters, and events.

use std::fmt::Debug;

use cheliped_protocol::wire::*;
use cheliped_strategies::{check, json, with_methods};
use proptest::prelude::Strategy;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Says whether `text` reads as a `T`, after checking that the value comes back from being written.
fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(text: &str) -> bool {
    let Ok(value) = serde_json::from_str::<T>(text) else { return false };
    let written = serde_json::to_string(&value).unwrap();
    assert_eq!(serde_json::from_str::<T>(&written).expect(&written), value);
    true
}

macro_rules! methods {
    ($($params:ty),*) => {
        fn round_trip_params(method: &str, text: &str) -> bool {
            match method {
                $(<$params>::NAME => round_trip::<$params>(text),)*
                _ => panic!("{method} is missing from `with_methods`"),
            }
        }
    };
}

with_methods!(
    methods,
    ConnectParams,
    SessionsSubscribeParams,
    MessagesSubscribeParams,
    MessagesUnsubscribeParams
);

#[test]
fn params_survive_a_round_trip() {
    let calls = (json::calls(schema().as_value()), json::encoding())
        .prop_map(|((method, params), encoding)| (method, encoding.apply(&params)));
    let mut valid = 0;
    let mut all = 0;
    check(2000, calls, |(method, text)| {
        valid += usize::from(round_trip_params(&method, &text));
        all += 1;
    });
    assert!(all < 100 || valid > all / 4, "only {valid} of {all} were parameters");
}

#[test]
fn events_survive_a_round_trip() {
    let events = (json::events(schema().as_value()), json::encoding())
        .prop_map(|(event, encoding)| encoding.apply(&event));
    let mut valid = 0;
    let mut all = 0;
    check(1000, events, |text| {
        valid += usize::from(round_trip::<EventFrame<Event>>(&text));
        all += 1;
    });
    assert!(all < 100 || valid > all / 4, "only {valid} of {all} were events");
}
