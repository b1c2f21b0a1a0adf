use std::sync::Arc;

use cheliped::delivery::InboundError;
use cheliped::protocol::FailureKind;
use cheliped::wire::*;
use cheliped::worker::ModelRequest;
use cheliped::{Tool, ToolContext, ToolError, ToolOutput};
use cheliped_testkit::{RecordingChannel, Reply};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{input, is_fresh};
use crate::channels::{say, start};
use crate::world::*;

const HOUR: u64 = 3600;

fn parts(heartbeat: Value, more: Value) -> Parts {
    let defaults = json!({ "heartbeat": merged(json!({ "prompt": "[beat]", "target": "chat", "to": "ada" }), heartbeat) });
    Parts::new(merged(json!({ "agents": { "defaults": defaults } }), more))
}

/// A gateway whose beats get what `script` says, and whose other turns are obeyed.
async fn beating(
    parts: Parts,
    script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static,
) -> (RecordingChannel, World) {
    let channel = RecordingChannel::new("chat");
    let parts = parts.script(move |request| {
        if input(request).contains("It is now") { script(request) } else { obey(request) }
    });
    (channel.clone(), start(parts, &channel, json!({})).await)
}

fn beats(world: &World) -> Vec<ModelRequest> {
    world
        .parts
        .model
        .requests()
        .into_iter()
        .filter(|request| is_fresh(request) && input(request).contains("It is now"))
        .collect()
}

fn reports(world: &mut World) -> Vec<String> {
    let report = |event: &Arc<Event>| match &**event {
        Event::Heartbeat(event) => {
            Some(format!("{} {}", event.status, event.reason.as_deref().unwrap_or("-")))
        }
        _ => None,
    };
    world.events().iter().filter_map(report).collect()
}

async fn wake(world: &World, text: &str) {
    world.call::<WakeParams>(json!({ "mode": "now", "text": text })).await.unwrap();
    pass(2).await;
}

async fn restart(world: World, channel: &RecordingChannel) -> World {
    let parts = world.parts.clone();
    drop(world);
    start(parts, channel, json!({})).await
}

