//! Order within a session, queue modes, and lanes.

use cheliped::wire::*;
use serde_json::json;

use crate::world::*;

async fn busy(queue: serde_json::Value, text: &str) -> World {
    let world = World::new(json!({ "messages": { "queue": queue } })).await;
    world.send("a", text).await;
    pass(1).await;
    world
}

#[tokio::test(start_paused = true)]
async fn steering_lets_the_running_tool_finish_and_skips_the_rest() {
    let mut world = busy(json!({}), "naps").await;
    world.send("a", "rather this").await;
    assert_eq!(world.ending("naps").await.message.unwrap().content.text(), "re rather this");
    let merged = world.ending("rather this").await;
    assert_eq!((merged.state, merged.message), (ChatState::Final, None));

    let seen = texts(&world.last_request());
    assert_eq!(
        (&*seen[2], &*seen[4], world.parts.nap.counts(), world.model_calls()),
        ("rested", "rather this", [1, 1], 2)
    );
    assert_has(&seen[3], "not run");
    assert_eq!(world.send("a", "rather this").await, RunStatus::Ok);
}

#[tokio::test(start_paused = true)]
async fn input_that_cannot_join_a_turn_follows_it() {
    // The answer is already on its way; or the input wants other settings; or the turn is automation.
    for (first, more) in
        [("slow", json!({})), ("naps", json!({ "thinking": "high" })), ("naps job", json!({}))]
    {
        let mut world = World::new(json!({})).await;
        if first == "naps job" {
            world.call::<AgentParams>(json!({ "sessionKey": "a", "message": first, "idempotencyKey": first, "bootstrapContextRunKind": "cron" })).await.unwrap();
        } else {
            world.send("a", first).await;
        }
        pass(1).await;
        world.send_with("a", "second", more).await;
        for id in [first, "second"] {
            assert_eq!(world.ending(id).await.message.unwrap().content.text(), format!("re {id}"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_around_the_moment_that_a_run_ends_is_processed_once() {
    for offset_ms in [29_999, 30_000, 30_001] {
        let world = World::new(json!({})).await;
        world.send("a", "slow").await;
        tokio::time::sleep(std::time::Duration::from_millis(offset_ms)).await;
        world.send("a", "next").await;
        world.wait("next").await;
        assert_eq!(world.transcript("a").await, ["slow", "re slow", "next", "re next"]);
    }
}

#[tokio::test(start_paused = true)]
async fn followups_get_a_turn_each_and_collected_input_shares_one() {
    for (mode, rest) in
        [("followup", &["1", "re 1", "2", "re 2"][..]), ("collect", &["1", "2", "re 2"])]
    {
        let world =
            busy(json!({ "mode": "interrupt", "byChannel": { "webchat": mode } }), "slow").await;
        world.send("a", "1").await;
        world.send("a", "2").await;
        assert_eq!(world.wait("2").await.status, RunStatus::Ok);
        assert_eq!(world.transcript("a").await, [&["slow", "re slow"], rest].concat());
    }
}

#[tokio::test(start_paused = true)]
async fn queued_input_waits_for_quiet_but_not_for_ever() {
    let world =
        busy(json!({ "mode": "collect", "debounceMsByChannel": { "webchat": 10_000 } }), "fail")
            .await;
    let mut world = world;
    world.ending("fail").await;
    world.send("a", "slow").await;
    pass(25).await;
    world.send("a", "0").await;
    let first_at = world.history("a").await.pending_inputs.items[0].accepted_at;
    for n in 1..9 {
        pass(8).await;
        world.send("a", &n.to_string()).await;
    }
    let started_after = async |id| world.wait(id).await.started_at.unwrap().since(first_at);
    assert_eq!([started_after("0").await, started_after("6").await], [secs(50); 2]);
    assert_eq!(started_after("7").await, secs(56));
}

#[tokio::test(start_paused = true)]
async fn interrupt_aborts_what_is_there_and_runs_the_newest() {
    let mut world = busy(json!({}), "endless").await;
    world.send("a", "waiting").await;
    world.send_with("a", "newest", json!({ "queueMode": "interrupt" })).await;
    world.ending("newest").await;
    for id in ["endless", "waiting"] {
        assert_eq!(world.ending(id).await.stop_reason.unwrap(), "interrupt");
    }
    assert_eq!(world.transcript("a").await, ["endless", "part", "newest", "re newest"]);
}

#[tokio::test(start_paused = true)]
async fn overflow_is_reported_to_the_sender() {
    for drop in ["summarize", "old", "new"] {
        let mut world = busy(json!({ "mode": "followup", "cap": 2, "drop": drop }), "slow").await;
        world.send("a", "first in line").await;
        world.send("a", "2").await;
        let third = world.try_send("a", "3", json!({})).await;
        if drop == "new" {
            assert_eq!(third.unwrap_err().details.unwrap().reason.unwrap(), "queue-full");
            assert_eq!(world.ending("first in line").await.state, ChatState::Final);
            assert_eq!(world.send("a", "3").await, RunStatus::Started);
            continue;
        }
        assert_has(world.ending("first in line").await.error_message.unwrap(), "queue was full");
        world.ending("3").await;
        assert_eq!(world.transcript("a").await, ["slow", "re slow", "2", "re 2", "3", "re 3"]);
        assert_eq!(texts(&world.last_request())[2].contains("first in line"), drop == "summarize");
    }
}

#[tokio::test(start_paused = true)]
async fn however_a_run_ends_the_next_one_starts_unaided() {
    for (text, state) in [
        ("fail", ChatState::Error),
        ("panic", ChatState::Error),
        ("endless", ChatState::Error),
        ("endless abort", ChatState::Aborted),
    ] {
        let mut world =
            World::new(json!({ "agents": { "defaults": { "maxConcurrent": 1 } } })).await;
        world.send_with("a", text, json!({ "timeoutMs": 9000 })).await;
        world.send_with("a", "behind", json!({ "queueMode": "followup" })).await;
        world.send("b", "beside").await;
        if state == ChatState::Aborted {
            world
                .call::<ChatAbortParams>(json!({ "sessionKey": "a", "runId": text }))
                .await
                .unwrap();
        }
        assert_eq!(world.ending(text).await.state, state);
        for id in ["behind", "beside"] {
            assert_eq!(world.ending(id).await.state, ChatState::Final, "{id} after {text}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_queue_neither_crowds_out_others_nor_uses_up_its_timeouts() {
    for (slots, wait) in [(2, 0), (1, 29)] {
        let world = World::new(
            json!({ "agents": { "defaults": { "maxConcurrent": slots, "timeoutSeconds": 40 } } }),
        )
        .await;
        for n in 0..21 {
            world.send_with("x", &format!("slow {n}"), json!({ "queueMode": "followup" })).await;
        }
        pass(1).await;
        let sent_at = tokio::time::Instant::now();
        world.send("y", "hello").await;
        world.wait("hello").await;
        assert_eq!(sent_at.elapsed().as_secs(), wait);
        assert_eq!(world.wait("slow 20").await.status, RunStatus::Ok);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lane_that_is_not_configured_runs_one_at_a_time() {
    let world = World::new(json!({})).await;
    for (session, lane) in [("a", "batch"), ("b", "batch"), ("c", "main")] {
        world.call::<AgentParams>(json!({ "sessionKey": session, "message": "slow", "idempotencyKey": session, "lane": lane })).await.unwrap();
    }
    let start = async |id| world.wait(id).await.started_at.unwrap();
    assert_eq!(
        [start("b").await.since(start("a").await), start("c").await.since(start("a").await)],
        [secs(30), secs(0)]
    );
}
