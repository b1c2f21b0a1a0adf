//! What a chat sees besides answers: buttons, captions, reactions, tool calls and signs of work.

use std::sync::Arc;

use cheliped::admission::MemoryStore;
use cheliped::delivery::{
    Account, ChannelInfo, Content, Courier, Format, Markup, Mention, SendError,
};
use cheliped::protocol::{ApprovalRequest, Attachment, Media, ReplyPayload, Route};
use cheliped::store::Blobs;
use cheliped::worker::{Clearance, PromptMessage};
use cheliped::{Tool, ToolContext, ToolError, ToolOutput};
use cheliped_testkit::{Fate, RecordingChannel, Reply};
use serde_json::json;

use super::{calls, in_room, say, simple, start};
use crate::world::*;

struct Pay;

impl Tool for Pay {
    const NAME: &str = "pay";
    const DESCRIPTION: &str = "Pays.";
    type Args = NoArgs;

    async fn review(&self, _: NoArgs, _: &ToolContext) -> Result<Clearance, ToolError> {
        Ok(Clearance::Ask(ApprovalRequest::new("pay", "It costs money.")))
    }

    async fn call(&self, _: NoArgs, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        Ok("done".into())
    }
}

fn buttons(channel: &RecordingChannel) -> Vec<(String, String)> {
    let last = channel.messages("ada").pop().unwrap();
    last.buttons.into_iter().map(|button| (button.label, button.text)).collect()
}

#[tokio::test(start_paused = true)]
async fn a_question_has_a_button_for_each_option() {
    let channel = RecordingChannel::new("chat");
    let parts = Parts::new(json!({})).script(|request| {
        match words(request.messages.last().unwrap()).as_str() {
            "ask" => Reply::default().call(
                "AskUserQuestion",
                json!({ "question": "Which?", "options": ["Tea", "/stop"] }).to_string(),
            ),
            _ => obey(request),
        }
    });
    let _world = start(parts, &channel, json!({})).await;
    say(&channel, "ada", "ask").await;
    assert_eq!(
        buttons(&channel),
        [("Tea".into(), "1. Tea".into()), ("/stop".into(), "2. /stop".into())]
    );
    say(&channel, "ada", "2. /stop").await;
    assert_eq!(
        (channel.texts("ada"), buttons(&channel)),
        (vec!["Which?\n\n1. Tea\n2. /stop".into(), "re 2. /stop".into()], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn an_approvals_button_works_only_for_an_owner() {
    let channel = RecordingChannel::new("chat");
    let parts = Parts::new(json!({})).script(|request| match request.messages.last().unwrap() {
        PromptMessage::ToolResult(_) => Reply::text("paid"),
        _ => Reply::default().call("pay", "{}"),
    });
    let account =
        Account::new(channel.clone(), "default", from(json!({ "allowFrom": ["ada", "ben"] })));
    let _world = parts.start_with(|builder| builder.channel(account).tool(Pay)).await;
    say(&channel, "ada", "pay").await;
    let (labels, texts): (Vec<_>, Vec<_>) = buttons(&channel).into_iter().unzip();
    assert_eq!(labels, ["Allow once", "Always allow", "Deny"]);
    say(&channel, "ben", &texts[0]).await;
    assert_has(&channel.texts("ben")[0], "Nothing was decided");
    say(&channel, "ada", &texts[0]).await;
    assert_eq!(channel.texts("ada").last().unwrap(), "paid");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_taken_gets_a_reaction_within_the_scope() {
    for (settings, expected) in [
        (json!({}), &["m1 👀", "m2 👀", "m3 👀"][..]),
        (json!({ "ackReactionScope": "group-mentions", "ackReaction": "🦀" }), &["m2 🦀"]),
        (json!({ "ackReactionScope": "direct" }), &["m1 👀"]),
        (json!({ "ackReaction": "" }), &[]),
    ] {
        let channel = RecordingChannel::new("chat").with_reactions();
        let settings =
            merged(json!({ "groups": { "hall": { "requireMention": false } } }), settings);
        let _world = start(Parts::new(json!({})), &channel, settings).await;
        say(&channel, "ada", "direct").await;
        for mention in [Mention::Us, Mention::Nobody] {
            channel.post(in_room(channel.message("ada", "in a room"), "hall", mention));
            pass(2).await;
        }
        say(&channel, "ada", "/status").await;
        say(&channel, "stranger", "hello").await;
        assert_eq!(calls(&channel, "react"), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn verbose_shows_tool_calls_ahead_of_the_reply() {
    let (call, result) = ("Tool nap\n\n{}", "Tool nap returned\n\nrested");
    for (level, expected) in
        [("off", &[][..]), ("on", &[call, call]), ("full", &[call, result, call, result])]
    {
        let (channel, _world) = simple(json!({})).await;
        say(&channel, "ada", &format!("/verbose {level}")).await;
        say(&channel, "ada", "naps").await;
        pass(30).await;
        assert_eq!(channel.texts("ada")[1..], [expected, &["re naps"]].concat());
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_turn_says_that_it_is_at_work_until_it_ends() {
    for (ending, left) in [(None, "done"), (Some("/stop"), "Stopped.")] {
        let channel = RecordingChannel::new("chat");
        let parts = Parts::new(json!({})).script(|request| {
            match request
                .messages
                .iter()
                .filter(|it| matches!(it, PromptMessage::ToolResult(_)))
                .count()
            {
                0..15 => Reply::default().call("nap", "{}"),
                _ => Reply::text("done"),
            }
        });
        let _world = start(parts, &channel, json!({ "streaming": { "mode": "partial" } })).await;
        say(&channel, "ada", "work").await;
        pass(40).await;
        assert_eq!(channel.texts("ada"), ["Still working…"]);
        pass(90).await;
        assert_eq!(channel.texts("ada"), ["Still working, for 2 min now…"]);
        if let Some(command) = ending {
            say(&channel, "ada", command).await;
        }
        pass(60).await;
        assert_eq!(channel.texts("ada"), [left]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_text_is_its_files_caption_and_outlives_the_file() {
    let refused = Fate::Refused(SendError::Permanent("too large".into()));
    for (text, fates, expected) in [
        ("Short", vec![], &["a.png: Short", "b.png: "][..]),
        ("Longer than a caption", vec![], &["Longer than a caption", "a.png: ", "b.png: "]),
        ("Short", vec![refused.clone(), Fate::Taken, refused], &["Short"]),
    ] {
        let mut info = ChannelInfo::new("chat", Format::new(Markup::Plain, 100_usize));
        info.max_caption_units = 10;
        let channel = RecordingChannel::with_info(info);
        channel.plan(fates);
        let store = Arc::new(MemoryStore::default());
        store.put_blob("blob", "png".into(), None).await.unwrap();
        let courier = Courier::builder(store.clone()).blobs(store).account(channel.clone()).start();
        let files = ["a.png", "b.png"].map(|name| {
            Media::File(Attachment::new("blob", "image/png", 3_u64).name(name.to_owned()))
        });
        let route = Route::new("chat").to("ada".to_owned());
        courier.send("key", route, ReplyPayload::new(text).media(files)).await.unwrap();
        courier.wait("key").await.unwrap();
        let shown = channel.messages("ada").into_iter().map(|message| match message.content {
            Content::File(file) => {
                format!("{}: {}", file.name, file.caption.map(|it| it.0).unwrap_or_default())
            }
            Content::Text(text, _) | Content::Link(text) => text,
        });
        assert_eq!(Vec::from_iter(shown), expected);
    }
}
