//! A node that has as much work as it may.

use std::sync::Arc;
use std::time::Duration;

use cheliped::wire::{ChatState, CronAddParams, CronRunParams, CronRunsParams, Error, RunStatus};
use cheliped_testkit::{Access, Fault, FaultyStore, RecordingChannel, Reply};
use futures::future::join_all;
use serde_json::json;

use crate::channels::{say, start};
use crate::world::{Parts, assert_has, obey, pass, texts, words};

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

#[tokio::test(start_paused = true)]
async fn a_chat_is_told_of_a_refusal_and_can_still_stop_its_run() {
    let (mut parts, channel) = (Parts::new(json!({})), RecordingChannel::new("chat"));
    parts.config.ledger.max_open_bytes = 1;
    let world = start(parts, &channel, json!({ "streaming": { "mode": "off" } })).await;
    for text in ["endless", "more", "/stop", "again"] {
        say(&channel, "ada", text).await;
    }
    let sent = channel.calls().into_iter().filter(|call| call.method == "send");
    let sent: Vec<_> = sent.map(|call| call.text).collect();
    assert_has(&sent[0], "not taken");
    assert_eq!(sent[1..], ["Stopped.", "re again"]);
    assert_eq!(world.model_calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_job_waits_for_room_at_no_cost_to_its_time() {
    let mut parts = Parts::new(json!({}));
    parts.config.ledger.max_busy_sessions = 1;
    let world = parts.start().await;
    world.send("main", "endless").await;
    let job = json!({
        "name": "digest", "sessionTarget": "current", "sessionKey": "agent:main:main",
        "schedule": { "kind": "every", "everyMs": 864_000_000 }, "delivery": { "mode": "none" },
        "payload": { "kind": "agentTurn", "message": "slow report", "timeoutSeconds": 60 },
    });
    let id = world.call::<CronAddParams>(job).await.unwrap().id;
    world.call::<CronRunParams>(json!({ "id": id })).await.unwrap();
    pass(200).await;
    assert_eq!(world.model_calls(), 1);
    world.try_send("main", "/stop", json!({})).await.unwrap();
    pass(100).await;
    let runs = world.call::<CronRunsParams>(json!({ "id": id })).await.unwrap();
    assert_eq!(json!(runs.entries)[0]["status"], "ok");
    assert_eq!(world.transcript("main").await.last().unwrap(), "re slow report");
}

#[tokio::test(start_paused = true)]
async fn a_sub_agents_result_is_taken_however_full_the_node_is() {
    let mut parts =
        Parts::new(json!({})).script(|request| match request.messages.last().unwrap() {
            last if words(last) == "delegate" => {
                Reply::default().call("sessions_spawn", r#"{"task":"slow work"}"#)
            }
            _ => obey(request),
        });
    parts.config.ledger.max_open_bytes = 50_000;
    let mut world = parts.start_with(|builder| builder.gateway_tools()).await;
    world.chat("main", "delegate").await;
    let large = json!({ "message": format!("endless {}", "x".repeat(50_000)) });
    world.send_with("other", "large", large).await;
    pass(60).await;
    assert_overloaded(world.try_send("main", "hi", json!({})).await.unwrap_err());
    assert_has(texts(&world.last_request()).concat(), "re slow work");
}
