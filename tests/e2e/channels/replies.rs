use cheliped::delivery::{SendError, reply};
use cheliped::protocol::{Media, ReplyPayload, Route};
use cheliped::wire::*;
use cheliped::worker::{BoxError, Hooks, Plugin, Registry};
use cheliped_testkit::{Fate, Reply};

use super::*;
use crate::tools::{calls as tool_calls, follow};

/// Streams the pieces between the `|` of a message, two seconds apart.
fn drip(request: &cheliped::worker::ModelRequest) -> Reply {
    words(request.messages.last().unwrap())
        .split('|')
        .fold(Reply::default(), |reply, piece| reply.say(piece).pause(secs(2)))
}

async fn previewed() -> (RecordingChannel, World) {
    let channel = RecordingChannel::new("chat");
    (
        channel.clone(),
        start(
            Parts::new(json!({})).script(drip),
            &channel,
            json!({ "streaming": { "mode": "partial" } }),
        )
        .await,
    )
}

#[test]
fn silence_tokens_are_taken_from_the_ends_alone() {
    for (text, expected) in [
        ("no_reply", ""),
        (" **NO_REPLY**. ", ""),
        ("{\"action\": \"NO_REPLY\"}", ""),
        ("\"HEARTBEAT_OK\"", ""),
        ("NO_REPLY NO_REPLY", ""),
        ("Done. NO_REPLY", "Done."),
        ("NO_REPLY is my token", "NO_REPLY is my token"),
        ("NO_REPLY\nHello", "Hello"),
        ("Hello\n\n**NO_REPLY**", "Hello"),
        ("Call it NO_REPLY", "Call it NO_REPLY"),
        ("Senders:\n- ann\n- NO_REPLY", "Senders:\n- ann\n- NO_REPLY"),
        ("HEARTBEAT_OK is the token", "HEARTBEAT_OK is the token"),
        ("HEARTBEAT_OK\nDisk is full 🦀", "Disk is full 🦀"),
        ("Say NO_REPLY to skip", "Say NO_REPLY to skip"),
        ("The token is `NO_REPLY`", "The token is `NO_REPLY`"),
        ("No reply", "No reply"),
        ("...", "..."),
    ] {
        assert_eq!(reply::without_silence(text), expected, "{text}");
    }
}

