use cheliped_channels::Telegram;
use cheliped_delivery::Mention::{Nobody, Others, Us};
use cheliped_delivery::{
    Channel, Content, InboundError, Incoming, IncomingFile, Markup, Outgoing, Sender, Target,
    WebhookRequest,
};
use cheliped_testkit::RecordingInbox;
use cheliped_testkit::conformance::Platform;
use cheliped_types::ChatType;
use serde_json::{Value, json};

use super::server::{Server, merged, refusal, update};

pub(super) async fn receive(bot: &Telegram, inbox: &RecordingInbox) -> InboundError {
    bot.inbound().unwrap().receive(inbox).await
}

/// What a new bot takes from `server`, by the time that it has confirmed every update.
pub(super) async fn drain(server: &Server) -> Vec<Incoming> {
    let (bot, inbox) = (server.bot(json!({})), RecordingInbox::default());
    tokio::select! {
        error = receive(&bot, &inbox) => panic!("{error}"),
        () = server.all_confirmed() => inbox.waiting(),
    }
}

pub(super) async fn read(fields: Value) -> Incoming {
    let server = Server::start().await;
    server.write(fields);
    drain(&server).await.pop().unwrap()
}

fn texts(messages: &[Incoming]) -> Vec<&str> {
    messages.iter().map(|message| &*message.text).collect()
}

pub(super) fn group(fields: Value) -> Value {
    merged(json!({"chat": {"id": -100, "type": "supergroup"}, "text": "hi"}), fields)
}

#[tokio::test]
async fn a_refusal_holds_up_its_chat_and_confirms_nothing() {
    let server = Server::start().await;
    server.write(group(json!({"text": "one"})));
    server.write(group(json!({"text": "two"})));
    server.write(json!({"text": "elsewhere"}));
    let inbox = RecordingInbox::default();
    inbox.refuse(1);

    assert!(matches!(receive(&server.bot(json!({})), &inbox).await, InboundError::Failed(_)));
    assert_eq!((texts(&inbox.waiting()), server.unconfirmed()), (vec!["elsewhere"], 3));
    assert_eq!(texts(&drain(&server).await), ["one", "two", "elsewhere"]);
}

#[tokio::test]
async fn what_has_no_chat_no_author_or_is_our_own_is_passed_over() {
    let server = Server::start().await;
    server.write(json!({"text": "from nobody", "from": null}));
    server.write(json!({"new_chat_title": "Crabs"}));
    server.write(json!({"text": "echo", "from": {"id": 700, "is_bot": true}}));
    server.write(json!({"text": "hi"}));
    server.write(json!({"chat": null}));
    let mut expected = Incoming::new("4", Target::new("42"), Sender::new("42", "Ada L"), "hi");
    expected.mention = Nobody;
    assert_eq!(drain(&server).await, [expected]);
}

#[tokio::test]
async fn mentions_and_commands() {
    let mark = |kind, offset, length| json!({"entities": [{"type": kind, "offset": offset, "length": length, "user": {"id": 700}}]});
    let answer = |id| json!({"reply_to_message": {"from": {"id": id}, "text": "earlier"}});
    for (text, fields, mention, expected) in [
        ("🦀🦀 @Crab_Bot hi", mark("mention", 5, 9), Us, None),
        ("@crab_bot hi", mark("mention", 0, 9), Us, None),
        ("@crab_bot2 hi", mark("mention", 0, 10), Others, None),
        ("@crab_bot", mark("code", 0, 9), Nobody, None),
        ("🦀", mark("mention", 1, 99), Nobody, None),
        ("Crab", mark("text_mention", 0, 4), Us, None),
        ("yes", answer(700), Us, None),
        ("yes", answer(43), Nobody, None),
        ("/new", mark("bot_command", 0, 4), Nobody, None),
        ("/new@crab_bot a b", mark("bot_command", 0, 13), Us, Some("/new a b")),
        ("@crab_bot  /think: high", mark("mention", 0, 9), Us, Some("/think: high")),
        ("@crab_bot /etc/hosts?", mark("mention", 0, 9), Us, None),
        (
            "this",
            json!({"entities": [{"type": "text_link", "offset": 0, "length": 4, "url": "https://a.example"}]}),
            Nobody,
            Some("this\n[Link: https://a.example]"),
        ),
        (
            "/new",
            json!({"forward_origin": {"sender_user_name": "Ada"}}),
            Nobody,
            Some("[Forwarded from \"Ada\"]\n/new"),
        ),
    ] {
        let message = read(group(merged(fields, json!({"text": text})))).await;
        assert_eq!((message.mention, &*message.text), (mention, expected.unwrap_or(text)));
    }
    let server = Server::start().await;
    server.write(group(merged(answer(700), json!({"text": "/new@other_bot"}))));
    assert!(drain(&server).await.is_empty());
}

#[tokio::test]
async fn topics_are_rooms_and_reply_chains_are_not() {
    let forum = json!({"chat": {"id": -100, "type": "supergroup", "is_forum": true}});
    let in_topic = json!({
        "message_thread_id": 7,
        "is_topic_message": true,
        "reply_to_message": {"from": {"id": 700}, "forum_topic_created": {}},
    });
    for (fields, topic) in [
        (merged(forum.clone(), in_topic), Some("7")),
        (forum, Some("1")),
        (json!({"message_thread_id": 7}), None),
    ] {
        let message = read(group(fields)).await;
        assert_eq!((message.chat_type, &*message.peer_id), (ChatType::Group, "-100"));
        assert_eq!(message.rooms, Vec::from_iter(["-100"].into_iter().chain(topic)));
        assert_eq!(message.reply_to, Target::new("-100").thread(topic.map(String::from)));
        assert_eq!((message.session_thread.as_deref(), message.mention), (topic, Nobody));
    }
}

