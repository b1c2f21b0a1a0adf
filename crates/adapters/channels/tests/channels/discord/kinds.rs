//! Every kind of message, in the shapes of Discord's own types.

use std::sync::Arc;
use std::time::Duration;

use cheliped_delivery::{
    Channel, Content, Inbound, Markup, Mention, MenuCommand, Reactions, SendError,
};
use cheliped_testkit::RecordingInbox;
use cheliped_types::{Button, Timestamp};
use serde_json::{Value, json};

use super::{RARELY, greet, payload, post, start};
use crate::stage::{SlowInbox, file, outgoing, reply, text, with};

#[tokio::test]
async fn each_kind_has_words() {
    let ((stage, discord), inbox) = (start(json!({})).await, SlowInbox::new());
    inbox.receive(&discord);
    let (mut peer, _) = greet(&stage, RARELY).await;
    let card = json!({ "type": "rich", "title": "Build", "fields": [{ "name": "State", "value": "red" }] });
    let mut seq = 1;
    let mut read = async |kind: &str, fields: Value| {
        seq += 1;
        peer.send(with(post(seq, with(json!({ "content": "" }), fields)), json!({ "t": kind })))
            .await;
        inbox.inner.next().await
    };
    for (fields, expected) in [
        (
            json!({ "message_snapshots": [{ "message": { "content": "/new" } }] }),
            "[Forwarded]\n/new",
        ),
        (
            json!({ "content": "See", "embeds": [card, { "type": "link", "title": "A page" }] }),
            "See\nBuild\nState: red",
        ),
        (
            json!({ "type": 20, "components": [{ "type": 17, "components": [{ "type": 10, "content": "Card" }] }] }),
            "Card",
        ),
        (json!({ "sticker_items": [{ "name": "wave" }] }), "[Sticker wave]"),
        (
            json!({ "poll": { "question": { "text": "Tea?" }, "answers": [{ "poll_media": { "text": "Yes" } }] } }),
            "[Poll: Tea?]\n- Yes",
        ),
    ] {
        assert_eq!(read("MESSAGE_CREATE", fields).await.text, expected);
    }

    let by_role =
        read("MESSAGE_CREATE", json!({ "content": "<@&8> /new", "mention_roles": ["8"] })).await;
    assert_eq!((&*by_role.text, by_role.mention), ("/new", Mention::Us));
    let photo =
        json!({ "author": { "id": "5" }, "content": "", "attachments": [{ "url": "plant" }] });
    assert_eq!(
        read("MESSAGE_CREATE", json!({ "content": "What?", "referenced_message": photo }))
            .await
            .quoted_files[0]
            .locator,
        "plant"
    );
    let edit = read(
        "MESSAGE_UPDATE",
        json!({ "id": (1_u64 << 22).to_string(), "content": "new", "edited_timestamp": "x" }),
    )
    .await;
    assert_eq!(edit.edited, Some(Timestamp::from_millis(1_420_070_400_001)));
}

#[tokio::test]
async fn commands_are_listed_and_interactions_are_messages() {
    let ((stage, discord), inbox) = (start(json!({})).await, Arc::new(RecordingInbox::default()));
    inbox.set_commands(vec![MenuCommand::new("new", "[model]", "Start anew")]);
    let receiving = inbox.clone();
    tokio::spawn(async move { discord.receive(&*receiving).await });
    let (mut peer, _) = greet(&stage, RARELY).await;
    let member = json!({ "user": { "id": "7", "username": "ann" }, "roles": ["3"] });
    let kinds = [
        json!({ "data": { "name": "new", "options": [{ "value": "wise" }] } }),
        json!({ "data": { "custom_id": "2. Tea" }, "message": { "id": "6" } }),
    ];
    for (seq, kind) in (2..).zip(kinds) {
        let interaction = with(
            json!({ "id": "5", "token": "t", "channel_id": "10", "guild_id": "1", "member": member }),
            kind,
        );
        peer.send(json!({ "op": 0, "s": seq, "t": "INTERACTION_CREATE", "d": interaction })).await;
    }
    let (command, press) = (inbox.next().await, inbox.next().await);
    assert_eq!(
        [&command.text, &press.text, &press.sender.id, &press.sender.roles[0]],
        ["/new wise", "2. Tea", "7", "3"]
    );
    assert_eq!(
        ([command.mention, press.mention], stage.calls("/5/t/callback").len()),
        ([Mention::Us; 2], 2)
    );
    while stage.calls("/commands").is_empty() {
        tokio::task::yield_now().await;
    }
    let listed = payload(&stage.calls("/commands")[0]);
    assert_eq!([&listed[0]["name"], &listed[0]["options"][0]["description"]], ["new", "[model]"]);
}

#[tokio::test]
async fn buttons_captions_and_reactions_go_out_and_a_global_limit_is_the_accounts() {
    let (stage, discord) = start(json!({})).await;
    let last = || payload(&stage.calls("/messages").pop().unwrap());
    let mut question = text("channel:10", "Tea?", Markup::Markdown);
    question.buttons = (1..=6).map(|number| Button::new("Yes", format!("{number}. Yes"))).collect();
    discord.send(&question).await.unwrap();
    assert_eq!(
        last()["components"][1]["components"],
        json!([{ "type": 2, "style": 2, "label": "Yes", "custom_id": "6. Yes" }])
    );

    let Content::File(mut file) = file() else { panic!() };
    file.caption = Some(("**Chart**".into(), Markup::Markdown));
    discord.send(&outgoing("channel:10", Content::File(file))).await.unwrap();
    assert_eq!(last()["content"], "**Chart**");

    discord.react(&question.route, "6", "👀").await.unwrap();
    assert_eq!(stage.calls("/channels/10/messages/6/reactions/%F0%9F%91%80/@me").len(), 1);
    stage.answer(reply(429, json!({ "retry_after": 2, "global": true })));
    assert_eq!(
        discord.send(&question).await,
        Err(SendError::AccountLimited(Duration::from_secs(2)))
    );
}
