//! `chat.history`.

use cheliped::protocol::{Message, Timestamp, UserMessage};
use cheliped::sessions::{Audience, SessionDraft};
use cheliped::wire::*;
use serde_json::json;

use crate::world::*;

async fn filled(messages: impl Iterator<Item = (Audience, String)>) -> World {
    let world = World::new(json!({})).await;
    let mut draft = SessionDraft::new("agent:main:a".parse().unwrap(), None, Timestamp::default());
    draft.entry_mut();
    messages.for_each(|(audience, text)| {
        draft.append(None, audience, Message::User(UserMessage::new(text)))
    });
    world.parts.store.write_session(draft.into_write()).await.unwrap();
    world
}

#[tokio::test(start_paused = true)]
async fn pages_fit_the_cap_and_yield_each_message_once() {
    let message = |n: usize| match n {
        2500 => (Audience::All, "蟹".repeat(170_000)),
        _ if n % 7 == 3 => (Audience::Run, "hidden".into()),
        _ => (Audience::All, format!("{n} {}", "x".repeat(if n < 200 { 50_000 } else { 9 }))),
    };
    let world = filled((0..5000).map(message)).await;
    let (mut offset, mut seen, mut cut) = (Some(0), Vec::new(), Vec::new());
    while let Some(at) = offset {
        let page = world
            .gateway
            .call(ChatHistoryParams::new("a").limit(1000).offset(at).max_chars(500_000))
            .await
            .unwrap();
        assert!(serde_json::to_vec(&page.messages).unwrap().len() <= (6 << 20) + 1);
        assert_eq!((page.has_more, page.total_messages), (page.next_offset.is_some(), 4286));
        for meta in page.messages.into_iter().rev().filter_map(|message| message.meta) {
            seen.push(meta.seq.unwrap() - 1);
            cut.extend(meta.seq.filter(|_| meta.truncated));
        }
        offset = page.next_offset;
    }
    assert_eq!(seen, (0..5000).rev().filter(|n| n % 7 != 3).collect::<Vec<_>>());
    assert_eq!(cut, [2501]);
}

#[tokio::test(start_paused = true)]
async fn text_is_cut_between_characters_and_flagged() {
    let world = filled([(Audience::All, "🦀".repeat(9000))].into_iter()).await;
    let message = world.history("a").await.messages.remove(0);
    assert_eq!(
        (message.content.text(), message.meta.unwrap().truncated),
        ("🦀".repeat(8000) + "\n[cut]", true)
    );
    for params in [json!({ "limit": 0 }), json!({ "limit": 1001 }), json!({ "maxChars": 0 })] {
        let result =
            world.call::<ChatHistoryParams>(merged(json!({ "sessionKey": "a" }), params)).await;
        assert_has(refused(result, ErrorCode::InvalidRequest), "invalid chat.history params");
    }
}

#[tokio::test(start_paused = true)]
async fn input_shows_as_pending_until_its_turn() {
    let world = World::new(json!({})).await;
    world.send("a", "slow").await;
    pass(1).await;
    world.send("a", "next").await;
    let history = world.history("a").await;
    let pending: Vec<_> =
        history.pending_inputs.items.iter().map(|item| item.message.content.text()).collect();
    assert_eq!((history.messages.len(), pending), (1, vec!["next".to_owned()]));
    assert_eq!(
        world.gateway.call(AgentWaitParams::new("next").timeout_ms(0)).await.unwrap().status,
        RunStatus::Pending
    );

    world.wait("slow").await;
    world.send("a", "last").await;
    assert!(world.history("a").await.session_info.unwrap().has_active_run);
    world.wait("last").await;
    assert!(!world.history("a").await.session_info.unwrap().has_active_run);
    assert_eq!(world.history("a").await.pending_inputs.total, 0);
}
