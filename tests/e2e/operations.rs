//! What an operator sees: runs, spending, metrics and spans.

use cheliped::wire::*;
use cheliped_testkit::{Fate, RecordingChannel};
use serde_json::{Value, json};
use tracing::subscriber::NoSubscriber;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::channels::{say, start};
use crate::world::*;

async fn listed(world: &World, params: Value) -> (Vec<String>, bool) {
    let list = world.call::<RunsListParams>(params).await.unwrap();
    (list.runs.iter().map(|run| format!("{} {}", run.key, run.state)).collect(), list.has_more)
}

fn job(message: &str) -> Value {
    json!({
        "name": "job", "schedule": { "kind": "every", "everyMs": 86_400_000 }, "sessionTarget": "isolated",
        "payload": { "kind": "agentTurn", "message": message }, "delivery": { "mode": "none" },
    })
}

#[tokio::test(start_paused = true)]
async fn open_runs_are_listed_first_and_filters_reach_past_a_page() {
    let world = World::new(json!({})).await;
    world.agent("fail", json!({ "sessionKey": "b" })).await.unwrap_err();
    pass(1).await;
    for number in 0..150 {
        world.agent(&number.to_string(), json!({})).await.unwrap();
    }
    pass(1).await;
    world.agent("last", json!({})).await.unwrap();
    world.send("a", "endless").await;
    world.send_with("a", "next", json!({ "queueMode": "followup" })).await;
    pass(1).await;

    let (runs, has_more) = listed(&world, json!({ "limit": 3 })).await;
    assert_eq!(runs, ["chat:next queued", "chat:endless running", "agent:last ok"]);
    assert!(has_more);
    let (runs, has_more) = listed(&world, json!({ "source": "agent", "limit": 152 })).await;
    assert_eq!((runs.len(), has_more), (152, false));
    for filter in [json!({ "states": ["error", "parked"] }), json!({ "sessionKey": "b" })] {
        assert_eq!(listed(&world, filter).await, (vec!["agent:fail error".into()], false));
    }
    for (params, cause) in
        [(json!({ "limit": 0 }), "1 to 1000"), (json!({ "source": "job" }), "cron")]
    {
        assert_has(
            refused(world.call::<RunsListParams>(params).await, ErrorCode::InvalidRequest),
            cause,
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_shows_its_own_steps_amid_a_long_conversation() {
    let mut world = World::new(json!({})).await;
    for text in ["before"; 40].into_iter().chain(["naps"]).chain(["after"; 40]) {
        match text {
            "naps" => _ = world.agent(text, json!({})).await.unwrap(),
            _ => _ = world.chat("main", text).await,
        }
        pass(1).await;
    }
    let details = world.gateway.call(RunsGetParams::new("naps")).await.unwrap();
    let steps = details.steps.iter().map(|step| {
        format!(
            "{} {} {} {}",
            step.kind,
            step.name.as_deref().unwrap_or("-"),
            step.duration_ms,
            step.text
        )
    });
    assert_eq!(
        steps.collect::<Vec<_>>(),
        [
            "input - 0 naps",
            "model mock/main 0 nap({}) nap({})",
            "tool nap 10000 rested",
            "tool nap 10000 rested",
            "model mock/main 0 re naps"
        ]
    );
    assert_eq!(
        (details.run.usage.total(), details.reply.as_deref(), details.truncated),
        (30, Some("re naps"), false)
    );

    world.send("other", "naps").await;
    pass(1).await;
    let open = world.gateway.call(RunsGetParams::new("chat:naps")).await.unwrap();
    assert_eq!(
        (open.run.state, open.steps.len(), open.run.usage.total()),
        (RunStanding::Running, 2, 15)
    );
    for (name, cause) in [("naps", "chat:naps, agent:naps"), ("chat:none", "there is no run")] {
        assert_has(
            refused(world.gateway.call(RunsGetParams::new(name)).await, ErrorCode::InvalidRequest),
            cause,
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_runs_of_jobs_and_channels_can_be_aborted() {
    let channel = RecordingChannel::new("chat");
    let world = start(Parts::new(json!({})), &channel, json!({})).await;
    say(&channel, "ada", "endless").await;
    let abort_all = async {
        pass(5).await;
        let runs = world.gateway.call(RunsListParams::new()).await.unwrap().runs;
        assert_eq!(runs.iter().map(|run| &run.source).collect::<Vec<_>>(), ["cron", "channel"]);
        for run in runs {
            let abort = || world.gateway.call(RunsAbortParams::new(&run.key));
            assert_eq!(
                [abort().await.unwrap().aborted, abort().await.unwrap().aborted],
                [true, false]
            );
        }
    };
    let (of_job, ()) = tokio::join!(run_job(&world.gateway, job("endless")), abort_all);
    assert_eq!(of_job.status.unwrap().as_str(), "error");
    assert_eq!(listed(&world, json!({ "states": ["aborted"] })).await.0.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn spending_is_reported_by_agent_and_job_with_its_caps() {
    let mut world = World::new(json!({
        "worker": { "models": { "mock/main": { "cost": { "input": 1, "output": 1 } } } },
        "budgets": { "agents": { "main": { "monthly": { "usd": 5 } } } },
    }))
    .await;
    world.chat("main", "one").await;
    run_job(&world.gateway, job("two")).await;
    // Before the totals are saved, and after.
    for _ in 0..2 {
        let rows = world.gateway.call(SpendingParams::new()).await.unwrap().spenders;
        let shown = rows.iter().map(|row| {
            (row.spender.split(':').next().unwrap(), row.today.used.total(), row.this_month.max_usd)
        });
        assert_eq!(
            shown.collect::<Vec<_>>(),
            [("all", 30, None), ("agent", 30, Some(5.0)), ("job", 15, None)]
        );
        pass(60).await;
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_count_what_their_own_gateway_did() {
    let (channel, other) = (RecordingChannel::new("chat"), World::new(json!({})).await);
    let mut world = start(Parts::new(json!({})), &channel, json!({})).await;
    world.chat("a", "naps").await;
    world.agent("fail", json!({ "sessionKey": "b" })).await.unwrap_err();
    say(&channel, "ada", "one").await;
    channel.plan([Fate::AnswerLost]);
    say(&channel, "ada", "two").await;
    world.send("c", "endless").await;
    pass(1).await;

    let (metrics, untouched) = (world.gateway.metrics(), other.gateway.metrics());
    for (series, value) in [
        (r#"runs_total{source="chat",outcome="ok"}"#, 1),
        (r#"runs_total{source="agent",outcome="error"}"#, 1),
        (r#"runs_total{source="channel",outcome="ok"}"#, 2),
        (r#"run_duration_seconds_bucket{le="0.5"}"#, 2),
        (r#"run_duration_seconds_bucket{le="1.0"}"#, 3),
        (r#"run_duration_seconds_bucket{le="+Inf"}"#, 4),
        ("run_wait_seconds_count", 4),
        ("runs_running", 1),
        (r#"tokens_total{kind="output"}"#, 20),
        (r#"tool_calls_total{outcome="ok"}"#, 2),
        (r#"deliveries_total{state="sent"}"#, 1),
        (r#"deliveries_total{state="unknown"}"#, 1),
    ] {
        assert_has(&metrics, &format!("\ncheliped_{series} {value}\n"));
        assert_has(&untouched, &format!("\ncheliped_{series} 0\n"));
    }
    assert_has(&metrics, "\ncheliped_run_duration_seconds_sum 21.0\n");
}

#[tokio::test(start_paused = true)]
async fn spans_have_ids_and_outcomes_and_nothing_that_was_said() {
    // While there is only one subscriber, another test's thread can switch a span off for all.
    let _second = tracing::Dispatch::new(NoSubscriber::new());
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let subscriber = subscriber.with_span_events(FmtSpan::CLOSE).with_writer(log.reopen().unwrap());
    let _guard = tracing::subscriber::set_default(subscriber.finish());

    let channel = RecordingChannel::new("chat");
    let _world =
        start(Parts::new(json!({})), &channel, json!({ "streaming": { "mode": "off" } })).await;
    say(&channel, "ada", "naps confidentially").await;
    pass(30).await;
    say(&channel, "ada", "fail confidentially").await;
    pass(3).await;

    let log = std::fs::read_to_string(log.path()).unwrap();
    for (span, outcome) in [
        (r#"attempt=1 otel.name="invoke_agent main""#, "ok"),
        (r#"attempt=1 otel.name="invoke_agent main""#, "error"),
        (r#"}:model_call{otel.name="chat main""#, "ok"),
        (r#"}:model_call{otel.name="chat main""#, "format"),
        (r#"}:tool_call{otel.name="execute_tool nap""#, "ok"),
        ("send{delivery=\"channel:", "ok"),
    ] {
        let outcome = format!("outcome=\"{outcome}\"");
        assert!(
            log.lines().any(|line| line.contains(span) && line.contains(&outcome)),
            "{span} {outcome}\n{log}"
        );
    }
    assert!(!log.contains("confidentially") && !log.contains("rested"), "{log}");
}
