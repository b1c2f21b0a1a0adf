//! A gateway under calls of every method, with any parameters that can be read.

use cheliped::Gateway;
use cheliped::wire::*;
use cheliped_strategies::json::{calls, encoding};
use cheliped_strategies::{check, with_methods};
use proptest::collection::vec;
use proptest::prelude::Strategy;
use serde_json::{from_str, json};
use tokio::runtime::Builder;
use tokio::time::timeout;

use crate::world::{World, secs};

macro_rules! methods {
    ($($params:ty),*) => {
        /// Reads `text` as the parameters of `method`, and makes the call if they are valid.
        async fn call(gateway: &Gateway, method: &str, text: &str) -> Option<Error> {
            match method {
                $(<$params>::NAME => {
                    Box::pin(gateway.call(from_str::<$params>(text).ok()?)).await.err()
                })*
                // These belong to a connection.
                ConnectParams::NAME | SessionsSubscribeParams::NAME | MessagesSubscribeParams::NAME | MessagesUnsubscribeParams::NAME => None,
                _ => panic!("{method} is missing from `with_methods`"),
            }
        }
    };
}

with_methods!(methods);

#[test]
fn the_gateway_survives_any_calls() {
    let request = (calls(schema().as_value()), encoding())
        .prop_map(|((method, params), encoding)| (method, encoding.apply(&params)));
    check(100, vec(request, 1..40), |requests| {
        let runtime = Builder::new_current_thread().enable_all().start_paused(true).build();
        runtime.unwrap().block_on(async {
            let world = World::new(json!({})).await;
            for (method, text) in &requests {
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
