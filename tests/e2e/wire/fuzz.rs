//! Damaged frames on a real connection.

use fastrand::Rng;
use serde_json::{Value, json};

use super::Server;
use crate::fuzz::{Grammar, fuzz, mutate, pick, runtime};

#[test]
fn every_frame_gets_one_answer_under_its_id() {
    let (grammar, runtime) = (Grammar::of_the_protocol(), runtime());
    let methods = grammar.methods();
    let frame = |random: &mut Rng| {
        let (method, id) = (pick(random, &methods), mutate(random, "id", &["7"]));
        let params = grammar.params(random, method);
        Grammar::text(
            random,
            &json!({ "type": "req", "id": id, "method": method, "params": params }),
        )
    };
    let server = runtime.block_on(Server::start());
    // No method in this scope waits, or answers twice.
    let mut socket = runtime.block_on(server.login(json!({ "scopes": ["operator.read"] })));
    fuzz(1000, frame, |frame| {
        let answer = runtime.block_on(async {
            socket.write(frame).await;
            loop {
                let answer = socket.next().await.unwrap();
                if answer["type"] == "res" {
                    return answer;
                }
            }
        });
        assert_eq!(answer["ok"] == true, answer["error"].is_null(), "{answer}");
        // Only a frame that is written as we would write it surely has no field twice.
        let sent = serde_json::from_str::<Value>(frame).ok();
        let sent = sent.filter(|sent| serde_json::to_string(sent).unwrap() == *frame);
        if let Some(id) = sent.as_ref().and_then(|sent| sent["id"].as_str()) {
            assert_eq!(answer["id"], if id.is_empty() { "invalid" } else { id });
        }
    });
}
