//! Streams on a node that has many listeners.

use std::time::Duration;

use cheliped::wire::ChatState;
use cheliped_testkit::Reply;
use serde_json::json;

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn many_listeners_get_fewer_deltas_and_all_of_the_text() {
    let piece = "word ".repeat(400);
    let whole = piece.repeat(6);
    let stream = move |_: &_| {
        let pause = Duration::from_millis(200);
        (0..6).fold(Reply::default(), |reply, _| reply.say(&piece).pause(pause))
    };
    let mut world = Parts::new(json!({})).script(stream).start().await;
    let mut counts = Vec::new();
    for (id, more) in [("alone", 0), ("crowd", 8000)] {
        let _crowd = Vec::from_iter((0..more).map(|_| world.gateway.events()));
        world.send_with(id, "go", json!({ "idempotencyKey": id })).await;
        assert_eq!(world.ending(id).await.state, ChatState::Final);
        let deltas =
            Vec::from_iter(world.chat_events(id).into_iter().filter_map(|it| it.delta_text));
        assert_eq!(deltas.concat(), whole);
        counts.push(deltas.len());
    }
    assert!(counts[0] == 6 && (2..5).contains(&counts[1]), "{counts:?}");
}

#[tokio::test(start_paused = true)]
async fn text_that_was_held_back_comes_though_the_model_stalls() {
    let stall = |_: &_| {
        let first = Reply::default().say("word ".repeat(400)).pause(Duration::from_millis(200));
        first.say("and more").pause(secs(20))
    };
    let mut world = Parts::new(json!({})).script(stall).start().await;
    let _crowd = Vec::from_iter((0..8000).map(|_| world.gateway.events()));
    world.send_with("a", "go", json!({ "idempotencyKey": "run" })).await;
    pass(2).await;
    assert_eq!(world.chat_events("run").pop().unwrap().delta_text.unwrap(), "and more");
}
