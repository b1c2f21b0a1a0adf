use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message};
use cheliped_delivery::{Channel, InboundError, Mention};
use cheliped_types::ChatType;
use serde_json::json;

use super::{RARELY, configured, greet, post, start};
use crate::stage::{Peer, SlowInbox, reply, setting};

async fn close(mut peer: Peer, code: u16) {
    peer.0.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await.unwrap();
    peer.next().await;
}

#[tokio::test]
async fn messages_in_threads_channels_and_private() {
    let ((stage, discord), inbox) = (start(json!({})).await, SlowInbox::new());
    inbox.receive(&discord);
    let (mut peer, identify) = greet(&stage, RARELY).await;
    assert_eq!(identify["d"]["intents"], 37377);
    let posts = [
        json!({ "author": { "id": "99", "username": "us" } }),
        json!({ "type": 7 }),
        json!({ "author": 3 }),
        json!({ "channel_id": "404" }),
        json!({
            "channel_id": "11", "content": "<@99> /new", "mentions": [{ "id": "99" }],
            "member": { "nick": "Ann", "roles": ["3"] },
        }),
        json!({ "type": 19, "referenced_message": { "author": { "id": "99" }, "content": "q" } }),
        json!({ "mention_roles": ["3"], "webhook_id": "4" }),
        json!({ "guild_id": null, "channel_id": "70", "attachments": [{ "url": "u" }] }),
    ];
    let mut messages = Vec::new();
    for (seq, more) in (2..).zip(posts) {
        peer.send(post(seq, more)).await;
        if seq > 5 {
            messages.push(inbox.inner.next().await);
        }
    }
    let [thread, answer, hook, direct] = messages.try_into().unwrap();
    assert_eq!([thread.text, thread.peer_id, thread.reply_to.to], ["/new", "11", "channel:11"]);
    assert_eq!([thread.guild_id.unwrap(), thread.parent_id.unwrap()], ["1", "10"]);
    assert_eq!([thread.rooms, answer.rooms], [["1", "10"]; 2]);
    assert_eq!((thread.sender.name.as_str(), thread.sender.roles), ("Ann", vec!["3".into()]));
    assert_eq!([thread.mention, answer.mention], [Mention::Us; 2]);
    assert_eq!((answer.parent_id, answer.quoted), (None, Some("q".into())));
    assert_eq!((hook.mention, hook.sender.is_bot), (Mention::Others, true));
    assert_eq!((direct.chat_type, direct.reply_to.to.as_str()), (ChatType::Direct, "user:7"));
    assert_eq!(direct.files[0].locator, "u");
}

#[tokio::test]
async fn a_restart_resumes_before_the_first_message_that_is_not_stored() {
    let ((stage, discord), inbox) = (start(json!({})).await, SlowInbox::new());
    let receiving = inbox.receive(&discord);
    let (mut peer, _) = greet(&stage, RARELY).await;
    peer.send(post(2, json!({}))).await;
    peer.send(post(3, json!({ "content": "slow" }))).await;
    peer.send(post(4, json!({}))).await;
    peer.send(post(5, json!({ "channel_id": "12" }))).await;
    let mut ids = [inbox.inner.next().await.id, inbox.inner.next().await.id];
    ids.sort();
    assert_eq!(ids, ["2", "5"]);
    peer.send(json!({ "op": 1 })).await;
    assert_eq!(peer.next().await.unwrap(), json!({ "op": 1, "d": 2 }));
    inbox.inner.refuse(1);
    inbox.release();
    receiving.await.unwrap();
    assert_eq!(inbox.inner.waiting(), [], "nothing overtakes the refused message");

    inbox.receive(&configured(&stage.url, json!({})).unwrap());
    let (_, request) = greet(&stage, RARELY).await;
    assert_eq!(
        request,
        json!({ "op": 6, "d": { "token": "secret", "session_id": "s", "seq": 2 } })
    );
}

#[tokio::test]
async fn a_retired_connection_is_resumed_and_a_zombie_given_up() {
    let ((stage, discord), inbox) = (start(json!({})).await, SlowInbox::new());
    let receiving = inbox.receive(&discord);
    let (mut peer, _) = greet(&stage, RARELY).await;
    peer.send(json!({ "op": 11 })).await;
    peer.send(json!({ "op": 7, "d": null })).await;
    let (mut peer, request) = greet(&stage, 10).await;
    assert_eq!(request["op"], 6);
    assert_eq!(peer.next().await.unwrap(), json!({ "op": 1, "d": 1 }));
    let error = InboundError::Failed("Discord has stopped answering".into());
    assert_eq!(receiving.await.unwrap(), error);
}

#[tokio::test]
async fn how_a_connection_ends_decides_whether_the_next_resumes() {
    let ((stage, discord), inbox) = (start(json!({})).await, SlowInbox::new());
    let mut expected = 2;
    for (end, next) in [
        (Ok(4000), 6),
        (Ok(4009), 2),
        (Err(true), 6),
        (Err(false), 2),
        (Ok(4007), 2),
        (Ok(1001), 6),
    ] {
        let receiving = inbox.receive(&discord);
        let (mut peer, request) = greet(&stage, RARELY).await;
        assert_eq!(request["op"], expected, "before {end:?}");
        match end {
            Ok(code) => close(peer, code).await,
            Err(can_resume) => peer.send(json!({ "op": 9, "d": can_resume })).await,
        }
        assert!(matches!(receiving.await.unwrap(), InboundError::Failed(_)));
        expected = next;
    }
}

#[tokio::test]
async fn fatal_ends_name_their_setting() {
    let ((stage, discord), inbox) = (start(json!({})).await, SlowInbox::new());
    for (code, key) in [(4004, "token"), (4014, "intents.messageContent"), (4011, "token")] {
        let receiving = inbox.receive(&discord);
        close(greet(&stage, RARELY).await.0, code).await;
        assert_eq!(setting(receiving.await.unwrap()), key);
        assert_eq!(discord.is_ready(), code != 4004);
    }
    let wrong = configured(&stage.url, json!({ "token": "wrong" })).unwrap();
    assert_eq!(setting(inbox.receive(&wrong).await.unwrap()), "token");
}

#[tokio::test]
async fn no_session_is_started_beyond_the_daily_limit() {
    let (stage, discord) = start(json!({})).await;
    let limit = json!({ "remaining": 0, "reset_after": 7000 });
    stage.answer(reply(200, json!({ "id": "99" })));
    stage.answer(reply(200, json!({ "url": "", "session_start_limit": limit })));
    let error = SlowInbox::new().receive(&discord).await.unwrap();
    assert_eq!(error, InboundError::RateLimited(Duration::from_secs(7)));
}
