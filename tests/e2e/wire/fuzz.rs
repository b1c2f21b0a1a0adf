//! Damaged frames on a real connection.

use cheliped_strategies::json::{calls, encoding};
use cheliped_strategies::{check, damage};
use proptest::prelude::Strategy;
use serde_json::{Value, json};
use tokio::runtime::Builder;

use super::Server;

fn frame() -> impl Strategy<Value = String> {
    let id = damage(&["7"]).prop_map(|damage| damage.apply("id"));
    (calls(cheliped::wire::schema().as_value()), id, encoding()).prop_map(
        |((method, params), id, encoding)| {
            encoding.apply(&json!({ "type": "req", "id": id, "method": method, "params": params }))
        },
    )
}

#[test]
fn every_frame_gets_one_answer_under_its_id() {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let server = runtime.block_on(Server::start());
    let mut kept = None;
    check(1000, frame(), |frame| {
        // A failed case drops its connection, so that shrinking goes on with a sound one.
        let mut socket = kept.take().unwrap_or_else(|| {
            // No method in this scope waits, or answers twice.
            runtime.block_on(server.login(json!({ "scopes": ["operator.read"] })))
        });
        let answer = runtime.block_on(async {
            socket.write(&frame).await;
            loop {
                let answer = socket.next().await.unwrap();
                if answer["type"] == "res" {
                    return answer;
                }
            }
        });
        assert_eq!(answer["ok"] == true, answer["error"].is_null(), "{answer}");
        // Only a frame that is written as we would write it surely has no field twice.
        let sent = serde_json::from_str::<Value>(&frame).ok();
        let sent = sent.filter(|sent| serde_json::to_string(sent).unwrap() == frame);
        if let Some(id) = sent.as_ref().and_then(|sent| sent["id"].as_str()) {
            assert_eq!(answer["id"], if id.is_empty() { "invalid" } else { id });
        }
        kept = Some(socket);
    });
}
