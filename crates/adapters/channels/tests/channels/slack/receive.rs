use axum::extract::ws::Message;
use cheliped_delivery::{
    Channel, Inbound, InboundError, Incoming, Markup, Mention, Target, Webhook, WebhookRequest,
};
use cheliped_testkit::RecordingInbox;
use cheliped_types::{ChatType, Timestamp};
use ring::hmac;
use serde_json::{Value, json};

use super::{envelope, event, refusal, start};
use crate::stage::{SlowInbox, setting, text, with};

pub(super) fn http() -> Value {
    json!({ "mode": "http", "signingSecret": "key" })
}

pub(super) fn signed(body: &impl std::fmt::Display, key: &str) -> WebhookRequest {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    let tag = hmac::sign(&key, format!("v0:1000:{body}").as_bytes());
    let hex = String::from_iter(tag.as_ref().iter().map(|byte| format!("{byte:02x}")));
    let mut request = WebhookRequest::default();
    request.headers = vec![
        ("x-slack-request-timestamp".into(), "1000".into()),
        ("x-slack-signature".into(), format!("v0={hex}")),
    ];
    (request.body, request.at) = (body.to_string().into(), Timestamp::from_millis(1_300_000));
    request
}

/// What a fresh account makes of the event.
pub(super) async fn read(more: Value) -> Option<Incoming> {
    let ((_stage, slack), inbox) = (start(http()).await, RecordingInbox::default());
    assert_eq!(slack.handle(&signed(&event(more), "key"), &inbox).await.status, 200);
    inbox.waiting().pop()
}

#[tokio::test]
async fn both_events_of_one_post_read_alike() {
    for (channel, kind, chat_type) in
        [("C1", "channel", ChatType::Channel), ("C9", "mpim", ChatType::Group)]
    {
        let post = json!({ "channel": channel, "channel_type": kind, "text": "<@UBOT> /new x" });
        let message = read(post.clone()).await.unwrap();
        let mention = with(post, json!({ "type": "app_mention", "channel_type": null }));
        assert_eq!(read(mention).await.unwrap(), message);
        assert_eq!((message.chat_type, message.mention), (chat_type, Mention::Us));
        assert_eq!([message.id, message.text, message.sender.name], ["5.1", "/new x", "Ann"]);
        assert_eq!((message.rooms, message.team_id), (vec![channel.into()], Some("T1".into())));
    }
}

#[tokio::test]
async fn only_a_rooms_thread_has_a_session() {
    let thread = Some("4.0".to_owned());
    let room = read(json!({ "thread_ts": thread })).await.unwrap();
    assert_eq!(room.reply_to, Target::new("channel:C1").thread(thread.clone()));
    assert_eq!(room.session_thread, thread);
    let direct = json!({ "thread_ts": thread, "channel": "D1", "channel_type": "im" });
    let direct = read(direct).await.unwrap();
    assert_eq!(direct.reply_to, Target::new("user:U1").thread(thread));
    assert_eq!((direct.session_thread, direct.peer_id.as_str()), (None, "U1"));
}

#[tokio::test]
async fn mentions_links_files_and_bots() {
    for (post, mention) in [
        (json!({}), Mention::Nobody),
        (json!({ "text": "<@UBOT2> &lt;@UBOT&gt;" }), Mention::Others),
        (json!({ "thread_ts": "4.0" }), Mention::Thread),
        (json!({ "thread_ts": "4.0", "parent_user_id": "UBOT" }), Mention::Us),
    ] {
        assert_eq!(read(post).await.unwrap().mention, mention);
    }
    let links = "<http://a.example|a.example> <https://b.example?a&amp;b|b> <!here> <@U2|bo>";
    let files = json!([{ "url_private": "u", "name": "a.txt" }, { "mode": "tombstone" }]);
    let post = json!({ "text": links, "files": files, "subtype": "file_share", "bot_id": "B2" });
    let message = read(post).await.unwrap();
    assert_eq!(message.text, "a.example b (https://b.example?a&b) @here <@U2>");
    assert!(message.sender.is_bot && message.files.len() == 1);
}

#[tokio::test]
async fn what_is_no_message_for_us_is_acknowledged_and_dropped() {
    for post in [
        json!({ "user": "UBOT" }),
        json!({ "user": null, "bot_id": "BBOT", "subtype": "bot_message" }),
        json!({ "subtype": "channel_join" }),
        json!({ "type": "reaction_added" }),
        json!({ "ts": 5 }),
    ] {
        assert_eq!(read(post).await, None);
    }
}

