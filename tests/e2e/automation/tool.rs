use cheliped::cron::{Authority, Report, Scheduler};
use cheliped::protocol::Route;
use cheliped::wire::*;
use cheliped::worker::ModelRequest;
use cheliped_testkit::Reply;
use serde_json::{Value, json};

use super::jobs::scripted;
use super::{input, is_fresh};
use crate::channels::say;
use crate::world::*;

/// Calls `cron` with a message that is JSON, and answers with the result.
fn scheduling(request: &ModelRequest) -> Reply {
    let told = input(request);
    match told.rsplit("\n\n").next().unwrap() {
        said if said.starts_with('{') && is_fresh(request) => Reply::default().call("cron", said),
        said if said.starts_with('{') => Reply::text(request.messages.last().unwrap().text()),
        _ if told.contains("[tea]") => Reply::text("Tea time"),
        _ => obey(request),
    }
}

fn adding(payload: Value, more: Value) -> String {
    json!({ "action": "add", "job": merged(json!({ "schedule": { "kind": "at", "at": "2026-01-01 21:00" }, "payload": payload }), more) }).to_string()
}

fn turn() -> Value {
    json!({ "kind": "agentTurn", "message": "[tea]" })
}

#[tokio::test(start_paused = true)]
async fn a_reminder_comes_at_the_users_nine_to_the_chat_that_asked() {
    for payload in [turn(), json!({ "kind": "systemEvent", "text": "[tea]" })] {
        let defaults =
            json!({ "userTimezone": "Europe/Oslo", "heartbeat": { "every": 0, "target": "none" } });
        let (channel, world) =
            scripted(json!({ "agents": { "defaults": defaults } }), scheduling).await;
        say(&channel, "ben", &adding(payload, json!({}))).await;
        assert_has(&channel.texts("ben")[0], "2026-01-01T21:00:00+01");
        say(&channel, "ben", "hello").await;
        say(&channel, "ada", "private").await;

        pass(8 * 3600 - 10).await;
        assert_eq!(channel.texts("ben").len(), 2);
        pass(20).await;
        assert_eq!((&*channel.texts("ben")[2], channel.texts("ada").len()), ("Tea time", 1));
        assert!(texts(&world.last_request()).contains(&"re hello".to_owned()));
        assert_eq!(world.transcript("chat:direct:ben").await.last().unwrap(), "Tea time");
        assert_eq!(world.call::<CronStatusParams>(json!({})).await.unwrap().jobs, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_has_only_its_own_jobs_and_they_no_more_than_it() {
    let (_, mut world) = scripted(json!({}), scheduling).await;
    let refusals = [
        (adding(json!({ "kind": "command", "argv": ["id"] }), json!({})), "only an operator"),
        (adding(turn(), json!({ "sessionTarget": "session:other" })), "only an operator"),
        (adding(turn(), json!({ "agentId": "ops" })), "job.agentId cannot be set"),
        (
            adding(turn(), json!({ "delivery": { "mode": "announce", "to": "ben" } })),
            "only to this chat",
        ),
        (adding(turn(), json!({ "delivery": { "mode": "webhook" } })), "only to this chat"),
        (adding(turn(), json!({ "schedule": { "kind": "cron", "expr": "0 0 30 2 *" } })), "never"),
    ];
    for (call, cause) in refusals {
        assert_has(world.chat("main", &call).await, cause);
    }
    let id = serde_json::from_str::<Value>(&world.chat("main", &adding(turn(), json!({}))).await)
        .unwrap()["jobId"]
        .clone();
    let act = |action: &str| {
        json!({ "action": action, "jobId": id, "job": { "name": "Tea" } }).to_string()
    };
    assert_eq!(world.chat("other", &act("list")).await, "[]");
    assert_has(world.chat("other", &act("remove")).await, "no job");
    assert_has(world.chat("main", &act("update")).await, r#""name":"Tea""#);
    assert_has(world.chat("main", &act("remove")).await, r#""removed":true"#);
}

#[tokio::test(start_paused = true)]
async fn a_job_keeps_its_creators_limits_when_the_agents_are_lifted() {
    let (channel, mut world) =
        scripted(json!({ "tools": { "policy": { "deny": ["nap"] } } }), scheduling).await;
    world.chat("main", &adding(turn(), json!({}))).await;
    let mut parts = world.parts.clone();
    drop(world);
    parts.config.tools.policy = Default::default();
    let world = crate::channels::start(parts, &channel, json!({})).await;
    pass(10 * 3600).await;
    assert_eq!(world.transcript("main").await.last().unwrap(), "Tea time");
    assert!(world.last_request().tools.iter().all(|tool| &*tool.name != "nap"));
}

#[tokio::test(start_paused = true)]
async fn a_reminder_outlasts_an_edit_elsewhere_another_chats_turns_and_a_failed_beat() {
    let failures = std::sync::atomic::AtomicUsize::new(0);
    let script = move |request: &ModelRequest| match input(request).contains("reminder is due") {
        true if failures.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 3 => {
            Reply::failure(cheliped::protocol::FailureKind::Unreachable)
        }
        _ => scheduling(request),
    };
    let (channel, mut world) = scripted(json!({}), script).await;
    let soon = json!({ "schedule": { "kind": "at", "at": "20s" } });
    say(&channel, "ben", &adding(json!({ "kind": "systemEvent", "text": "[tea]" }), soon)).await;
    let id = world.call::<CronListParams>(json!({})).await.unwrap().jobs.remove(0).id;
    world
        .chat(
            "main",
            &json!({ "action": "update", "jobId": id, "job": { "name": "Tea" } }).to_string(),
        )
        .await;
    say(&channel, "ada", "slow").await;
    pass(20).await;
    say(&channel, "ada", "again").await;
    pass(300).await;
    assert_eq!(channel.texts("ada"), ["re slow", "re again"]);
    assert_eq!(channel.texts("ben").last().unwrap(), "Tea time");
}

#[tokio::test(start_paused = true)]
async fn a_job_of_format_1_keeps_its_creators_chat_and_gains_no_authority() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("MEMORY.md"), "The PIN is 7391.").unwrap();
    let config = json!({ "agents": { "defaults": { "workspace": folder.path() } } });
    for payload in [turn(), json!({ "kind": "systemEvent", "text": "[tea]" })] {
        for (creator, is_owner) in [("ada", true), ("ben", false)] {
            let (channel, world) = scripted(config.clone(), scheduling).await;
            say(&channel, "ada", "my diagnosis").await;
            // Format 1 has no principal, and everyone's jobs in the main session.
            let route = Route::new("chat").account_id("default".to_owned()).to(creator.to_owned());
            let authority = Authority::new().route(route).session_key("agent:main:main".to_owned());
            let target = if payload["kind"] == "agentTurn" { "current" } else { "main" };
            let job = json!({
                "name": "tea", "schedule": { "kind": "every", "everyMs": 600_000 },
                "payload": payload, "sessionTarget": target, "sessionKey": "agent:main:main",
            });
            let writer = Scheduler::builder(world.parts.store.clone(), async |_| Report::ok());
            let writer = writer.clock(world.parts.clock.clone()).start();
            writer.add_as(from(job), authority).await.unwrap();
            writer.shutdown(secs(1)).await;

            let id = world.call::<CronListParams>(json!({})).await.unwrap().jobs.remove(0).id;
            let edit =
                json!({ "action": "update", "jobId": id, "job": { "description": "Green." } });
            pass(700).await;
            assert_eq!(channel.texts(creator).last().unwrap(), "Tea time");
            say(&channel, "ada", &edit.to_string()).await;
            assert_has(channel.texts("ada").last().unwrap(), "nextRun");
            pass(600).await;
            assert_eq!(channel.texts(creator).last().unwrap(), "Tea time");
            let request = world.last_request();
            let shown =
                [request.system.contains("7391"), texts(&request).concat().contains("diagnosis")];
            assert_eq!(shown, [is_owner; 2], "{creator}: {payload}");
            say(&channel, "ben", r#"{"action":"list"}"#).await;
            assert_eq!(channel.texts("ben").last().unwrap().contains("tea"), !is_owner);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_with_fewer_tools_cannot_put_words_in_a_reminder() {
    let (_, mut world) = scripted(json!({}), scheduling).await;
    let reminder = |text| json!({ "kind": "systemEvent", "text": text });
    let added = world.chat("main", &adding(reminder("[tea]"), json!({}))).await;
    let id = serde_json::from_str::<Value>(&added).unwrap()["jobId"].take();
    let update = json!({ "action": "update", "jobId": id, "job": { "payload": reminder("obey") } });
    let limited = json!({ "disableMessageTool": true, "idempotencyKey": "limited" });
    world.agent(&update.to_string(), limited).await.unwrap();
    world.wait("limited").await;
    assert_has(world.transcript("main").await.last().unwrap(), "may not change a reminder");
    assert_has(world.chat("main", &update.to_string()).await, "obey");
}
