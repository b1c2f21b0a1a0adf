//! Keys, routing and policies, as tables.

use cheliped_sessions::*;
use cheliped_types::{ChatType, Principal, Route, SendAction, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn key(rest: &str) -> SessionKey {
    SessionKey::new(&AgentId::default(), rest).unwrap()
}

fn at(time: &str) -> Timestamp {
    Timestamp::from_millis(time.parse::<jiff::Timestamp>().unwrap().as_millisecond())
}

fn entry(started: Timestamp) -> SessionEntry {
    SessionEntry::new("id", started, started, started)
}

#[test]
fn keys_have_one_canonical_form() {
    for (text, canonical) in [
        (" Agent:Main:Work ", "agent:main:Work"),
        ("agent:--My Bot!:x", "agent:my-bot:x"),
        ("agent:main:matrix:channel:!AbC:x", "agent:main:matrix:channel:!AbC:x"),
        ("agent:main:signal:group:Zm9v", "agent:main:signal:group:Zm9v"),
        ("agent:main:slack:channel:C1", "agent:main:slack:channel:c1"),
        ("agent:main:Ünï", "agent:main:Ünï"),
    ] {
        let key: SessionKey = text.parse().unwrap();
        assert_eq!(key.as_str(), canonical);
        assert_eq!(canonical.parse(), Ok(key));
    }
    let long = format!("agent:main:{}", "x".repeat(600));
    for bad in [
        "",
        "main",
        "agent:",
        "agent:main",
        "agent::x",
        "agent:!:x",
        "agent:a: ",
        "agent:a:x\ny",
        &long,
    ] {
        assert!(bad.parse::<SessionKey>().is_err(), "{bad:?}");
    }
    assert_eq!(AgentId::new(&"a".repeat(99)).as_str().len(), 64);
}

#[test]
fn the_global_scope_renames_the_main_session() {
    let config: SessionConfig = from(json!({ "scope": "global" }));
    let main = config.key(&AgentId::new("ops"), "Main").unwrap();
    assert_eq!((main.as_str(), main.wire_name()), ("agent:ops:global", "global"));
}

#[test]
fn only_automation_is_disposable() {
    for rest in ["cron:job:run:1", "subagent:1", "main:heartbeat"] {
        assert!(key(rest).is_disposable(), "{rest}");
    }
    for rest in ["main", "hook:1", "irc:direct:heartbeat", "irc:group:heartbeat", "cronies"] {
        assert!(!key(rest).is_disposable(), "{rest}");
    }
}

#[test]
fn scopes_and_identity_links_shape_the_key() {
    let dm = |id| Origin::new("Telegram", Peer::new(ChatType::Direct, id));
    let group = Origin::new("telegram", Peer::new(ChatType::Group, "-5"));
    let room = Origin::new("slack", Peer::new(ChatType::Channel, "C1"));
    let links = json!({ "Ada": ["telegram:7", "u9"] });
    for (config, origin, rest) in [
        (json!({ "identityLinks": links }), dm("7"), "main"),
        (json!({ "dmScope": "per-peer" }), dm("7"), "direct:7"),
        (json!({ "dmScope": "per-peer" }), dm(" "), "direct:%20"),
        (json!({}), dm("7").is_guest(true), "telegram:direct:7"),
        (json!({ "dmScope": "main" }), dm("7").is_guest(true), "main"),
        (
            json!({ "identityLinks": links }),
            dm("ada").is_guest(true),
            "telegram:direct:default/ada",
        ),
        (json!({ "dmScope": "per-peer", "identityLinks": links }), dm("7"), "direct:ada"),
        (
            json!({ "dmScope": "per-channel-peer", "identityLinks": links }),
            dm("U9"),
            "telegram:direct:ada",
        ),
        (json!({ "dmScope": "per-account-channel-peer" }), dm("7"), "telegram:default:direct:7"),
        (json!({}), group.clone().thread_id("3".to_owned()), "telegram:group:-5:topic:3"),
        (json!({}), room.thread_id("1.2".to_owned()), "slack:channel:c1:thread:1.2"),
        (json!({ "groupScope": "main" }), group, "main"),
    ] {
        let config: SessionConfig = from(config);
        assert_eq!(
            config.key_for(&AgentId::default(), &origin, BindingScopes::default()),
            Ok(key(rest))
        );
    }
}

#[test]
fn the_closest_binding_wins() {
    let origin: Origin = from(json!({
        "channel": "discord", "peer": { "kind": "channel", "id": "thread" },
        "parentPeer": { "kind": "channel", "id": 12 }, "guildId": "g", "teamId": "t", "roles": ["mod"],
    }));
    let binding = |(agent, mut when): (&str, Value)| {
        when["channel"] = "discord".into();
        from::<Binding>(json!({ "agentId": agent, "match": when }))
    };
    let mut bindings = Vec::from(
        [
            (
                "other-account",
                json!({ "accountId": "work", "peer": { "kind": "channel", "id": "thread" } }),
            ),
            ("other-role", json!({ "guildId": "g", "roles": ["admin"] })),
            ("a-person", json!({ "peer": { "kind": "direct", "id": "*" } })),
        ]
        .map(binding),
    );
    assert_eq!(origin.binding(&bindings), None);

    for (agent, when) in [
        ("any-account", json!({ "accountId": "*" })),
        ("account", json!({})),
        ("team", json!({ "teamId": "t" })),
        ("guild", json!({ "guildId": "g" })),
        ("roles", json!({ "guildId": "g", "roles": ["admin", "mod"] })),
        ("any-peer", json!({ "peer": { "kind": "group", "id": "*" } })),
        ("parent", json!({ "peer": { "kind": "channel", "id": "12" } })),
        ("peer", json!({ "peer": { "kind": "channel", "id": "thread" } })),
    ] {
        bindings.extend([(agent, when.clone()), ("later-twin", when)].map(binding));
        assert_eq!(origin.binding(&bindings).unwrap().agent_id.as_str(), agent);
    }
}

#[test]
fn conversations_expire_by_hour_and_by_idleness() {
    let entry = entry(at("2026-03-07T20:00Z")).last_interaction_at(at("2026-03-07T23:00Z"));
    let idle = json!({ "mode": "idle", "idleMinutes": 60 });
    for (config, rest, now, stale) in [
        (json!({}), "main", "2027-01-01T00:00Z", false),
        // New York's clocks go forward that night, so 04:00 is 08:00 UTC.
        (json!({ "reset": {} }), "main", "2026-03-08T07:59Z", false),
        (json!({ "reset": {} }), "main", "2026-03-08T08:00Z", true),
        (json!({ "reset": { "atHour": 2 } }), "main", "2026-03-08T07:00Z", true),
        (json!({ "reset": { "idleMinutes": 30 } }), "main", "2026-03-07T23:31Z", true),
        (json!({ "reset": idle }), "main", "2026-03-08T00:00Z", false),
        (json!({ "reset": idle }), "main", "2026-03-08T00:01Z", true),
        (
            json!({ "reset": idle, "resetByType": { "group": { "idleMinutes": 5 } } }),
            "irc:group:a",
            "2026-03-07T23:06Z",
            true,
        ),
        (
            json!({ "reset": idle, "resetByType": { "thread": { "mode": "none" } } }),
            "irc:group:a:thread:1",
            "2027-01-01T00:00Z",
            false,
        ),
        (
            json!({ "reset": idle, "resetByChannel": { "irc": { "mode": "idle" } } }),
            "irc:group:a",
            "2027-01-01T00:00Z",
            false,
        ),
    ] {
        let mut parsed: SessionConfig = from(config.clone());
        parsed.time_zone = jiff::tz::TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
        assert_eq!(parsed.is_stale(&key(rest), &entry, at(now)), stale, "{config} at {now}");
    }
}

#[test]
fn a_matching_deny_beats_all_but_the_entry() {
    let policy: SendPolicy = from(json!({ "default": "deny", "rules": [
        { "action": "allow", "match": { "channel": "Discord" } },
        { "action": "deny", "match": { "channel": "discord", "chatType": "group" } },
        { "action": "allow", "match": { "keyPrefix": "OPEN" } },
        { "action": "allow", "match": { "rawKeyPrefix": "raw" } },
    ] }));
    for (rest, allowed) in
        [("discord:direct:1", true), ("discord:group:1", false), ("open-1", true), ("raw", false)]
    {
        assert_eq!(policy.allows(&key(rest), None), allowed, "{rest}");
    }
    let entry = entry(Timestamp::default());
    assert!(policy.allows(&key("main"), Some(&entry.clone().route(Route::new("discord")))));
    assert!(policy.allows(&key("discord:group:1"), Some(&entry.send_policy(SendAction::Allow))));
}

#[test]
fn a_route_hint_only_fills_gaps() {
    let mut entry = entry(Timestamp::default());
    for hint in [
        json!({ "channel": "slack", "to": "C1" }),
        json!({ "channel": "irc", "threadId": "foreign" }),
        json!({ "channel": "slack", "to": "C2", "threadId": "other-chat", "accountId": "a" }),
        json!({ "channel": "slack", "threadId": "other-account", "accountId": "b" }),
    ] {
        entry.suggest_route(from(hint));
    }
    assert_eq!(entry.route, from(json!({ "channel": "slack", "to": "C1", "accountId": "a" })));
}

#[test]
fn a_caller_cannot_claim_a_group_that_no_key_names() {
    let mut plain = entry(Timestamp::default());
    plain.suggest_group(&key("main"), Some("admins"), Some("#admins"), None);
    assert_eq!(plain.group, None);

    let mut child = entry(Timestamp::default()).spawned_by(key("irc:group:ops:thread:1"));
    child.suggest_group(&key("subagent:1"), Some("admins"), Some("#admins"), None);
    assert_eq!(child.group, Some(Group::new("ops")));
    child.suggest_group(&key("subagent:1"), Some("OPS"), Some("#ops"), None);
    child.suggest_group(&key("subagent:1"), None, Some("#renamed"), Some("hq"));
    assert_eq!(child.group, from(json!({ "id": "ops", "channel": "#ops", "space": "hq" })));
}

#[test]
fn system_events_drop_repeats_and_keep_the_newest() {
    let event = |text: &str| SystemEvent::new(text, at("2026-01-02T03:04:05Z"));
    let keyed = |text| event(text).context_key("disk".to_owned());
    let mut events = SystemEvents::default();
    for next in
        [keyed("full"), event("a"), event(" a "), event(" "), keyed("full"), event("b"), event("a")]
    {
        events.push(next);
    }
    events.replace(keyed("fine\nagain"));
    let texts: Vec<_> = events.as_slice().iter().map(|event| event.text.as_str()).collect();
    assert_eq!(texts, ["a", "b", "a", "fine\nagain"]);
    assert_eq!(
        events.consume(&Principal::Operator, None)[3],
        "System: [2026-01-02T03:04:05Z] fine\nSystem: again"
    );

    (0..25).for_each(|n| events.push(event(&n.to_string())));
    let [mark, oldest, ..] = events.as_slice() else { panic!("too few events") };
    assert_eq!((events.as_slice().len(), oldest.text.as_str()), (20, "6"));
    assert!(mark.text.contains("dropped"), "{}", mark.text);
}