#[tokio::test]
async fn http_events_must_be_signed_fresh_and_stored() {
    let ((_stage, slack), inbox) = (start(http()).await, RecordingInbox::default());
    let (webhook, good) = (slack.webhook().unwrap(), signed(&event(json!({})), "key"));
    assert_eq!(webhook.path(), "/slack/events");
    let mut bad = [signed(&event(json!({})), "other"), good.clone(), good.clone(), good.clone()];
    bad[1].at = Timestamp::from_millis(1_301_000);
    bad[2].body = event(json!({ "text": "changed" })).to_string().into();
    bad[3].headers.pop();
    for request in bad {
        assert_eq!(webhook.handle(&request, &inbox).await.status, 401);
    }
    inbox.refuse(1);
    assert_eq!(webhook.handle(&good, &inbox).await.status, 503);
    assert_eq!(inbox.waiting(), []);
    let challenge = signed(&json!({ "type": "url_verification", "challenge": "c" }), "key");
    assert_eq!(webhook.handle(&challenge, &inbox).await.body, "c");
}

#[tokio::test]
async fn a_slow_chat_holds_up_only_itself_and_survives_a_refresh() {
    let ((stage, slack), inbox) = (start(json!({})).await, SlowInbox::new());
    let receiving = inbox.receive(&slack);
    let mut old = stage.socket().await;
    old.send(envelope("slow", json!({ "text": "slow" }))).await;
    old.send(json!("unreadable")).await;
    old.send(envelope("other", json!({ "channel": "C2" }))).await;
    assert_eq!(old.next().await.unwrap()["envelope_id"], "other");
    old.0.send(Message::Ping("p".into())).await.unwrap();
    assert_eq!(old.0.recv().await.unwrap().unwrap(), Message::Pong("p".into()));

    old.send(json!({ "type": "disconnect", "reason": "refresh_requested" })).await;
    let mut new = stage.socket().await;
    new.send(envelope("next", json!({ "text": "next" }))).await;
    new.send(json!({ "type": "interactive", "envelope_id": "button" })).await;
    assert_eq!(new.next().await.unwrap()["envelope_id"], "button");
    inbox.release();
    assert_eq!(old.next().await.unwrap()["envelope_id"], "slow");
    assert_eq!(new.next().await.unwrap()["envelope_id"], "next");
    let texts = Vec::from_iter(inbox.inner.waiting().into_iter().map(|message| message.text));
    assert_eq!(texts, ["hi", "slow", "next"]);

    new.send(json!({ "type": "disconnect", "reason": "link_disabled" })).await;
    assert_eq!(setting(receiving.await.unwrap()), "mode");
}

#[tokio::test]
async fn a_silent_connection_is_given_up() {
    let ((stage, slack), inbox) = (start(json!({})).await, SlowInbox::new());
    let receiving = inbox.receive(&slack);
    let mut peer = stage.socket().await;
    peer.send(json!({ "type": "hello" })).await;
    inbox.inner.connection().await;
    tokio::time::pause();
    let error = InboundError::Failed("Slack has stopped answering".into());
    assert_eq!(receiving.await.unwrap(), error);
}

#[tokio::test]
async fn a_wrong_token_is_named() {
    for (key, is_ready) in [("botToken", false), ("appToken", true)] {
        let (_stage, slack) = start(json!({ key: "wrong" })).await;
        assert_eq!(setting(slack.receive(&RecordingInbox::default()).await), key);
        assert_eq!(slack.is_ready(), is_ready);
    }
}

#[tokio::test]
async fn a_token_that_a_send_finds_refused_is_tried_again_by_receiving() {
    let ((stage, slack), inbox) = (start(http()).await, SlowInbox::new());
    let receiving = inbox.receive(&slack);
    inbox.inner.connection().await;
    stage.answer(refusal("invalid_auth"));
    slack.send(&text("C1", "hi", Markup::Plain)).await.unwrap_err();
    assert_eq!((setting(receiving.await.unwrap()), slack.is_ready()), ("botToken", false));
    let inbox = SlowInbox::new();
    inbox.receive(&slack);
    inbox.inner.connection().await;
    assert!(slack.is_ready());
}
