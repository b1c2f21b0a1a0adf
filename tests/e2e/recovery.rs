//! Crashes, drains and a failing store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use cheliped::admission::MemoryStore;
use cheliped::protocol::ToolResult;
use cheliped::sqlite::SqliteOptions;
use cheliped::store::MemoryBus;
use cheliped::wire::*;
use cheliped::worker::{ModelEvent, PromptMessage};
use cheliped_testkit::{Access, Fault, FaultyStore, Reply};
use serde_json::json;

use crate::world::*;

fn faulty(plan: impl Fn(Access<'_>) -> Fault + Send + Sync + 'static) -> Parts {
    let mut parts = Parts::new(json!({}));
    parts.store = Arc::new(FaultyStore::new(Arc::new(MemoryStore::new(parts.clock.clone())), plan));
    parts
}

#[tokio::test(start_paused = true)]
async fn a_plain_turn_costs_two_commits() {
    let writes = Arc::new(AtomicUsize::new(0));
    let counter = writes.clone();
    let parts = faulty(move |access| {
        counter.fetch_add(usize::from(!matches!(access, Access::Read)), Ordering::SeqCst);
        Fault::None
    });
    let mut world = parts.start().await;
    world.chat("a", "hi").await;
    // The first also stores that the provider has answered.
    assert_eq!(writes.swap(0, Ordering::SeqCst), 3);
    world.chat("b", "hello").await;
    assert_eq!(writes.load(Ordering::SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_running_and_queued_turns_are_answered_once_unaided() {
    let world = World::new(json!({})).await;
    // Shorter than the lease that the next node has to wait out.
    world.send_with("a", "slow", json!({ "timeoutMs": 40_000 })).await;
    world.send_with("a", "queued", json!({ "queueMode": "followup" })).await;
    pass(1).await;
    let mut world = world.crash().await;
    pass(200).await;
    assert_eq!(world.transcript("a").await, ["slow", "re slow", "queued", "re queued"]);
    assert!(world.chat_events("slow")[0].replace, "a restarted attempt replaces the streamed text");
}

#[tokio::test(start_paused = true)]
async fn a_stored_call_is_not_rerun_and_gets_one_error_result() {
    for crashes in [true, false] {
        let mut world = World::new(json!({})).await;
        world.send("a", "naps").await;
        pass(15).await;
        if crashes {
            world = world.crash().await;
        } else {
            world.try_send("a", "/stop", json!({})).await.unwrap();
        }
        world.wait("naps").await;
        world.chat("a", "next").await;

        let request = world.last_request();
        let [
            _,
            PromptMessage::Assistant(calls),
            PromptMessage::ToolResult(first),
            PromptMessage::ToolResult(second),
            after,
            ..,
        ] = &request.messages[..]
        else {
            panic!("{request:?}")
        };
        let ids: Vec<_> = calls.tool_calls().map(|call| &call.id).collect();
        assert_eq!(
            (first, &second.call_id, second.is_error),
            (&ToolResult::new(ids[0], "nap", "rested"), ids[1], true)
        );
        assert_has(&second.text, "outcome unknown");
        assert!(!matches!(after, PromptMessage::ToolResult(_)));
        assert_eq!(world.parts.nap.counts(), [2, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_in_an_unfinished_response_leaves_no_trace() {
    let script = |request: &_| match texts(request).last().unwrap().as_str() {
        "half" => Reply::default().call("nap", "{}").event(ModelEvent::Progress).pause(secs(100)),
        _ => obey(request),
    };
    let mut world = Parts::new(json!({})).script(script).start().await;
    world.send("a", "half").await;
    pass(1).await;
    world.try_send("a", "/stop", json!({})).await.unwrap();
    world.chat("a", "next").await;
    assert_eq!(
        (texts(&world.last_request()), world.parts.nap.counts()),
        (vec!["half".into(), "next".into()], [0, 0])
    );
}

#[tokio::test(start_paused = true)]
async fn three_crashes_fail_the_run_visibly_and_not_the_session() {
    let mut world = World::new(json!({})).await;
    world.send("a", "endless").await;
    world.send_with("a", "innocent", json!({ "queueMode": "followup" })).await;
    for attempt in 1..=3 {
        pass(100).await;
        assert_eq!(world.model_calls(), attempt);
        world = world.crash().await;
    }
    assert_has(world.ending("endless").await.error_message.unwrap(), "cut off 3 times");
    world.ending("innocent").await;
    let transcript = world.transcript("a").await;
    assert_has(&transcript[1], "cut off 3 times");
    assert_eq!(transcript[2..], ["innocent", "re innocent"]);
}

#[tokio::test(start_paused = true)]
async fn an_abort_that_was_acknowledged_survives_a_crash() {
    let world = World::new(json!({})).await;
    world.send("a", "endless").await;
    pass(1).await;
    let mut world = world.crash().await;
    assert!(world.call::<ChatAbortParams>(json!({ "sessionKey": "a" })).await.unwrap().aborted);
    assert_eq!((world.ending("endless").await.state, world.model_calls()), (ChatState::Aborted, 1));
}

#[tokio::test(start_paused = true)]
async fn a_drain_finishes_what_runs_keeps_what_waits_and_refuses_the_rest() {
    let world = World::new(json!({})).await;
    world.send("a", "slow").await;
    world.send_with("a", "queued", json!({ "queueMode": "followup" })).await;
    tokio::join!(world.gateway.shutdown(secs(300)), async {
        pass(1).await;
        let error = world.try_send("a", "late", json!({})).await.unwrap_err();
        assert_eq!(
            (error.retryable, error.retry_after_ms, error.details.unwrap().reason.unwrap()),
            (Some(true), Some(1000), "gateway-restarting".into())
        );
        assert_eq!(world.send("a", "queued").await, RunStatus::InFlight);
    });
    assert_eq!(world.transcript("a").await, ["slow", "re slow"]);

    let world = world.crash().await;
    world.send_with("a", "late", json!({ "queueMode": "followup" })).await;
    world.wait("late").await;
    assert_eq!(
        world.transcript("a").await,
        ["slow", "re slow", "queued", "re queued", "late", "re late"]
    );
}

#[tokio::test(start_paused = true)]
async fn impatient_shutdowns_use_up_no_attempts() {
    let mut world = World::new(json!({})).await;
    world.send("a", "slow").await;
    for _ in 0..5 {
        world.gateway.shutdown(secs(2)).await;
        world = world.crash().await;
        pass(1).await;
    }
    assert_eq!(world.ending("slow").await.state, ChatState::Final);
    assert_eq!((world.transcript("a").await.len(), world.model_calls()), (2, 6));
}

#[tokio::test(start_paused = true)]
async fn a_store_outage_is_a_refusal_and_never_a_model_failure() {
    let down = Arc::new(AtomicBool::new(false));
    let switch = down.clone();
    let mut world =
        faulty(move |_| if switch.load(Ordering::SeqCst) { Fault::Fail } else { Fault::None })
            .start()
            .await;
    world.send("a", "naps").await;
    pass(1).await;
    down.store(true, Ordering::SeqCst);
    assert_eq!(world.try_send("b", "hi", json!({})).await.unwrap_err().retryable, Some(true));
    pass(30).await;
    down.store(false, Ordering::SeqCst);
    assert_eq!(
        (world.ending("naps").await.state, world.parts.nap.counts(), world.model_calls()),
        (ChatState::Final, [2, 2], 2)
    );
    assert_eq!(world.send("b", "hi").await, RunStatus::Started);
}

#[tokio::test(start_paused = true)]
async fn commits_whose_answers_are_lost_change_nothing_but_the_first_ack() {
    let mut world =
        faulty(
            |access| {
                if matches!(access, Access::Commit(_)) { Fault::FailAfter } else { Fault::None }
            },
        )
        .start()
        .await;
    refused(world.try_send("a", "naps", json!({})).await, ErrorCode::Unavailable);
    assert_eq!(world.send("a", "naps").await, RunStatus::InFlight);
    pass(100).await;
    assert_eq!(world.ending("naps").await.state, ChatState::Final);
    assert_eq!(world.transcript("a").await, ["naps", "", "rested", "rested", "re naps"]);
}

#[tokio::test(start_paused = true)]
async fn another_node_repeats_waits_steers_and_aborts_with_or_without_a_bus() {
    for has_bus in [true, false] {
        let (parts, bus) = (Parts::new(json!({})), Arc::new(MemoryBus::default()));
        let start = async || {
            parts
                .clone()
                .start_with(|builder| if has_bus { builder.bus(bus.clone()) } else { builder })
                .await
        };
        let (mut here, there) = (start().await, start().await);
        here.send("a", "naps").await;
        pass(1).await;
        assert_eq!(there.send("a", "naps").await, RunStatus::InFlight);
        there.send("a", "endless").await;
        pass(600).await;
        assert_eq!((parts.model.requests().len(), parts.nap.counts()), (2, [1, 1]));

        there.try_send("a", "/stop", json!({})).await.unwrap();
        let asked_at = tokio::time::Instant::now();
        assert_eq!(there.wait("endless").await.stop_reason.unwrap(), "stop");
        assert!(asked_at.elapsed() <= secs(if has_bus { 0 } else { 25 }));
        assert_eq!(here.ending("naps").await.state, ChatState::Aborted);
    }
}

#[tokio::test]
async fn a_full_store_refuses_and_service_resumes_when_there_is_room() {
    let folder = tempfile::tempdir().unwrap();
    let mut parts = Parts::new(json!({}));
    parts.store = Arc::new(
        SqliteOptions::default()
            .max_bytes(1 << 20)
            .open(folder.path().join("state.db"))
            .await
            .unwrap(),
    );
    parts.store.put_blob("ballast", vec![0; 600_000].into(), None).await.unwrap();
    let world = parts.script(|_| Reply::text("ok")).start().await;

    let text = "x".repeat(30_000);
    let send = async |n: usize| {
        world.try_send(&format!("s{n}"), &text, json!({ "idempotencyKey": n.to_string() })).await
    };
    let mut accepted = 0;
    let error = loop {
        match send(accepted).await {
            Ok(_) => accepted += 1,
            Err(error) => break error,
        }
    };
    assert_eq!(
        (&*error.message, error.retryable, accepted > 0),
        ("the store is full", Some(true), true)
    );
    assert_eq!(world.entry(&format!("s{accepted}")).await, None);

    // A write fails with any other of its batch that does not fit.
    let ballast = ["ballast".into()];
    crate::formats::until("room", async || world.parts.store.delete_blobs(&ballast).await.ok())
        .await;
    send(accepted).await.unwrap();
    for n in 0..=accepted {
        assert_eq!(world.wait(&n.to_string()).await.status, RunStatus::Ok);
        assert_eq!(world.transcript(&format!("s{n}")).await.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_crash_kept_from_starting_is_not_in_doubt() {
    let world = World::new(json!({})).await;
    world.send("a", "naps").await;
    pass(5).await;
    let world = world.crash().await;
    world.wait("naps").await;
    let results = texts(&world.last_request());
    assert_has(&results[2], "outcome unknown");
    assert_has(&results[3], "not run");
}
