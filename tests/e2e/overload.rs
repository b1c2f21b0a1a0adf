//! A node that has as much work as it may.

use std::sync::Arc;
use std::time::Duration;

use cheliped::wire::{ChatState, Error, RunStatus};
use cheliped_testkit::{Access, Fault, FaultyStore, Reply};
use futures::future::join_all;
use serde_json::json;

use crate::world::{Parts, pass};

#[track_caller]
fn assert_overloaded(error: Error) {
    let reason = error.details.and_then(|details| details.reason);
    assert_eq!((error.retryable, reason.as_deref()), (Some(true), Some("overloaded")));
}

#[tokio::test(start_paused = true)]
async fn an_overloaded_node_refuses_new_sessions_but_still_aborts() {
    let mut parts = Parts::new(json!({}));
    parts.config.ledger.max_busy_sessions = 1;
    let world = parts.start().await;
    world.send("a", "endless").await;
    assert_overloaded(world.try_send("b", "hi", json!({})).await.unwrap_err());
    world.try_send("a", "/stop", json!({})).await.unwrap();
    pass(1).await;
    assert_eq!(world.send("b", "hi").await, RunStatus::Started);
}

#[tokio::test(start_paused = true)]
async fn a_burst_counts_against_the_limit_before_its_commits_are_made() {
    let mut parts = Parts::new(json!({}));
    parts.config.ledger.max_busy_sessions = 3;
    parts.store = Arc::new(FaultyStore::new(parts.store, |access| match access {
        Access::Commit(_) => Fault::Delay(Duration::from_secs(1)),
        _ => Fault::None,
    }));
    let world = parts.start().await;
    let send = async |n| world.try_send(&format!("s{n}"), &format!("slow {n}"), json!({})).await;
    let refusals: Vec<_> =
        join_all((0..10).map(send)).await.into_iter().filter_map(Result::err).collect();
    assert_eq!(refusals.len(), 7);
    refusals.into_iter().for_each(assert_overloaded);
}

#[tokio::test(start_paused = true)]
async fn open_input_is_bounded_by_its_size_and_frees_its_room_when_it_ends() {
    let mut parts = Parts::new(json!({}));
    parts.config.ledger.max_open_bytes = 50_000;
    let world = parts.start().await;
    world.send("a", "endless").await;
    world.send_with("a", "large", json!({ "message": "x".repeat(50_000) })).await;
    for session in ["a", "b"] {
        assert_overloaded(world.try_send(session, "hi", json!({})).await.unwrap_err());
    }
    assert_eq!(world.send("a", "endless").await, RunStatus::InFlight);
    world.try_send("a", "/stop", json!({})).await.unwrap();
    assert_eq!(world.send("b", "hi").await, RunStatus::Started);
}

#[tokio::test(start_paused = true)]
async fn the_events_of_a_slow_reply_grow_no_faster_than_the_reply() {
    let mut traffic = Vec::new();
    for kib in [100, 1000] {
        let piece = |reply: Reply, _| reply.say("x".repeat(1024)).pause(Duration::from_millis(200));
        let parts = Parts::new(json!({})).script(move |_| (0..kib).fold(Reply::default(), piece));
        let mut world = parts.start().await;
        world.send("a", "talk").await;
        world.wait("talk").await;
        let mut deltas = world.chat_events("talk");
        deltas.retain(|event| event.state == ChatState::Delta);
        let streamed: usize = deltas.iter().flat_map(|it| &it.delta_text).map(String::len).sum();
        assert_eq!(streamed, kib * 1024);
        traffic.push(serde_json::to_vec(&deltas).unwrap().len());
    }
    assert!(traffic[1] < 15 * traffic[0], "{traffic:?}");
}
