//! Sampling settings on their way from a request to a model.

use cheliped::protocol::Sampling;
use cheliped::wire::{AgentParams, ChatState};
use cheliped_testkit::Reply;
use serde_json::json;

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_reply_ends_before_a_stop_sequence_however_it_is_split() {
    for (pieces, expected) in [
        (&["one END two"][..], "one"),
        (&["größe E", "N", "D two"], "größe"),
        (&["one E", "NOUGH"], "one ENOUGH"),
        (&["one EN"], "one EN"),
        (&["one §", "§ two END"], "one"),
    ] {
        let config = json!({ "worker": { "params": { "stop": ["END", "§§"] } } });
        let parts = Parts::new(config).script(move |_| {
            pieces.iter().fold(Reply::default(), |all, it| all.say(*it).pause(secs(1)))
        });
        let mut world = parts.start().await;
        world.send("main", "hi").await;
        assert_eq!(world.ending("hi").await.message.unwrap().content.text().trim(), expected);
        let streamed =
            world.chat_events("hi").into_iter().filter(|it| it.state == ChatState::Delta);
        for message in streamed.filter_map(|event| event.message) {
            assert!(expected.starts_with(message.content.text().trim()), "{message:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_call_after_a_stop_sequence_does_not_run() {
    let parts = Parts::new(json!({ "worker": { "params": { "stop": ["END"] } } }));
    let mut world = parts.script(|_| Reply::text("one END").call("nap", "{}")).start().await;
    assert_eq!(world.chat("main", "hi").await.trim(), "one");
    assert_eq!(world.parts.nap.counts(), [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_summary_is_not_held_to_the_limits_of_a_reply() {
    let worker = json!({ "params": { "maxTokens": 5 }, "compaction": { "keepRecentTokens": 1 } });
    let mut world = World::new(json!({ "worker": worker })).await;
    for text in ["one", "two"] {
        world.chat("main", text).await;
    }
    assert_eq!(world.last_request().model.max_tokens, Some(5));
    world.chat("main", "/compact").await;
    let summary = world.last_request();
    assert_has(&summary.system, "Summarize");
    assert_eq!(summary.max_tokens(), Some(4096));
}

#[tokio::test(start_paused = true)]
async fn the_handle_can_set_sampling_and_the_wire_cannot() {
    let world = World::new(json!({})).await;
    let sampling = Sampling::new().temperature(0.0);
    let params = AgentParams::new("hi", "id").sampling(sampling.clone());
    world.gateway.run(params).await.unwrap().ending().await.unwrap();
    assert_eq!(world.last_request().sampling, sampling);

    let sent = json!({ "message": "hi", "idempotencyKey": "id", "sampling": {} });
    assert_has(
        serde_json::from_value::<AgentParams>(sent).unwrap_err().to_string(),
        "unknown field",
    );
}