#[tokio::test(start_paused = true)]
async fn an_idle_day_costs_nothing_when_there_is_nothing_to_check() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("HEARTBEAT.md"), "# Checks\n\n## Later\n").unwrap();
    let mut blank = parts(json!({}), json!({}));
    blank.config.agents.defaults.workspace = Some(folder.path().into());
    let night = json!({ "activeHours": { "start": "03:00", "end": "03:00" } });
    let cases = [
        (parts(json!({ "every": "0m" }), json!({})), None),
        (blank, Some("skipped empty-heartbeat-file")),
        (parts(night, json!({})), Some("skipped quiet-hours")),
        (parts(json!({ "target": "last" }), json!({})), Some("skipped no-route")),
        (parts(json!({ "accountId": "gone" }), json!({})), Some("skipped unknown-account")),
        (
            parts(json!({ "target": "owner", "directPolicy": "block" }), json!({})),
            Some("skipped dm-blocked"),
        ),
    ];
    for (parts, report) in cases {
        let (_, mut world) = beating(parts, |_| Reply::text("Awake")).await;
        pass(if report.is_some() { 2 * HOUR } else { 24 * HOUR }).await;
        assert_eq!(
            (world.model_calls(), reports(&mut world).last().map(String::as_str)),
            (0, report)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_beat_reads_the_conversation_and_leaves_no_trace() {
    for is_isolated in [false, true] {
        let parts = parts(
            json!({ "isolatedSession": is_isolated }),
            json!({ "session": { "reset": { "mode": "idle", "idleMinutes": 60 } } }),
        );
        let (channel, mut world) = beating(parts, |_| Reply::text("HEARTBEAT_OK")).await;
        world.chat("main", "hello").await;
        let before = world.entry("main").await.unwrap();
        pass(24 * HOUR).await;

        let seen = beats(&world);
        assert_eq!((seen.len(), seen[47].messages.len()), (48, if is_isolated { 1 } else { 3 }));
        assert_eq!(seen[47].system, seen[0].system);
        assert_eq!(
            (world.entry("main").await.unwrap(), world.transcript("main").await.len()),
            (before.clone(), 2)
        );
        assert_eq!(world.call::<SessionsListParams>(json!({})).await.unwrap().sessions.len(), 1);
        assert!(channel.calls().is_empty());
        world.chat("main", "back").await;
        assert_ne!(world.entry("main").await.unwrap().session_id, before.session_id);
    }
}

#[tokio::test(start_paused = true)]
async fn the_checklist_is_read_on_each_beat() {
    let (folder, mut parts) =
        (tempfile::tempdir().unwrap(), parts(json!({ "lightContext": true }), json!({})));
    parts.config.agents.defaults.workspace = Some(folder.path().into());
    std::fs::write(folder.path().join("AGENTS.md"), "[rules]").unwrap();
    let (_, world) = beating(parts, |_| Reply::text("")).await;
    for item in ["- water the ferns", "- feed the cat"] {
        std::fs::write(folder.path().join("HEARTBEAT.md"), item).unwrap();
        pass(HOUR / 2).await;
        assert_has(input(&world.last_request()), item);
    }
    assert!(world.model_calls() == 2 && !world.last_request().system.contains("[rules]"));
}

#[tokio::test(start_paused = true)]
async fn a_busy_session_a_failure_and_restarts_do_not_move_the_ticks() {
    let (times, count) = (Arc::new(Mutex::new(Vec::new())), tokio::time::Instant::now());
    let seen = times.clone();
    let script = move |_: &ModelRequest| {
        seen.lock().push(count.elapsed().as_secs());
        if seen.lock().len() == 2 {
            Reply::failure(FailureKind::ModelNotFound)
        } else {
            Reply::text("NO_REPLY")
        }
    };
    let (channel, mut world) = beating(parts(json!({}), json!({})), script).await;
    pass(HOUR / 2).await;
    world.send("main", "endless").await;
    pass(HOUR / 2).await;
    world.call::<ChatAbortParams>(json!({ "sessionKey": "main" })).await.unwrap();
    pass(HOUR / 2).await;
    assert_eq!(
        reports(&mut world),
        ["ok-empty interval", "skipped requests-in-flight", "failed agent-runner-failure"]
    );
    for _ in 0..5 {
        world = restart(world, &channel).await;
        pass(HOUR / 10).await;
    }
    let times = times.lock().clone();
    assert_eq!(Vec::from_iter(times.iter().map(|time| time - times[0])), [0, HOUR, 3 * HOUR / 2]);
    assert_has(channel.texts("ada").concat(), "A background check failed");
}

#[tokio::test(start_paused = true)]
async fn a_rejected_key_slows_the_beat_and_is_told_once() {
    let (channel, world) =
        beating(parts(json!({}), json!({})), |_| Reply::failure(FailureKind::Auth)).await;
    pass(24 * HOUR).await;
    assert_eq!((beats(&world).len(), channel.texts("ada").len()), (7, 1));
}

#[tokio::test(start_paused = true)]
async fn an_alert_is_not_repeated_across_a_restart_and_joins_the_conversation() {
    let script = |request: &ModelRequest| {
        Reply::text(if input(request).contains("fan") { "Fan loud" } else { "Disk full" })
    };
    let (channel, mut world) = beating(parts(json!({}), json!({})), script).await;
    pass(HOUR).await;
    world = restart(world, &channel).await;
    pass(HOUR / 2).await;
    wake(&world, "fan").await;
    assert_eq!(reports(&mut world), ["skipped duplicate", "sent -"]);
    assert_eq!(channel.texts("ada"), ["Disk full", "Fan loud"]);
    assert_eq!(world.transcript("main").await, ["Disk full", "Fan loud"]);
    assert_eq!(
        world.call::<LastHeartbeatParams>(json!({})).await.unwrap().unwrap().to.unwrap(),
        "chat:ada"
    );
}

#[tokio::test(start_paused = true)]
async fn events_stay_until_their_alert_is_sent_and_later_ones_are_kept() {
    let (channel, mut world) = beating(parts(json!({ "every": 0 }), json!({})), |_| {
        Reply::default().pause(secs(5)).say("Door open")
    })
    .await;
    channel.set_outage(Some(InboundError::Failed("down".into())));
    wake(&world, "[door]").await;
    pass(30).await;
    channel.set_outage(None);
    pass(35).await;
    world
        .call::<WakeParams>(json!({ "mode": "next-heartbeat", "text": "[window]" }))
        .await
        .unwrap();
    pass(60).await;
    assert_eq!(reports(&mut world), ["skipped channel-not-ready", "sent -"]);
    assert_eq!(channel.texts("ada"), ["Door open"]);
    world.chat("main", "hello").await;
    let told = input(&world.last_request());
    assert!(told.contains("[window]") && !told.contains("[door]"), "{told}");
}

/// Leaves that many notices within a second.
struct Burst(usize);

impl Tool for Burst {
    const NAME: &str = "burst";
    const DESCRIPTION: &str = "Starts background work.";
    type Args = NoArgs;

    async fn call(&self, _: NoArgs, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        (0..self.0).for_each(|number| context.notifier.notify(format!("[exit {number}]")));
        Ok("started".into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_storm_of_exits_gives_one_more_beat_and_then_ends() {
    let script = |request: &ModelRequest| {
        if is_fresh(request) {
            Reply::default().call("burst", "{}")
        } else {
            Reply::text("NO_REPLY")
        }
    };
    let parts = parts(json!({ "every": 0, "target": "none" }), json!({})).script(script);
    let world = parts.start_with(|builder| builder.tool(Burst(19))).await;
    wake(&world, "go").await;
    pass(27).await;
    assert_eq!(beats(&world).len(), 1);
    pass(HOUR).await;
    let seen = beats(&world);
    assert_eq!((seen.len(), input(&seen[1]).matches("[exit").count()), (2, 19));
}

#[tokio::test(start_paused = true)]
async fn a_notice_is_passed_on_in_the_chat_that_started_the_work() {
    let script = |request: &ModelRequest| match input(request) {
        said if said.contains("[exit 0]") => Reply::text("Built. HEARTBEAT_OK"),
        _ if is_fresh(request) => Reply::default().call("burst", "{}"),
        _ => Reply::text("Building"),
    };
    let channel = RecordingChannel::new("chat");
    let account = cheliped::delivery::Account::new(
        channel.clone(),
        "default",
        from(json!({ "allowFrom": ["ada", "ben"] })),
    );
    let _world = parts(json!({ "every": 0 }), json!({}))
        .script(script)
        .start_with(|builder| builder.tool(Burst(1)).channel(account))
        .await;
    say(&channel, "ben", "build").await;
    pass(5).await;
    assert_eq!(
        (channel.texts("ben"), channel.texts("ada").len()),
        (vec!["Building".to_owned(), "Built.".into()], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn wakes_merge_and_a_flood_is_held_back() {
    let (_, mut world) =
        beating(parts(json!({ "every": 0 }), json!({})), |_| Reply::text("NO_REPLY")).await;
    tokio::join!(wake(&world, "[a]"), wake(&world, "[b]"));
    for number in 0..6 {
        wake(&world, &format!("[{number}]")).await;
    }
    assert_eq!(beats(&world).len(), 5);
    pass(60).await;
    let seen = beats(&world);
    assert!(
        seen.len() == 6
            && input(&seen[0]).contains("[b]")
            && input(&seen[5]).contains("[4]")
            && input(&seen[5]).contains("[5]")
    );

    world.call::<SetHeartbeatsParams>(json!({ "enabled": false })).await.unwrap();
    wake(&world, "[off]").await;
    assert_eq!(reports(&mut world).last().unwrap(), "skipped disabled");
    assert_has(
        refused(
            world.call::<WakeParams>(json!({ "mode": "now", "text": " " })).await,
            ErrorCode::InvalidRequest,
        ),
        "empty",
    );
}

#[tokio::test(start_paused = true)]
async fn where_text_is_private_a_beat_reports_by_its_tool() {
    let script = |request: &ModelRequest| {
        let report = json!({ "outcome": "progress", "notify": input(request).contains("[loud]"), "summary": "Half done", "scratch": "- the rest" });
        if is_fresh(request) {
            Reply::default().call("heartbeat_respond", report.to_string())
        } else {
            Reply::text("Private")
        }
    };
    let more = json!({ "messages": { "visibleReplies": "message_tool" }, "tools": { "policy": { "profile": "minimal" } } });
    let (folder, mut parts) = (tempfile::tempdir().unwrap(), parts(json!({ "every": 0 }), more));
    parts.config.agents.defaults.workspace = Some(folder.path().into());
    let (channel, mut world) = beating(parts, script).await;
    wake(&world, "[quiet]").await;
    wake(&world, "[loud]").await;
    assert_eq!(
        (channel.texts("ada"), reports(&mut world)),
        (vec!["Half done".to_owned()], vec!["ok-token wake".to_owned(), "sent -".into()])
    );
    assert_eq!(std::fs::read_to_string(folder.path().join("HEARTBEAT.md")).unwrap(), "- the rest");

    world.chat("main", "hello").await;
    assert_has(input(&world.last_request()), "(progress) noted: Half done");
    assert!(world.last_request().tools.iter().all(|tool| &*tool.name != "heartbeat_respond"));
}

#[tokio::test(start_paused = true)]
async fn a_failed_tool_fails_the_beat_and_keeps_its_events() {
    let script = |request: &ModelRequest| {
        if is_fresh(request) {
            Reply::default().call("message", "{}")
        } else {
            Reply::text("HEARTBEAT_OK")
        }
    };
    let (channel, mut world) = beating(parts(json!({ "every": 0 }), json!({})), script).await;
    wake(&world, "[door]").await;
    assert_eq!(
        (reports(&mut world), channel.calls().len()),
        (vec!["failed agent-tool-failure".to_owned()], 0)
    );
    world.chat("main", "hello").await;
    assert_has(input(&world.last_request()), "[door]");
}

#[tokio::test(start_paused = true)]
async fn each_agent_has_its_own_heartbeat_and_bad_settings_are_named() {
    let entries = json!({ "main": { "default": true }, "ops": { "heartbeat": { "every": "1h" } } });
    let agents = json!({ "defaults": { "heartbeat": { "prompt": "[beat]" } }, "entries": entries });
    let (channel, world) = beating(
        Parts::new(
            json!({ "agents": agents, "commands": { "ownerAllowFrom": ["slack:U1", "chat:ben"] } }),
        ),
        |_| Reply::text("Fire"),
    )
    .await;
    pass(2 * HOUR).await;
    assert_eq!(
        (beats(&world).len(), world.transcript("agent:ops:main").await),
        (2, vec!["Fire".to_owned()])
    );
    assert_has(channel.texts("ben").concat(), "heartbeat.target");

    for (settings, key) in [
        (json!({ "every": "soon" }), "every"),
        (json!({ "activeHours": { "end": "25:00" } }), "activeHours.end"),
        (json!({ "agentId": "x" }), "agentId"),
    ] {
        let error = parts(settings, json!({})).builder().start().await.unwrap_err();
        assert_has(error.to_string(), &format!("agents.defaults.heartbeat.{key}:"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_conversation_that_is_too_large_is_shortened_for_the_beat_alone() {
    let script = |request: &ModelRequest| {
        if request.messages.len() > 1 {
            Reply::failure(FailureKind::ContextOverflow)
        } else {
            Reply::text("Fire")
        }
    };
    let (channel, mut world) = beating(parts(json!({ "every": 0 }), json!({})), script).await;
    world.chat("main", "hello").await;
    wake(&world, "look").await;
    assert_eq!(channel.texts("ada"), ["Fire"]);
    assert_eq!(world.transcript("main").await, ["hello", "re hello", "Fire"]);
}

#[tokio::test(start_paused = true)]
async fn a_channel_that_stays_down_does_not_cost_a_turn_each_minute() {
    let (channel, world) =
        beating(parts(json!({ "every": 0 }), json!({})), |_| Reply::text("Door open")).await;
    channel.set_outage(Some(InboundError::Failed("down".into())));
    pass(1).await;
    let before = world.model_calls();
    wake(&world, "[door]").await;
    pass(3600).await;
    assert_eq!(world.model_calls() - before, 6);
}