#[tokio::test]
async fn media_become_text_and_files() {
    let size = |id, side| json!({"file_id": id, "width": side, "height": side});
    let sticker =
        |moves| json!({"file_id": "s", "emoji": "🦀", "is_animated": moves, "is_video": false});
    let place = json!({"latitude": 1.5, "longitude": -2.0});
    for (fields, text, files) in [
        (json!({"caption": "look", "photo": [size("big", 900), size("small", 90)]}), "look", "big"),
        (json!({"voice": {"file_id": "v"}}), "", "v"),
        (json!({"animation": {"file_id": "a"}, "document": {"file_id": "a"}}), "", "a"),
        (json!({"sticker": sticker(false)}), "[Sticker 🦀]", "s"),
        (json!({"sticker": sticker(true)}), "[Sticker 🦀]", ""),
        (
            json!({"location": place, "venue": {"title": "Pier", "address": "Quay 1"}}),
            "[Location 1.5, -2: Pier, Quay 1]",
            "",
        ),
    ] {
        let message = read(fields).await;
        let locators = String::from_iter(message.files.iter().map(|file| &*file.locator));
        assert_eq!((&*message.text, &*locators, message.continues), (text, files, false));
    }
    assert!(read(json!({"photo": [size("p", 1)], "media_group_id": "9"})).await.continues);
    assert!(read(json!({"text": "🦀".repeat(2000)})).await.continues);
}

#[tokio::test]
async fn quotes_and_senders_who_write_as_a_chat() {
    let message = read(group(json!({
        "from": {"id": 1087968824, "is_bot": true},
        "sender_chat": {"id": -100, "type": "supergroup", "title": "Crabs"},
        "reply_to_message": {"caption": "earlier"},
    })))
    .await;
    assert_eq!(message.sender, Sender::new("-100", "Crabs"));
    assert_eq!(message.quoted.as_deref(), Some("earlier"));
}

#[tokio::test]
async fn a_download_stops_at_its_cap() {
    let server = Server::start().await;
    let (bot, file) = (server.bot(json!({})), IncomingFile::new("id", None, None));
    let download = |cap| bot.inbound().unwrap().download(&file, cap);
    assert_eq!(download(5).await.unwrap(), "claws");
    assert_eq!(download(4).await, Err(InboundError::Failed("the file has over 4 bytes".into())));
    server.script("getFile", 200, json!({"result": {"file_path": "photos/1.jpg", "file_size": 6}}));
    assert!(download(5).await.is_err());
}

#[tokio::test]
async fn a_wrong_token_and_a_second_poller_are_explained() {
    let (server, inbox) = (Server::start().await, RecordingInbox::default());
    let bot = server.bot(json!({"botToken": "700:wrong/?#"}));
    let error = receive(&bot, &inbox).await;
    assert!(matches!(error, InboundError::Misconfigured { setting: "botToken", .. }), "{error}");
    assert!(!bot.is_ready());

    server.script("getUpdates", 409, refusal("Conflict: terminated by other getUpdates request"));
    let error = receive(&server.bot(json!({})), &inbox).await;
    assert!(error.to_string().starts_with("another program receives"), "{error}");
}

fn hooked(server: &Server) -> Telegram {
    server.bot(json!({"webhookUrl": "https://example.com/hook", "webhookSecret": "sesame"}))
}

#[tokio::test]
async fn a_webhook_is_registered_and_watches_its_token() {
    let (server, inbox) = (Server::start().await, RecordingInbox::default());
    let bot = hooked(&server);
    server.script(
        "setWebhook",
        400,
        refusal("Bad Request: bad webhook: HTTPS url must be provided"),
    );
    let error = receive(&bot, &inbox).await;
    assert!(matches!(error, InboundError::Misconfigured { setting: "webhookUrl", .. }), "{error}");

    let revoke = async {
        inbox.connection().await;
        let expected = json!({
            "url": "https://example.com/hook", "secret_token": "sesame",
            "allowed_updates": ["message", "edited_message", "callback_query"],
        });
        assert_eq!(server.last_call(), ("setWebhook".into(), expected));
        server.script("sendMessage", 401, refusal("Unauthorized"));
        let hi = Content::Text("hi".into(), Markup::Plain);
        bot.send(&Outgoing::new("key", server.route(), hi)).await.unwrap_err();
    };
    let (error, ()) = tokio::join!(receive(&bot, &inbox), revoke);
    assert!(matches!(error, InboundError::Misconfigured { setting: "botToken", .. }), "{error}");
}

#[tokio::test]
async fn a_post_needs_the_secret_and_is_acknowledged_once_stored() {
    let (server, inbox) = (Server::start().await, RecordingInbox::default());
    let bot = hooked(&server);
    let hook = bot.inbound().unwrap().webhook().unwrap();
    assert_eq!(hook.path(), "/telegram-webhook");
    let hi = update(1, json!({"text": "hi"})).to_string();
    inbox.refuse(1);
    for (secret, body, status) in [
        (None, &*hi, 401),
        (Some("sesam"), &hi, 401),
        (Some("sesame"), "{", 200),
        (Some("sesame"), &hi, 503),
        (Some("sesame"), &hi, 200),
    ] {
        let mut request = WebhookRequest::default();
        request
            .headers
            .extend(secret.map(|it| ("x-telegram-bot-api-secret-token".into(), it.into())));
        request.body = body.to_owned().into();
        assert_eq!(hook.handle(&request, &inbox).await.status, status);
    }
    assert_eq!(texts(&inbox.waiting()), ["hi"]);
}
