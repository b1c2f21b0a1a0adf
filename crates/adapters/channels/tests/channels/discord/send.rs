use std::mem::discriminant;
use std::time::Duration;

use cheliped_channels::Discord;
use cheliped_delivery::{
    Channel, Content, Editor, Inbound, IncomingFile, Markup, SendError, Typing,
};
use serde_json::json;

use super::{configured, payload, refusal, start};
use crate::stage::{deaf, file, outgoing, reply, text};

#[test]
fn targets() {
    let discord = Discord::new("t");
    for to in ["user:42", "discord:user:42", "<@42>", "<@!42>"] {
        assert_eq!(discord.target(to).unwrap().to, "user:42", "{to}");
    }
    for to in ["channel:42", "Discord:42", "<#42>", "42"] {
        assert_eq!(discord.target(to).unwrap().to, "channel:42", "{to}");
    }
    for to in ["", "#general", "<@&42>", "channel:1/../2", "slack:channel:1"] {
        assert!(discord.target(to).is_err(), "{to}");
    }
}

#[tokio::test]
async fn failures_say_whether_the_message_may_have_arrived() {
    use SendError::{Permanent, RateLimited, Retryable, Unknown};
    let ((stage, discord), message) = (start(json!({})).await, text("10", "hi", Markup::Plain));
    for (answer, expected, is_ready) in [
        (refusal(403, 50001), Permanent(String::new()), true),
        (reply(413, json!("")), Permanent(String::new()), true),
        (reply(403, json!("a firewall")), Retryable(String::new()), true),
        (reply(502, json!("")), Unknown(String::new()), true),
        (reply(429, json!({ "retry_after": -1 })), RateLimited(Duration::ZERO), true),
        (refusal(401, 0), Retryable(String::new()), false),
        (reply(200, json!({})), Unknown(String::new()), true),
    ] {
        stage.answer(answer);
        let error = discord.send(&message).await.unwrap_err();
        assert_eq!(discriminant(&error), discriminant(&expected), "{error}");
        assert_eq!(discord.is_ready(), is_ready);
    }
    let (_socket, url) = deaf();
    let unreachable = configured(&url, json!({})).unwrap();
    assert!(matches!(unreachable.send(&message).await, Err(Retryable(_))));
}

#[tokio::test]
async fn a_silent_reply_in_a_thread_pings_no_room_and_goes_even_if_it_may_not_reply() {
    let (stage, discord) = start(json!({})).await;
    let mut message = text("channel:10", "@everyone <@&3>", Markup::Markdown);
    (message.route.thread_id, message.reply_to_id) = (Some("11".into()), Some("8".into()));
    message.silent = true;
    stage.answer(refusal(403, 160002));
    discord.send(&message).await.unwrap();
    let sent = Vec::from_iter(stage.calls("/channels/11/messages").iter().map(payload));
    assert_eq!(sent[0]["allowed_mentions"]["parse"], json!(["users"]));
    assert_eq!(sent[0]["flags"], 4 + 4096);
    let reference = json!({ "message_id": "8", "fail_if_not_exists": false });
    assert_eq!(
        [&sent[0]["message_reference"], &sent[1]["message_reference"]],
        [&reference, &json!(null)]
    );
}

#[tokio::test]
async fn plain_text_is_escaped_and_still_fits() {
    let (stage, discord) = start(json!({})).await;
    let full = "*".repeat(2000);
    for plain in ["# a-b\n1. [c](d) https://e.example/f_g", &full] {
        discord.send(&text("10", plain, Markup::Plain)).await.unwrap();
    }
    let sent = Vec::from_iter(stage.calls("messages").iter().map(payload));
    assert_eq!(sent[0]["content"], "\\# a-b\n1\\. \\[c](d) https://e.example/f_g");
    assert_eq!((&stage.shown()[1], &sent[1]["flags"]), (&full, &json!(0)));
}

#[tokio::test]
async fn a_person_gets_files_links_and_typing_in_private() {
    let (stage, discord) = start(json!({})).await;
    let message = outgoing("user:7", file());
    discord.show(&message.route).await.unwrap();
    let id = discord.send(&message).await.unwrap();
    discord.send(&outgoing("user:7", Content::Link("https://a.example/b".into()))).await.unwrap();
    let sent = stage.calls("/channels/70/messages");
    assert!(sent[0].body.contains(r#"name="files[0]"; filename="a.txt""#));
    assert!(sent[0].body.contains("\r\nhello\r\n"));
    assert_eq!(payload(&sent[1])["flags"], 0, "a linked file keeps its preview");
    assert_eq!(stage.calls("@me/channels").len(), 1);
    for _ in 0..2 {
        discord.delete(&message.route, &id).await.unwrap();
    }
}

#[tokio::test]
async fn downloads_are_capped_carry_no_token_and_stay_with_discord() {
    let ((stage, discord), (other, _)) = (start(json!({})).await, start(json!({})).await);
    let at = |url: &str| IncomingFile::new(format!("{url}/file"), None, None);
    assert_eq!(discord.download(&at(&stage.url), 5).await.unwrap(), "hello");
    discord.download(&at(&stage.url), 4).await.unwrap_err();
    discord.download(&at(&other.url), 5).await.unwrap_err();
    assert!(other.calls("").is_empty() && stage.calls("file")[0].authorization.is_none());
}
