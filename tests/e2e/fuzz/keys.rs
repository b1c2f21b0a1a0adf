//! Session keys and agents' ids.

use cheliped::protocol::ChatType;
use cheliped::sessions::{AgentId, Origin, Peer, SessionConfig, SessionKey};
use fastrand::Rng;
use serde_json::json;

use super::{AWKWARD, fuzz, mutate, pick, soup};
use crate::world::from;

const PARTS: &str = ": : agent: main Ops - _ direct: group: channel: :thread: :topic: :heartbeat \
    cron: subagent: global Matrix:Channel: signal:GROUP: !Room telegram: 42";

fn key(random: &mut Rng) -> String {
    let parts: Vec<_> = PARTS.split(' ').chain([pick(random, AWKWARD)]).collect();
    let start = pick(random, &["agent:", "agent:", " AGENT:", ""]);
    let key = format!("{start}{}:{}", soup(random, &parts, 2), soup(random, &parts, 7));
    if random.bool() { mutate(random, &key, &parts) } else { key }
}

#[test]
fn canonical_keys_are_stable() {
    fuzz(10_000, key, |text| {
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
            assert_eq!(from::<SessionKey>(json!(key)), key);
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
    const PIECES: &[&str] = &["a", "A", " ", "%", "%20", "/", "work", ":thread:", ":heartbeat"];
    let origin = |random: &mut Rng| {
        let kind = if random.bool() { ChatType::Direct } else { ChatType::Group };
        Origin::new("chat", Peer::new(kind, soup(random, PIECES, 3)))
            .account_id(random.bool().then(|| "work".to_owned()))
            .thread_id(random.bool().then(|| soup(random, PIECES, 2)))
            .is_guest(true)
    };
    let origins = |random: &mut Rng| Vec::from_iter((0..300).map(|_| origin(random)));
    fuzz(20, origins, |origins| {
        let mut seen = std::collections::HashMap::new();
        for origin in origins {
            let key =
                SessionConfig::default().key_for(&AgentId::default(), origin, Default::default());
            let key = key.unwrap();
            assert!(!key.is_disposable() && key.chat_type() == Some(origin.peer.kind), "{key}");
            assert_eq!(*seen.entry(key).or_insert(origin), origin);
        }
    });
}