#[test]
fn directives_set_fields_outside_code_and_at_the_start_of_a_line() {
    let text = "[[reply_to: 7]]Look here [[x]] `[[reply_to_current]]`\n[[audio_as_voice]]\n  MEDIA: \"a b.png\"\nMEDIA:https://example.com/c.png\nsee MEDIA:d.png\n```\nMEDIA:e.png\n```";
    let mut payload = ReplyPayload::new(text);
    assert_eq!(reply::apply_directives(&mut payload), ["a b.png"]);
    let expected = ReplyPayload::new(
        "Look here [[x]] `[[reply_to_current]]`\nsee MEDIA:d.png\n```\nMEDIA:e.png\n```",
    );
    assert_eq!(
        payload,
        expected
            .reply_to_id("7".to_owned())
            .audio_as_voice(true)
            .media([Media::Url("https://example.com/c.png".into())])
    );
    for url in [
        "http://example.com/a",
        "https://localhost/a",
        "https://10.0.0.1/a",
        "https://[::1]/",
        "https://a.b@nas.local/",
        "https://0x7f.1/",
    ] {
        assert!(!reply::is_public_url(url), "{url}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_streamed_silence_token_shows_nowhere_and_is_not_retried() {
    let (channel, mut world) = previewed().await;
    for text in ["HEART|BEAT_OK", "NO|_REPLY"] {
        say(&channel, "ada", text).await;
        pass(10).await;
    }
    assert!(
        calls(&channel, "send").is_empty()
            && calls(&channel, "edit").is_empty()
            && !calls(&channel, "typing").is_empty()
    );
    assert!(
        world
            .events()
            .iter()
            .all(|event| !matches!(&**event, Event::Chat(event) if event.message.is_some()))
    );
    assert_eq!((world.model_calls(), world.transcript("main").await.len()), (2, 2));

    say(&channel, "ada", "NO|T yet.| NO_|REPLY").await;
    pass(20).await;
    assert_eq!(channel.texts("ada"), ["NOT yet."]);
    assert!(
        channel.calls().iter().all(|call| ["", "NOT yet."].contains(&call.text.as_str())),
        "{:?}",
        channel.calls()
    );
}

#[tokio::test(start_paused = true)]
async fn a_preview_becomes_the_reply_also_across_a_crash() {
    let (channel, world) = previewed().await;
    say(&channel, "ada", "One| two.\n[[reply|_to_current]]|\nthree| four").await;
    pass(1).await;
    assert_eq!(channel.texts("ada").len(), 1);
    drop(world.gateway);
    let _world = start(world.parts, &channel, json!({ "streaming": { "mode": "partial" } })).await;
    pass(100).await;
    assert_eq!(
        (channel.texts("ada"), calls(&channel, "send")),
        (vec!["One two.\nthree four".to_owned()], vec!["One".to_owned()])
    );
    assert!(calls(&channel, "edit").iter().all(|text| !text.contains('[')));
}

#[tokio::test(start_paused = true)]
async fn a_failed_send_never_reruns_the_model_and_the_chat_hears_of_a_doubt_once() {
    let (channel, world) = simple(json!({})).await;
    channel.plan([Fate::Refused(SendError::Permanent("bot was blocked".into())), Fate::AnswerLost]);
    for text in ["one", "two", "three", "fail"] {
        say(&channel, "ada", text).await;
    }
    pass(3).await;
    let shown = channel.texts("ada");
    // The fifth call asks whether the refusal was about the history.
    assert_eq!((shown.len(), world.model_calls()), (4, 5));
    assert!(
        shown[1].contains("may not have reached you")
            && shown[2] == "re three"
            && shown[3].contains("failed"),
        "{shown:?}"
    );

    let rows = world.gateway.call(OutboxListParams::new()).await.unwrap();
    assert_eq!(
        rows.iter().map(|row| (row.state.as_str(), row.preview.as_str())).collect::<Vec<_>>(),
        [("failed", "re one"), ("unknown", "re two")]
    );
    world.gateway.call(OutboxRetryParams::new(&rows[0].key)).await.unwrap();
    pass(1).await;
    assert_eq!(channel.texts("ada").pop().unwrap(), "re one");
    refused(
        world.gateway.call(OutboxRetryParams::new(&rows[0].key)).await,
        ErrorCode::InvalidRequest,
    );
}

#[tokio::test(start_paused = true)]
async fn every_sender_takes_the_same_path() {
    let (channel, long) = (RecordingChannel::new("chat"), "word & 🦀 ".repeat(900));
    let world =
        start(Parts::new(json!({})).script(follow), &channel, json!({ "responsePrefix": "Bot:" }))
            .await;
    let send = |message: &str, key| {
        world.gateway.call(SendParams::new("chat:ben", key).message(message.to_owned()))
    };
    for _ in 0..2 {
        assert_eq!(send(&long, "long").await.unwrap().message_id.as_deref(), Some("2"));
    }
    assert_eq!(send("NO_REPLY", "silent").await.unwrap().status, "suppressed");
    assert_has(refused(send(" ", "empty").await, ErrorCode::InvalidRequest), "message or media");
    assert_eq!(channel.texts("ben").join(" "), long.trim());

    say(&channel, "ada", &tool_calls(json!([["message", { "message": "NO_REPLY" }], ["message", { "message": long }], ["message", { "target": "telegram:1", "message": "x" }]]))).await;
    let shown = channel.texts("ada");
    assert_eq!(shown[..3].join(" "), format!("Bot: {}", long.trim()));
    for part in ["suppressed", "\"resultCount\":3", "is not a running channel"] {
        assert_has(&shown[3], part);
    }
}

#[tokio::test(start_paused = true)]
async fn agent_delivers_only_on_request_and_reports_how_that_went() {
    let (channel, world) = simple(json!({})).await;
    let status = async |text, more| {
        world.agent(text, more).await.map(|response| {
            response.result.unwrap().delivery_status.map(|it| (it.status, it.reason))
        })
    };
    assert_eq!(status("kept", json!({ "channel": "chat", "to": "ada" })).await, Ok(None));
    assert_eq!(
        status("sent", json!({ "deliver": true, "to": "ada" })).await,
        Ok(Some(("sent".into(), None)))
    );
    say(&channel, "ada", "hi").await;
    assert_eq!(status("last", json!({ "deliver": true })).await, Ok(Some(("sent".into(), None))));
    assert_eq!(
        status("shared", json!({ "deliver": true, "channel": "chat" })).await,
        Ok(Some(("failed".into(), Some("no_delivery_target".into()))))
    );
    assert_has(
        refused(
            status("strict", json!({ "deliver": true, "sessionKey": "other" })).await,
            ErrorCode::InvalidRequest,
        ),
        "channels.chat.defaultTo",
    );
    assert_eq!(channel.texts("ada"), ["re sent", "re hi", "re last"]);
}

#[tokio::test(start_paused = true)]
async fn with_message_tool_replies_the_last_text_stays_private() {
    let channel = RecordingChannel::new("chat");
    let _world = start(
        Parts::new(json!({ "messages": { "visibleReplies": "message_tool" } })).script(follow),
        &channel,
        json!({}),
    )
    .await;
    say(&channel, "ada", &tool_calls(json!([["message", { "message": "Shown." }]]))).await;
    assert_eq!(channel.texts("ada"), ["Shown."]);
}

#[tokio::test]
async fn a_media_line_sends_a_workspace_file_and_nothing_outside() {
    let (home, channel) = (tempfile::tempdir().unwrap(), RecordingChannel::new("chat"));
    let parts = Parts::new(
        json!({ "agents": { "defaults": { "workspace": home.path().join("workspace") } } }),
    );
    let world = parts
        .start_with(|builder| {
            builder.channel(channel.clone()).plugin(cheliped::tools::Files::default())
        })
        .await;
    for file in ["workspace/chart.csv", "secret.txt"] {
        std::fs::write(home.path().join(file), "1,2").unwrap();
    }
    world
        .agent(
            "Here.\nMEDIA:chart.csv\nMEDIA:../secret.txt",
            json!({ "idempotencyKey": "k", "deliver": true, "to": "ada" }),
        )
        .await
        .unwrap();
    let shown = channel.texts("ada");
    assert!(
        shown.len() == 2
            && shown[0].starts_with("re Here.\n\n(secret.txt could not be attached")
            && shown[1] == "chart.csv",
        "{shown:?}"
    );
}

#[derive(Clone, Default)]
struct Censor(std::sync::Arc<parking_lot::Mutex<Vec<String>>>);

impl Plugin for Censor {
    fn name(&self) -> &str {
        "censor"
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.hooks(self);
        Ok(())
    }
}

#[cheliped::async_trait]
impl Hooks for Censor {
    async fn before_send(&self, _: &Route, payload: &mut ReplyPayload) -> Result<(), BoxError> {
        payload.text = payload.text.replace("hunter2", "");
        Ok(())
    }

    async fn after_send(
        &self,
        _: &Route,
        payload: &ReplyPayload,
        problem: Option<&str>,
    ) -> Result<(), BoxError> {
        self.0.lock().push(format!("{} {problem:?}", payload.text));
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_change_or_cancel_a_send_and_no_preview_gets_past_them() {
    let (channel, censor) = (RecordingChannel::new("chat"), Censor::default());
    let account = Account::new(
        channel.clone(),
        "default",
        from(json!({ "allowFrom": ["ada"], "streaming": { "mode": "partial" } })),
    );
    let _world = Parts::new(json!({}))
        .script(drip)
        .start_with(|builder| builder.channel(account).plugin(censor.clone()))
        .await;
    for text in ["hunter2|key", "hunter2"] {
        say(&channel, "ada", text).await;
        pass(10).await;
    }
    assert_eq!(
        (calls(&channel, "send"), censor.0.lock().clone()),
        (vec!["key".to_owned()], vec!["key None".to_owned()])
    );
}

#[tokio::test(start_paused = true)]
async fn a_reply_never_ends_up_above_or_beside_what_the_message_tool_sent() {
    for (answer, shown) in
        [("Done", ["Soon", "Let me see\n\nDone"]), ("Soon", ["Soon", "Let me see"])]
    {
        let script = move |request: &cheliped::worker::ModelRequest| match request.messages.len() {
            1 => Reply::text("Let me see").pause(secs(3)).call("message", r#"{"message":"Soon"}"#),
            _ => Reply::text(answer).pause(secs(3)),
        };
        let (channel, parts) =
            (RecordingChannel::new("chat"), Parts::new(json!({})).script(script));
        let _world = start(parts, &channel, json!({ "streaming": { "mode": "partial" } })).await;
        say(&channel, "ada", "hello").await;
        pass(20).await;
        assert_eq!(
            (calls(&channel, "send")[0].as_str(), channel.calls()[0].method),
            ("Let me see", "typing")
        );
        assert_eq!(channel.texts("ada"), shown);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_repeats_a_message_which_may_have_arrived_is_not_sent_again() {
    let channel = RecordingChannel::new("chat");
    let script = |request: &cheliped::worker::ModelRequest| match request.messages.last() {
        Some(cheliped::worker::PromptMessage::User(_)) => {
            Reply::default().call("message", r#"{"message":"The parcel has left."}"#)
        }
        _ => Reply::text("The parcel has left."),
    };
    let _world = start(Parts::new(json!({})).script(script), &channel, json!({})).await;
    channel.plan([Fate::AnswerLost]);
    say(&channel, "ada", "any news?").await;
    assert_eq!(channel.texts("ada"), ["The parcel has left."]);
}
