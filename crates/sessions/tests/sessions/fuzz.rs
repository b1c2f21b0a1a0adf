//! Properties of session keys and agents' ids.

use std::collections::HashMap;

use cheliped_sessions::{AgentId, Origin, Peer, SessionConfig, SessionKey};
use cheliped_strategies::{AWKWARD, check, sometimes_damaged, soup};
use cheliped_types::ChatType;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

const PARTS: &str = ": : agent: main Ops - _ direct: group: channel: :thread: :topic: :heartbeat \
    cron: subagent: global Matrix:Channel: signal:GROUP: !Room telegram: 42";

fn key() -> impl Strategy<Value = String> {
    let parts = Vec::from_iter(PARTS.split(' '));
    let some_parts = |most| {
        let part = prop_oneof![9 => soup(&parts, 2), 1 => select(AWKWARD).prop_map(String::from)];
        vec(part, 0..=most).prop_map(|parts| parts.concat())
    };
    let start = select(vec!["agent:", "agent:", " AGENT:", ""]);
    let key = (start, some_parts(2), some_parts(7))
        .prop_map(|(start, agent, rest)| format!("{start}{agent}:{rest}"));
    sometimes_damaged(key, &parts)
}

fn guest_origin() -> impl Strategy<Value = Origin> {
    const PIECES: &[&str] = &["a", "A", " ", "%", "%20", "/", "work", ":thread:", ":heartbeat"];
    let kind = select(vec![ChatType::Direct, ChatType::Group]);
    (kind, soup(PIECES, 3), option::of(Just("work")), option::of(soup(PIECES, 2))).prop_map(
        |(kind, peer, account_id, thread_id)| {
            let mut origin = Origin::new("chat", Peer::new(kind, peer)).is_guest(true);
            origin.account_id = account_id.map(String::from);
            origin.thread_id = thread_id;
            origin
        },
    )
}

#[test]
fn canonical_keys_are_stable() {
    check(10_000, key(), |text| {
        let text = text.as_str();
        let agent = AgentId::new(text);
        let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
        assert!((1..=64).contains(&agent.as_str().len()) && agent.as_str().chars().all(is_allowed));
        assert_eq!(AgentId::new(agent.as_str()).as_str(), agent.as_str());

        let parsed = text.parse::<SessionKey>().ok();
        assert!(parsed.is_none() || SessionKey::is_qualified(text));
        assert_eq!(format!("\t{text} ").parse().ok(), parsed);
        for key in parsed.into_iter().chain(SessionKey::new(&agent, text)) {
            assert!(key.as_str().chars().count() <= 512);
            assert!(!key.as_str().contains(char::is_control));
            assert_eq!(key.as_str().parse().as_ref(), Ok(&key));
            assert_eq!(serde_json::from_value::<SessionKey>(json!(key)).unwrap(), key);
            assert_eq!(SessionKey::new(&AgentId::new(key.agent()), key.rest()).as_ref(), Ok(&key));
            assert_eq!(key.folded().folded(), key.folded());
            assert!(key.group_id().is_none() || key.chat_type().is_some());
            assert!(
                key.group_id().into_iter().chain(key.channel()).all(|it| key.rest().contains(it))
            );
        }
    });
}

#[test]
fn no_two_chats_share_a_session() {
    check(25, vec(guest_origin(), 2..500), |origins| {
        let mut seen = HashMap::new();
        for origin in &origins {
            let key =
                SessionConfig::default().key_for(&AgentId::default(), origin, Default::default());
            let key = key.unwrap();
            assert!(!key.is_disposable() && key.chat_type() == Some(origin.peer.kind), "{key}");
            assert_eq!(*seen.entry(key).or_insert(origin), origin);
        }
    });
}
