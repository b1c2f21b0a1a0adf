//! Every kind of message, in the shapes of Slack's own types.

use cheliped_delivery::{Channel, Content, Markup, Mention, MenuCommand, Reactions, Webhook};
use cheliped_testkit::RecordingInbox;
use cheliped_types::{Button, Timestamp};
use serde_json::{Value, json};

use super::receive::{http, read, signed};
use super::{form, start};
use crate::stage::{file, outgoing, text};

#[tokio::test]
async fn forwards_tables_and_cards_have_words_and_a_links_preview_has_none() {
    let rich = |elements| json!({ "type": "rich_text", "elements": [{ "type": "rich_text_section", "elements": elements }] });
    let cell = |text| json!({ "type": "raw_text", "text": text });
    let row = json!([rich(json!([{ "type": "text", "text": "Tea " }, { "type": "emoji", "name": "tea" }])), { "type": "raw_number", "value": 3 }]);
    let table =
        json!({ "blocks": [{ "type": "table", "rows": [[cell("Item"), cell("Price")], row] }] });
    let forward = json!({ "is_share": true, "from_url": "u", "author_name": "Bo", "text": "/new &lt;b&gt;", "files": [{ "url_private": "f" }] });
    let card = json!({ "title": "Build", "fields": [{ "title": "State", "value": "red" }], "fallback": "x" });
    let section = json!({ "type": "section", "text": { "type": "mrkdwn", "text": "*Down*" }, "accessory": 1 });
    for (fields, expected) in [
        (
            json!({ "text": "Sum", "attachments": [table] }),
            "Sum\n| Item | Price |\n| --- | --- |\n| Tea :tea: | 3 |",
        ),
        (json!({ "text": "", "attachments": [forward] }), "[Forwarded from \"Bo\"]\n/new <b>"),
        (json!({ "text": "", "attachments": [card] }), "Build\nState: red"),
        (
            json!({ "text": "Alert", "blocks": [section, { "type": "of_next_year", "title": "New" }] }),
            "Alert\n*Down*\nNew",
        ),
        (
            json!({ "blocks": [rich(json!([{ "type": "text", "text": "hi" }]))], "attachments": [{ "from_url": "u", "text": "A page" }] }),
            "hi",
        ),
        (json!({ "text": "", "files": [{ "id": "F1" }] }), "[A file that the app is not shown]"),
    ] {
        assert_eq!(read(fields).await.unwrap().text, expected);
    }
    assert_eq!(read(json!({ "attachments": [forward] })).await.unwrap().files[0].locator, "f");
}

#[tokio::test]
async fn only_a_change_of_the_text_is_an_edit() {
    let change = |new: Value| json!({ "subtype": "message_changed", "ts": "9.9", "message": new, "previous_message": { "text": "old" } });
    let edit = read(change(json!({ "ts": "5.1", "user": "U1", "text": "new", "edited": {} })))
        .await
        .unwrap();
    assert_eq!(
        (&*edit.id, &*edit.text, edit.edited),
        ("5.1", "new", Some(Timestamp::from_millis(5000)))
    );
    assert_eq!(
        read(change(json!({ "ts": "5.1", "user": "U1", "text": "old", "edited": {} }))).await,
        None
    );
}

#[tokio::test]
async fn commands_presses_and_a_new_id_reach_the_inbox() {
    let ((_stage, slack), inbox) = (start(http()).await, RecordingInbox::default());
    inbox.set_commands(vec![MenuCommand::new("new", "", "Start anew")]);
    let as_form = |pairs: &[(&str, &str)]| {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    };
    let command = |name, text| {
        as_form(&[
            ("command", name),
            ("text", text),
            ("user_id", "U1"),
            ("channel_id", "C1"),
            ("trigger_id", "1.2.a"),
        ])
    };
    let press = json!({
        "type": "block_actions", "user": { "id": "U2" }, "channel": { "id": "C1" },
        "message": { "ts": "5.1", "thread_ts": "4.0" }, "actions": [{ "value": "1. a <b> &amp;" }],
    });
    let moved = json!({ "event": { "type": "channel_id_changed", "old_channel_id": "G1", "new_channel_id": "C2" } });
    let bodies = [
        command("/new", "x"),
        command("/bot", "new x"),
        command("/bot", ""),
        command("/bot", "news?"),
        as_form(&[("payload", &press.to_string())]),
        moved.to_string(),
    ];
    for body in bodies {
        assert_eq!(slack.handle(&signed(&body, "key"), &inbox).await.status, 200);
    }
    let messages = inbox.waiting();
    assert_eq!(
        Vec::from_iter(messages.iter().map(|it| &it.text)),
        ["/new x", "/new x", "/help", "news?", "1. a <b> &amp;"]
    );
    assert!(messages.iter().all(|it| it.mention == Mention::Us));
    assert_eq!(
        (&*messages[4].sender.id, messages[4].session_thread.as_deref()),
        ("U2", Some("4.0"))
    );
    assert_eq!(inbox.moves(), [("G1".to_owned(), "C2".to_owned())]);
}

#[tokio::test]
async fn buttons_captions_and_reactions_go_out() {
    let (stage, slack) = start(json!({})).await;
    let last = |method| form(&stage.calls(method).pop().unwrap());
    let mut question = text("channel:C1", "Tea?", Markup::Mrkdwn);
    question.buttons = vec![Button::new("Yes", "1. Yes")];
    slack.send(&question).await.unwrap();
    let blocks: Value = serde_json::from_str(&last("chat.postMessage")["blocks"]).unwrap();
    let button = &blocks[1]["elements"][0];
    assert_eq!(
        [&blocks[0]["text"]["text"], &button["text"]["text"], &button["value"]],
        ["Tea?", "Yes", "1. Yes"]
    );

    let Content::File(mut file) = file() else { panic!() };
    file.caption = Some(("<!channel> look".into(), Markup::Mrkdwn));
    slack.send(&outgoing("channel:C1", Content::File(file))).await.unwrap();
    assert_eq!(last("completeUploadExternal")["initial_comment"], "&lt;!channel> look");

    slack.react(&question.route, "5.1", "👀").await.unwrap();
    assert_eq!(
        [&last("reactions.add")["name"], &last("reactions.add")["timestamp"]],
        ["eyes", "5.1"]
    );
}
