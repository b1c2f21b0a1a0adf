//! Session keys and agents' ids.

use cheliped::sessions::{AgentId, SessionKey};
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
        assert_eq!(AgentId::new(agent.as_str()), agent);

        let parsed = text.parse::<SessionKey>().ok();
        assert!(parsed.is_none() || SessionKey::is_qualified(text));
        assert_eq!(format!("\t{text} ").parse().ok(), parsed);
        for key in parsed.into_iter().chain(SessionKey::new(&agent, text)) {
            assert!(key.as_str().chars().count() <= 512);
            assert!(!key.as_str().contains(char::is_control));
            assert_eq!(key.as_str().parse().as_ref(), Ok(&key));
            assert_eq!(from::<SessionKey>(json!(key)), key);
            assert_eq!(SessionKey::new(&AgentId::new(key.agent()), key.rest()).as_ref(), Ok(&key));
            let is_opaque = key.rest().starts_with("matrix:") || key.rest().starts_with("signal:");
            let shouted = key.as_str().to_ascii_uppercase().parse();
            assert!(is_opaque || shouted.as_ref() == Ok(&key));
            assert!(key.group_id().is_none() || key.chat_type().is_some());
            assert!(
                key.group_id().into_iter().chain(key.channel()).all(|it| key.rest().contains(it))
            );
        }
    });
}
