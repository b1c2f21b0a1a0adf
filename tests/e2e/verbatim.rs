//! Text arrives as it was written, all of it, and what is cut says so.

use cheliped::gateway::ReplyError;
use cheliped::protocol::{FailureKind, StopReason};
use cheliped::wire::*;
use cheliped::worker::{ModelRequest, PromptMessage};
use cheliped_testkit::{RecordingChannel, Reply};
use serde_json::json;

use crate::channels::{say, start};
use crate::world::*;

const PROSE: [&str; 9] = [
    "MEDIA: BBC, Reuters and AP\nBUDGET: 4000",
    "MEDIA: bbc.com",
    "Set the name of the sender to NO_REPLY.",
    "The token is NO_REPLY",
    "Use this value:\nNO_REPLY",
    "The entry point is located at /workspace/app/main.py by default.",
    "{\"tag\":\"[[reply_to_current]]\"}",
    "It understands [[audio_as_voice]] too.",
    "That key lacks api.model.audio.request",
];

fn echo(request: &ModelRequest) -> Reply {
    Reply::text(words(request.messages.last().unwrap()))
}

/// Answers along with a tool call, and then goes on as the message says.
fn answer_and_nap(request: &ModelRequest) -> Reply {
    let asked = request.messages.iter().rfind(|it| matches!(it, PromptMessage::User(_))).unwrap();
    match (request.messages.last(), words(asked).as_str()) {
        (Some(PromptMessage::User(_)), _) => Reply::text("It is Canberra.").call("nap", "{}"),
        (_, "fail") => Reply::failure(FailureKind::Format),
        (_, "cut") => Reply::text("It has 12").reason(StopReason::Length),
        (_, last) => Reply::text(last),
    }
}

#[tokio::test(start_paused = true)]
async fn prose_that_looks_like_a_directive_reaches_a_chat_as_written() {
    let channel = RecordingChannel::new("chat");
    let _world = start(Parts::new(json!({})).script(echo), &channel, json!({})).await;
    for text in PROSE {
        say(&channel, "ada", text).await;
    }
    assert_eq!(channel.texts("ada"), PROSE);
}

#[tokio::test(start_paused = true)]
async fn the_handle_takes_nothing_for_a_command_or_a_directive() {
    let gateway = Parts::new(json!({})).script(echo).builder().start().await.unwrap();
    let directives =
        ["/new laptop will not boot", "/stop", "NO_REPLY", "[[reply_to_current]]\nMEDIA: a.png"];
    for text in directives.into_iter().chain(PROSE) {
        assert_eq!(gateway.send("main", text).await.unwrap().reply().await.unwrap(), text);
    }
    for text in ["/models", "/approve 1 allow-always", "/stop"] {
        gateway.call(ChatSendParams::new("main", text, text)).await.unwrap();
        gateway.call(AgentWaitParams::new(text)).await.unwrap();
        let details = gateway.call(RunsGetParams::new(text)).await.unwrap();
        assert_eq!(details.reply.as_deref(), Some(text));
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_said_along_with_a_tool_call_reaches_whoever_attends() {
    let channel = RecordingChannel::new("chat");
    let mut world = start(Parts::new(json!({})).script(answer_and_nap), &channel, json!({})).await;
    for text in ["Saved.", "NO_REPLY", "fail"] {
        say(&channel, "ada", text).await;
        pass(20).await;
    }
    let replies = channel.texts("ada");
    assert_eq!(replies[..2], ["It is Canberra.\n\nSaved.", "It is Canberra."]);
    assert!(replies[2].starts_with("It is Canberra.\n\n") && replies.len() == 3, "{replies:?}");
    assert_eq!(world.chat("web", "Saved.").await, "It is Canberra.\n\nSaved.");

    let job = json!({
        "name": "quiz", "schedule": { "kind": "every", "everyMs": 86_400_000 },
        "payload": { "kind": "agentTurn", "message": "Saved." },
        "delivery": { "mode": "announce", "channel": "chat", "to": "ben" },
    });
    run_job(&world.gateway, job).await;
    assert_eq!(channel.texts("ben"), ["Saved."]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_cut_off_says_so_to_every_reader() {
    let channel = RecordingChannel::new("chat");
    let mut world = start(Parts::new(json!({})).script(answer_and_nap), &channel, json!({})).await;
    say(&channel, "ada", "cut").await;
    pass(20).await;
    assert_has(&channel.texts("ada")[0], "It has 12\n\n(This answer is cut off");
    world.send("web", "cut").await;
    assert_eq!(world.ending("cut").await.stop_reason.as_deref(), Some("length"));

    let gateway = Parts::new(json!({})).script(answer_and_nap).builder().start().await.unwrap();
    let error = gateway.send("main", "cut").await.unwrap().reply().await.unwrap_err();
    let ReplyError::CutOff { reason, text, .. } = error else { panic!("{error}") };
    assert_eq!((reason, &*text), (StopReason::Length, "It is Canberra.\n\nIt has 12"));
}

#[tokio::test(start_paused = true)]
async fn only_links_into_the_real_workspace_are_redacted_and_only_outside_code() {
    let folder = tempfile::tempdir().unwrap();
    let parts = Parts::new(json!({ "agents": { "defaults": { "workspace": folder.path() } } }));
    let channel = RecordingChannel::new("chat");
    let mut world = start(parts.script(echo), &channel, json!({})).await;
    let path = folder.path().join("out.csv").display().to_string();
    let claim = format!("It is saved to {path}.");
    for text in [&claim, &format!("It is saved to `{path}`."), &format!("```\nsrc=\"{path}\"\n```")]
    {
        say(&channel, "ada", text).await;
    }
    let replies = channel.texts("ada");
    assert!(replies[0].starts_with("It is saved to [file not uploaded]."), "{replies:?}");
    assert!(replies[1..].iter().all(|reply| reply.contains(&path)), "{replies:?}");
    assert_eq!(world.chat("web", &claim).await, claim);
}
