use std::time::Duration;

use cheliped_delivery::SendError::{BadMarkup, Permanent, RateLimited, Retryable, Unknown};
use cheliped_delivery::{Channel, Content, Markup, Outgoing};
use cheliped_types::Route;
use serde_json::json;

use super::server::{Server, merged, refusal};
use crate::loopback::{closed_port, file};

fn message(content: Content) -> Outgoing {
    Outgoing::new("key", Route::new("telegram").to("-100".to_owned()), content)
}

fn html(text: &str) -> Outgoing {
    message(Content::Text(text.into(), Markup::Html))
}

#[tokio::test]
async fn a_message_has_its_topic_reply_and_silence() {
    let server = Server::start().await;
    let bot = server.bot(json!({"linkPreview": false}));
    let mut message = html("<b>hi</b>");
    message.route.thread_id = Some("7".into());
    (message.reply_to_id, message.silent) = (Some("3".into()), true);
    let place = json!({
        "chat_id": -100,
        "message_thread_id": 7,
        "reply_parameters": {"message_id": 3, "allow_sending_without_reply": true},
        "disable_notification": true,
    });

    bot.send(&message).await.unwrap();
    let text = json!({"text": "<b>hi</b>", "parse_mode": "HTML", "link_preview_options": {"is_disabled": true}});
    assert_eq!(server.last_call().1, merged(place.clone(), text));

    message.content = file("application/pdf", false);
    bot.send(&message).await.unwrap();
    assert_eq!(server.last_call().1, merged(place, json!({"document": "crab: claws"})));
}

#[tokio::test]
async fn only_typing_names_the_general_topic() {
    let server = Server::start().await;
    let (bot, mut message) = (server.bot(json!({})), html("hi"));
    message.route.thread_id = Some("1".into());
    bot.send(&message).await.unwrap();
    bot.typing().unwrap().show(&message.route).await.unwrap();
    let action = json!({"chat_id": -100, "message_thread_id": 1, "action": "typing"});
    assert_eq!(server.last_call().1, action);
}

#[tokio::test]
async fn media_go_by_their_kind_and_else_plainly() {
    let server = Server::start().await;
    let bot = server.bot(json!({}));
    let link = |path| Content::Link(format!("https://example.com/{path}"));
    for (content, method, field, fallback) in [
        (file("image/png", false), "sendPhoto", "photo", "sendDocument"),
        (file("image/gif", false), "sendAnimation", "animation", "sendDocument"),
        (file("video/mp4", false), "sendVideo", "video", "sendDocument"),
        (file("audio/mpeg", false), "sendAudio", "audio", "sendDocument"),
        (file("audio/ogg; codecs=opus", true), "sendVoice", "voice", "sendDocument"),
        (link("a.PNG?size=2"), "sendPhoto", "photo", "sendMessage"),
    ] {
        let message = message(content);
        bot.send(&message).await.unwrap();
        let (called, params) = server.last_call();
        assert!(called == method && params[field].is_string(), "{called} {params}");

        server.script(method, 400, refusal("Bad Request: IMAGE_PROCESS_FAILED"));
        bot.send(&message).await.unwrap();
        assert_eq!(server.last_call().0, fallback);

        server.script(method, 502, "");
        assert!(matches!(bot.send(&message).await, Err(Unknown(_))), "it may have been sent");
    }
    bot.send(&message(link("page"))).await.unwrap();
    assert_eq!(server.last_call().1["text"], "https://example.com/page");
}

#[tokio::test]
async fn a_failure_says_whether_to_try_again() {
    let server = Server::start().await;
    let bot = server.bot(json!({}));
    let words = |text| refusal(text).to_string();
    let advice = |it| merged(refusal("see parameters"), json!({"parameters": it})).to_string();
    for (status, body, expected) in [
        (403, words("bot was blocked"), Permanent("Telegram answered 403: bot was blocked".into())),
        (500, words("Oops"), Unknown("Telegram answered 500: Oops".into())),
        (502, "<html>".into(), Unknown("the server answered 502 Bad Gateway".into())),
        (503, "".into(), Retryable("the server answered 503 Service Unavailable".into())),
        (404, "<html>".into(), Retryable("the server answered 404 Not Found".into())),
        (413, "".into(), Permanent("the server answered 413 Payload Too Large".into())),
        (429, "".into(), RateLimited(Duration::from_secs(5))),
        (429, advice(json!({"retry_after": u64::MAX})), RateLimited(Duration::from_secs(86_400))),
        (
            400,
            words("/bot700%3Astand-in-secret/"),
            Permanent("Telegram answered 400: /bot700%3A<token>/".into()),
        ),
        (200, " ".repeat(17 << 20), Unknown("no clear answer: the answer is too long".into())),
    ] {
        server.script("sendMessage", status, body);
        assert_eq!(bot.send(&html("hi")).await, Err(expected));
        assert!(bot.is_ready());
    }
    server.script("sendMessage", 200, "<html>");
    assert!(matches!(bot.send(&html("hi")).await, Err(Unknown(_))));
    assert!(matches!(bot.send(&html("<b>hi")).await, Err(BadMarkup(_))));
    assert!(matches!(bot.send(&html(&"🦀".repeat(2049))).await, Err(Permanent(_))));
}

#[tokio::test]
async fn a_refused_connection_is_retryable_and_a_proxy_gets_round_it() {
    let (server, (_socket, closed)) = (Server::start().await, closed_port());
    let error = server.bot(json!({"apiRoot": closed})).send(&html("hi")).await.unwrap_err();
    assert!(matches!(&error, Retryable(text) if !text.contains("secret")), "{error:?}");
    server.bot(json!({"apiRoot": closed, "proxy": server.url})).send(&html("hi")).await.unwrap();
}

#[tokio::test]
async fn deleting_twice_is_harmless() {
    let server = Server::start().await;
    let (bot, message) = (server.bot(json!({})), html("hi"));
    let id = bot.send(&message).await.unwrap();
    for _ in 0..2 {
        bot.editor().unwrap().delete(&message.route, &id).await.unwrap();
    }
    assert!(matches!(bot.editor().unwrap().edit(&id, &message).await, Err(Permanent(_))));
}

#[tokio::test]
async fn it_is_not_ready_while_its_token_is_refused() {
    let server = Server::start().await;
    let bot = server.bot(json!({}));
    server.script("sendMessage", 401, refusal("Unauthorized"));
    assert!(matches!(bot.send(&html("hi")).await, Err(Retryable(_))));
    assert!(!bot.is_ready());
    bot.send(&html("hi")).await.unwrap();
    assert!(bot.is_ready());
}
