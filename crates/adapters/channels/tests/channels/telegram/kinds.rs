//! Every kind of message, in the shapes of the Bot API's own types.

use cheliped_delivery::{
    Channel, Content, Markup, Mention, MenuCommand, Outgoing, OutgoingFile, Reactions,
};
use cheliped_testkit::RecordingInbox;
use cheliped_types::{Attachment, Button, Route, Timestamp};
use serde_json::{Value, json};

use super::receiving::{drain, group, read, receive};
use super::server::{Server, merged, refusal, update};

fn photo(id: &str) -> Value {
    json!([{"file_id": "small", "width": 1, "height": 1}, {"file_id": id, "width": 9, "height": 9}])
}

fn to(chat: &str, content: Content) -> Outgoing {
    Outgoing::new("key", Route::new("telegram").to(chat.to_owned()), content)
}

#[tokio::test]
async fn each_kind_has_words() {
    let unknown = "[A message of a kind that cannot be read here]";
    for (fields, text) in [
        (json!({"contact": {"first_name": "Bo", "phone_number": "+1"}}), "[Contact: Bo, +1]"),
        (json!({"dice": {"emoji": "🎲", "value": 4}}), "[Dice 🎲: 4]"),
        (
            json!({"poll": {"question": "Tea?", "options": [{"text": "Yes"}, {"text": "No"}]}}),
            "[Poll: Tea?]\n- Yes\n- No",
        ),
        (
            json!({"checklist": {"title": "Buy", "tasks": [{"text": "Tea", "completion_date": 5}]}}),
            "[Checklist: Buy]\n- Tea (done)",
        ),
        (json!({"invoice": {"title": "Tea", "description": "A pot"}}), "[Invoice: Tea, A pot]"),
        (json!({"story": {"id": 1}}), "[A story, which bots are not shown]"),
        (json!({"paid_media": {}, "caption": "Look"}), "Look\n[Paid media]"),
        (json!({"hologram": {}}), unknown),
        (json!({"text": 5}), unknown),
    ] {
        assert_eq!(read(fields).await.text, text);
    }
    assert_eq!(
        read(json!({"live_photo": {"file_id": "v", "photo": photo("still")}})).await.files[0]
            .locator,
        "still"
    );
}

#[tokio::test]
async fn a_rich_message_is_markdown() {
    let paragraph = |text| json!({"type": "paragraph", "text": text});
    let blocks = json!([
        {"type": "heading", "size": 1, "text": "Plan"},
        paragraph(json!([{"type": "mention", "text": "@crab_bot", "username": "crab_bot"}, " see ", {"type": "url", "url": "https://example.com", "text": {"type": "bold", "text": "this"}}])),
        {"type": "list", "items": [{"label": "1.", "has_checkbox": true, "is_checked": true, "blocks": [paragraph(json!("Tea"))]}]},
        {"type": "table", "cells": [[{"text": "a"}, {"text": "b"}, {"text": "c"}], [{"colspan": 2}, {"text": "1|2"}]]},
        {"type": "pre", "language": "sh", "text": "ls"},
        {"type": "details", "summary": "More", "blocks": [{"type": "mathematical_expression", "expression": "x^2"}]},
        {"type": "photo", "photo": photo("large"), "caption": {"text": "A crab"}},
        {"type": "of_next_year", "text": "New"},
    ]);
    let message = read(
        json!({"chat": {"id": -100, "type": "supergroup"}, "rich_message": {"blocks": blocks}}),
    )
    .await;
    let expected = "## Plan\n\n@crab_bot see [this](https://example.com)\n\n1. [x] Tea\n\n\
        | a | b | c |\n| --- | --- | --- |\n|  |  | 1\\|2 |\n\n```sh\nls\n```\n\nMore\nx^2\n\nA crab\n\nNew";
    assert_eq!(
        (&*message.text, message.mention, &*message.files[0].locator),
        (expected, Mention::Us, "large")
    );
}

