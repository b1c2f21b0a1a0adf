//! A room, a sender, a sandbox or a provider narrows what a turn may use.

use std::sync::Arc;

use cheliped::protocol::FailureKind;
use cheliped::worker::{ModelError, PromptMessage};
use cheliped_testkit::Reply;

use super::*;

/// Which of `nap`, `message` and `session_status` the last turn was offered.
fn offered(world: &World) -> String {
    let tools = world.parts.model.requests().pop().unwrap().tools;
    let has = |name: &&str| tools.iter().any(|tool| tool.name == Arc::from(*name));
    Vec::from_iter(["nap", "message", "session_status"].into_iter().filter(has)).join(" ")
}

async fn say_in(
    channel: &RecordingChannel,
    sender: &str,
    room: &str,
    mention: Mention,
    text: &str,
) {
    channel.post(in_room(channel.message(sender, text), room, mention));
    pass(2).await;
}

#[tokio::test(start_paused = true)]
async fn a_room_and_a_sender_have_their_own_tools() {
    let rooms = json!({
        "*": { "tools": { "deny": ["nap"] } },
        "lab": { "tools": { "allow": ["session_status"] }, "toolsBySender": { "id:ADA": { "deny": ["message"] } } },
        "hall": {},
    });
    let mut parts = Parts::new(json!({}));
    parts.config.tools.rules =
        from(json!({ "toolsBySender": { "channel:chat:ben": { "deny": ["session_status"] } } }));
    let channel = RecordingChannel::new("chat");
    let world = start(parts, &channel, json!({ "groups": rooms })).await;
    for (sender, room, expected) in [
        ("ada", "hall", "message session_status"),
        ("ada", "lab", "nap session_status"),
        ("ben", "lab", ""),
    ] {
        say_in(&channel, sender, room, Mention::Us, "hi").await;
        assert_eq!(offered(&world), expected, "{sender} in {room}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_direct_chats_own_tools_replace_those_of_all() {
    let direct = json!({ "*": { "tools": { "deny": ["nap"] } }, "ada": { "tools": {} } });
    let (channel, world) = simple(json!({ "direct": direct })).await;
    for (sender, has_nap) in [("ada", true), ("ben", false)] {
        say(&channel, sender, "hi").await;
        assert_eq!(offered(&world).contains("nap"), has_nap, "{sender}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sandbox_and_a_provider_narrow_the_tools() {
    let mut parts =
        Parts::new(json!({ "agents": { "defaults": { "sandbox": { "mode": "non-main" } } } }));
    parts.config.tools.rules = from(json!({ "byProvider": { "mock/wise": { "deny": ["nap"] } } }));
    let world = start(parts, &RecordingChannel::new("chat"), json!({})).await;
    for (session, text, expected) in [
        ("main", "one", "nap message session_status"),
        ("other", "two", "session_status"),
        ("main", "/new wise three", "message session_status"),
    ] {
        world.try_send(session, text, json!({})).await.unwrap();
        pass(2).await;
        assert_eq!(offered(&world), expected, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_models_of_the_policy_can_be_chosen() {
    let policy = json!({ "agents": { "defaults": { "modelPolicy": { "allow": ["mock/w*"] } } } });
    let channel = RecordingChannel::new("chat");
    let world = start(Parts::new(policy), &channel, json!({})).await;
    for (choice, expected) in [("blind", "main"), ("wise", "wise")] {
        say(&channel, "ada", &format!("/model {choice}")).await;
        say(&channel, "ada", "hi").await;
        assert_eq!(world.parts.model.requests().pop().unwrap().model.id, expected);
    }
    assert!(calls(&channel, "send")[0].contains("modelPolicy.allow"));
}

#[tokio::test(start_paused = true)]
async fn a_name_is_a_mention_only_where_it_counts_and_the_rest_is_not_answered_aloud() {
    let rooms = json!({ "mentionPatterns": ["crab"], "unmentionedInbound": "room_event" });
    let settings = json!({ "groups": { "*": { "requireMention": false } }, "mentionPatterns": { "denyIn": ["hall"] } });
    let channel = RecordingChannel::new("chat");
    let world =
        start(Parts::new(json!({ "messages": { "groupChat": rooms } })), &channel, settings).await;
    for (room, text) in [("lab", "crab one"), ("lab", "two"), ("hall", "crab three")] {
        say_in(&channel, "ada", room, Mention::Nobody, text).await;
    }
    assert_eq!(world.parts.model.requests().len(), 3);
    assert_eq!(calls(&channel, "send"), ["re crab one"]);
}

#[tokio::test(start_paused = true)]
async fn a_chat_has_its_own_model_until_its_session_chooses_one() {
    let (channel, world) = simple(json!({ "modelByChat": { "user:ada": "mock/wise" } })).await;
    for (sender, text, expected) in
        [("ada", "one", "wise"), ("ben", "two", "main"), ("ada", "/new blind three", "blind")]
    {
        say(&channel, sender, text).await;
        assert_eq!(world.last_request().model.id, expected, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_room_gets_answers_and_no_failures() {
    let (channel, _world) =
        simple(json!({ "groups": { "lab": { "errorPolicy": "silent" } } })).await;
    for text in ["fail", "hi"] {
        say_in(&channel, "ada", "lab", Mention::Us, text).await;
        pass(30).await;
    }
    assert_eq!(calls(&channel, "send"), ["re hi"]);
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_keeps_writing_is_not_answered_for_a_while() {
    let limit = json!({ "maxEventsPerWindow": 2, "cooldownSeconds": 100 });
    let (channel, _world) = simple(json!({ "allowBots": true, "botLoopProtection": limit })).await;
    for (text, pause) in [("one", 2), ("two", 2), ("three", 90), ("four", 20), ("five", 2)] {
        let mut message = channel.message("ben", text);
        message.sender.is_bot = true;
        channel.post(message);
        pass(pause).await;
    }
    assert_eq!(calls(&channel, "send"), ["re one", "re two", "re five"]);
}

#[tokio::test(start_paused = true)]
async fn a_sandboxed_agent_cannot_start_one_that_is_not() {
    let boxed = json!({ "default": true, "sandbox": { "mode": "all" }, "subagents": { "allowAgents": ["*"] } });
    let parts = Parts::new(json!({ "agents": { "entries": { "main": boxed, "free": {} } } }));
    let parts = parts.script(|request| match request.messages.last() {
        Some(PromptMessage::ToolResult(result)) => Reply::text(&result.text),
        _ => Reply::default().call("sessions_spawn", r#"{ "task": "Go.", "agentId": "free" }"#),
    });
    let channel = RecordingChannel::new("chat");
    let _world = start(parts, &channel, json!({})).await;
    say(&channel, "ada", "hi").await;
    assert!(calls(&channel, "send").concat().contains("is sandboxed too"));
}

#[tokio::test(start_paused = true)]
async fn a_rooms_limits_hold_for_its_jobs() {
    let job = json!({ "name": "a", "schedule": { "kind": "every", "everyMs": 60_000 }, "payload": { "kind": "agentTurn", "message": "later" } });
    let workspace = tempfile::tempdir().unwrap();
    let skills = json!([{ "name": "tides", "content": "---\ndescription: High water\n---" }]);
    let agent = json!({ "workspace": workspace.path(), "providedSkills": skills });
    let parts = Parts::new(json!({ "agents": { "entries": { "main": agent } } }));
    let parts = parts.script(move |request| match request.messages.last().map(words).as_deref() {
        Some("plan") => {
            Reply::default().call("cron", json!({ "action": "add", "job": job }).to_string())
        }
        _ => Reply::text("Done."),
    });
    let channel = RecordingChannel::new("chat");
    let rooms = json!({ "lab": { "skills": [], "tools": { "deny": ["nap"] } } });
    let world = start(parts, &channel, json!({ "groups": rooms })).await;
    say(&channel, "ada", "hi").await;
    assert!(world.last_request().system.contains("High water"));
    say_in(&channel, "ada", "lab", Mention::Us, "plan").await;
    pass(70).await;
    let request = world.last_request();
    assert_eq!(request.messages.last().map(words).as_deref(), Some("later"));
    assert!(!request.system.contains("High water") && !offered(&world).contains("nap"));
}

#[tokio::test(start_paused = true)]
async fn a_chat_is_not_shown_what_a_provider_says_about_a_key() {
    let refusal =
        |_: &_| Reply::default().fail(ModelError::new(FailureKind::Auth, "key sk-44 is wrong"));
    let channel = RecordingChannel::new("chat");
    let _world = start(Parts::new(json!({})).script(refusal), &channel, json!({})).await;
    say(&channel, "ben", "hi").await;
    let told = calls(&channel, "send").concat();
    assert!(told.contains("cheliped doctor") && !told.contains("sk-44"), "{told}");
}
