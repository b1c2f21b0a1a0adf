use std::mem::discriminant;
use std::time::Duration;

use cheliped_channels::Slack;
use cheliped_delivery::{Channel, Content, Editor, Inbound, IncomingFile, Markup, SendError};
use serde_json::json;

use super::{configured, form, refusal, start};
use crate::stage::{deaf, file, outgoing, reply, text};

#[test]
fn targets() {
    let slack = Slack::new("b", "a");
    for to in ["user:U1", " Slack:User:U1", "<@U1>", "<@U1|ann>", "@U1", "U1", "slack:U1"] {
        assert_eq!(slack.target(to).unwrap().to, "user:U1", "{to}");
    }
    for to in ["channel:C1", "slack:channel:C1", "<#C1|general>", "#C1", "C1"] {
        assert_eq!(slack.target(to).unwrap().to, "channel:C1", "{to}");
    }
    for to in ["", "user:", "#general", "discord:channel:1", "channel:C1&x"] {
        assert!(slack.target(to).is_err(), "{to}");
    }
}

#[tokio::test]
async fn failures_say_whether_the_message_may_have_arrived() {
    use SendError::{Permanent, RateLimited, Retryable, Unknown};
    let ((stage, slack), message) = (start(json!({})).await, text("C1", "hi", Markup::Plain));
    for (answer, expected) in [
        (refusal("not_in_channel"), Permanent(String::new())),
        (refusal("service_unavailable"), Retryable(String::new())),
        (refusal("internal_error"), Unknown(String::new())),
        (refusal("ratelimited"), RateLimited(Duration::ZERO)),
        (refusal("token_revoked"), Retryable(String::new())),
        (reply(503, json!("")), Unknown(String::new())),
        (reply(200, json!({ "ok": true })), Unknown(String::new())),
    ] {
        stage.answer(answer);
        let error = slack.send(&message).await.unwrap_err();
        assert_eq!(discriminant(&error), discriminant(&expected), "{error}");
    }
    for message in [text("U1", "hi", Markup::Plain), outgoing("C1", file())] {
        stage.answer(reply(500, json!("")));
        assert!(matches!(slack.send(&message).await, Err(Retryable(_))), "a first step failed");
    }
    let (_socket, url) = deaf();
    let unreachable = configured(&url, json!({})).unwrap();
    assert!(matches!(unreachable.send(&message).await, Err(Retryable(_))));
}

#[tokio::test]
async fn no_room_is_pinged() {
    let (stage, slack) = start(json!({})).await;
    for markup in [Markup::Plain, Markup::Mrkdwn] {
        slack.send(&text("C1", "<!channel> <!subteam^S1> @here", markup)).await.unwrap();
    }
    slack.send(&outgoing("C1", Content::Link("!here".into()))).await.unwrap();
    for sent in stage.calls("chat.postMessage").iter().map(form) {
        assert!(!sent["text"].contains("<!") && sent["parse"] == "none", "{sent:?}");
    }
}

#[tokio::test]
async fn a_full_message_can_be_edited_in_and_deleted_twice() {
    let (stage, slack) = start(json!({})).await;
    let id = slack.send(&text("user:U1", "draft", Markup::Plain)).await.unwrap();
    let full = slack.info().format.max_units;
    for (content, markup) in
        [("好".repeat(full), Markup::Mrkdwn), ("&".repeat(full), Markup::Plain)]
    {
        slack.edit(&id, &text("user:U1", &content, markup)).await.unwrap();
        assert_eq!(stage.shown(), [content]);
    }
    for _ in 0..2 {
        slack.delete(&text("user:U1", "", Markup::Plain).route, &id).await.unwrap();
    }
    assert_eq!(form(&stage.calls("chat.update")[0])["channel"], "D1");
    assert_eq!(stage.calls("conversations.open").len(), 1);
}

#[tokio::test]
async fn a_reply_goes_to_its_thread_or_else_to_the_top() {
    let (stage, slack) = start(json!({})).await;
    let mut message = text("C1", "hi", Markup::Mrkdwn);
    message.reply_to_id = Some("2.2".into());
    stage.answer(refusal("thread_not_found"));
    slack.send(&message).await.unwrap();
    message.route.thread_id = Some("1.1".into());
    slack.send(&message).await.unwrap();
    let sent = Vec::from_iter(stage.calls("chat.postMessage").iter().map(form));
    let threads = Vec::from_iter(sent.iter().map(|it| it.get("thread_ts").map(String::as_str)));
    assert_eq!(threads, [Some("2.2"), None, Some("1.1")]);
    assert_eq!(sent[0]["unfurl_links"], "false");
}

#[tokio::test]
async fn a_file_is_staged_and_then_shared() {
    let (stage, slack) = start(json!({})).await;
    let mut message = outgoing("user:U1", file());
    message.route.thread_id = Some("1.1".into());
    assert_eq!(slack.send(&message).await.unwrap(), "F1");
    assert_eq!(form(&stage.calls("getUploadURLExternal")[0])["length"], "5");
    let upload = &stage.calls("/upload")[0];
    assert_eq!((upload.body.as_str(), &upload.authorization), ("hello", &None));
    let shared = form(&stage.calls("completeUploadExternal")[0]);
    assert_eq!([&shared["channel_id"], &shared["thread_ts"]], ["D1", "1.1"]);
}

#[tokio::test]
async fn downloads_are_capped_and_stay_with_slack() {
    let ((stage, slack), (other, _)) = (start(json!({})).await, start(json!({})).await);
    let at = |url: &str, path| IncomingFile::new(format!("{url}/{path}"), None, None);
    assert_eq!(slack.download(&at(&stage.url, "moved"), 5).await.unwrap(), "hello");
    slack.download(&at(&stage.url, "file"), 4).await.unwrap_err();
    stage.answer(axum::response::Html("sign in"));
    slack.download(&at(&stage.url, "file"), 99).await.unwrap_err();
    stage.answer(axum::response::Redirect::to(&format!("{}/file", other.url)));
    for url in [&stage.url, &other.url] {
        slack.download(&at(url, "file"), 5).await.unwrap_err();
    }
    assert!(other.calls("").is_empty());
}