#[tokio::test]
async fn a_reply_brings_the_media_that_it_answers() {
    for field in ["reply_to_message", "external_reply"] {
        let message =
            read(group(json!({field: {"photo": photo("plant"), "caption": "Mine"}}))).await;
        assert_eq!(
            (message.quoted.as_deref(), &*message.quoted_files[0].locator, message.files.len()),
            (Some("Mine"), "plant", 0)
        );
    }
}

#[tokio::test]
async fn edits_presses_and_a_new_id_reach_the_inbox() {
    let (server, inbox) = (Server::start().await, RecordingInbox::default());
    let message = |fields| update(7, fields)["message"].take();
    server.update("edited_message", message(json!({"date": 5, "text": "mended"})));
    server.update("edited_message", message(json!({"location": {"latitude": 1, "longitude": 2}})));
    let under = message(group(json!({"from": {"id": 700}})));
    server.update("callback_query", json!({"id": "q", "from": {"id": 9, "first_name": "Bo"}, "message": under, "data": "2. Tea"}));
    server.write(json!({"chat": {"id": -5, "type": "group"}, "migrate_to_chat_id": -100}));
    inbox.set_commands(vec![MenuCommand::new("new", "[model]", "Start anew")]);
    let bot = server.bot(json!({}));
    let menu = tokio::select! {
        error = receive(&bot, &inbox) => panic!("{error}"),
        (menu, ()) = async { tokio::join!(server.call_of("setMyCommands"), server.all_confirmed()) } => menu,
    };

    assert_eq!(menu["commands"], json!([{"command": "new", "description": "Start anew"}]));
    let [edit, press] = inbox.waiting().try_into().unwrap();
    assert_eq!(
        (&*edit.id, &*edit.text, edit.edited),
        ("7", "mended", Some(Timestamp::from_millis(5000)))
    );
    assert_eq!([press.text, press.sender.id, press.reply_to.to], ["2. Tea", "9", "-100"]);
    assert_eq!(
        (press.mention, &server.call_of("answerCallbackQuery").await["callback_query_id"]),
        (Mention::Us, &json!("q"))
    );
    assert_eq!(inbox.moves(), [("-5".to_owned(), "-100".to_owned())]);
    assert_eq!(drain(&server).await, []);
}

#[tokio::test]
async fn buttons_captions_and_reactions_go_out_and_a_moved_group_is_followed() {
    let server = Server::start().await;
    let bot = server.bot(json!({}));
    let mut question = to("-5", Content::Text("Tea?".into(), Markup::Html));
    question.buttons = vec![Button::new("Yes", format!("1. {}", "é".repeat(40)))];
    server.script(
        "sendMessage",
        400,
        merged(
            refusal("Bad Request: upgraded"),
            json!({"parameters": {"migrate_to_chat_id": -100}}),
        ),
    );
    bot.send(&question).await.unwrap();
    let sent = server.last_call().1;
    let key = json!({"text": "Yes", "callback_data": format!("1. {}", "é".repeat(30))});
    assert_eq!(
        (&sent["chat_id"], &sent["reply_markup"]["inline_keyboard"]),
        (&json!(-100), &json!([[key]]))
    );

    let mut file = OutgoingFile::new(&Attachment::new("b", "image/png", 3_u64), "png");
    file.caption = Some(("<b>Chart</b>".into(), Markup::Html));
    bot.send(&to("42", Content::File(file))).await.unwrap();
    let sent = server.call_of("sendPhoto").await;
    assert_eq!([&sent["caption"], &sent["parse_mode"]], ["<b>Chart</b>", "HTML"]);

    bot.react(&question.route, "7", "👀").await.unwrap();
    assert_eq!(
        server.last_call().1,
        json!({"chat_id": -5, "message_id": 7, "reaction": [{"type": "emoji", "emoji": "👀"}]})
    );
}
