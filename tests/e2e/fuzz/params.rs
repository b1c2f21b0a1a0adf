//! The bodies of frames: every method's parameters, and events.

use std::fmt::Debug;

use cheliped::Gateway;
use cheliped::wire::*;
use fastrand::Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::timeout;

use super::{Grammar, fuzz, pick, runtime};
use crate::world::{World, secs};

/// What `text` reads as, if anything, after checking that it comes back from being written.
fn read<T: Serialize + DeserializeOwned + PartialEq + Debug>(text: &str) -> Option<T> {
    let value = serde_json::from_str(text).ok()?;
    let written = serde_json::to_string(&value).unwrap();
    assert_eq!(serde_json::from_str::<T>(&written).expect(&written), value);
    Some(value)
}

macro_rules! methods {
    ($($params:ty),*) => {
        /// Reads `text` as the parameters of `method`, and makes the call if they are valid.
        async fn call(gateway: &Gateway, method: &str, text: &str) -> Option<Error> {
            match method {
                $(<$params>::NAME => Box::pin(gateway.call(read::<$params>(text)?)).await.err(),)*
                // These two belong to a connection.
                ConnectParams::NAME => read::<ConnectParams>(text).and(None),
                SessionsSubscribeParams::NAME => read::<SessionsSubscribeParams>(text).and(None),
                _ => panic!("{method} is missing from this list"),
            }
        }
    };
}

methods! {
    HealthParams, StatusParams, AgentsListParams, ModelsListParams, SystemEventParams,
    WakeParams, LastHeartbeatParams, SetHeartbeatsParams, ChatSendParams, ChatAbortParams,
    ChatHistoryParams, AgentParams, AgentWaitParams, SessionsListParams, SessionsPatchParams,
    SessionsResetParams, SessionsDeleteParams, SessionsCompactParams, RunsListParams,
    RunsGetParams, RunsAbortParams, SpendingParams, SendParams, ChannelsStatusParams,
    PairingListParams, PairingApproveParams, PairingDismissParams, PairingRevokeParams,
    OutboxListParams, OutboxRetryParams, CronStatusParams, CronListParams, CronGetParams,
    CronRunsParams, CronAddParams, CronUpdateParams, CronRemoveParams, CronRunParams,
    CronScratchGetParams, CronScratchSetParams, ApprovalListParams, ApprovalGetParams,
    ApprovalRequestParams, ApprovalWaitParams, ApprovalResolveParams, DevicePairListParams,
    DevicePairApproveParams, DevicePairRejectParams, DevicePairRemoveParams,
    DeviceTokenRevokeParams
}

#[test]
fn params_survive_a_round_trip_and_the_gateway_survives_them() {
    let grammar = Grammar::of_the_protocol();
    let methods = grammar.methods();
    let request = |random: &mut Rng| {
        let method = pick(random, &methods);
        let params = grammar.params(random, method);
        (method, Grammar::text(random, &params))
    };
    let requests = |random: &mut Rng| Vec::from_iter((0..20).map(|_| request(random)));
    fuzz(100, requests, |requests| {
        runtime().block_on(async {
            tokio::time::pause();
            let world = World::new(json!({})).await;
            for (method, text) in requests {
                // Some methods wait for as long as they are told to.
                let error = timeout(secs(1), call(&world.gateway, method, text)).await;
                let error = error.ok().flatten();
                assert!(error.is_none_or(|error| !error.message.is_empty()), "{method} {text}");
            }
            world.gateway.call(SetHeartbeatsParams::new(false)).await.unwrap();
            let run = world.gateway.send("untouched", "hello").await.unwrap();
            assert_eq!(run.reply().await.unwrap(), "re hello");
        });
    });
}

#[test]
fn events_survive_a_round_trip() {
    let (grammar, mut valid, mut all) = (Grammar::of_the_protocol(), 0, 0);
    let event = |random: &mut Rng| {
        let event = grammar.event(random);
        Grammar::text(random, &event)
    };
    fuzz(1000, event, |text| {
        valid += usize::from(read::<EventFrame<Event>>(text).is_some());
        all += 1;
    });
    assert!(all < 100 || valid > all / 4, "only {valid} of {all} were events");
}
