use cheliped::delivery::{Admittance, Gate, Known};

use super::*;

/// `who` is a sender with marks: `@` mentions the bot, `>` others, `/` is a command, `!` a bot and
/// `+` has the role `staff`. `place` is a path of rooms, or empty for a direct chat.
fn check(channel: &str, settings: &Value, who: &str, place: &str, expected: &str) {
    let mut message = RecordingChannel::new(channel)
        .message(who.trim_end_matches(['@', '>', '/', '!', '+']), "hi");
    if !place.is_empty() {
        let mention = [('@', Mention::Us), ('>', Mention::Others)]
            .into_iter()
            .find(|(mark, _)| who.contains(*mark));
        message = in_room(message, "room", mention.map_or(Mention::Nobody, |(_, mention)| mention));
        message.rooms = place.split('/').map(Into::into).collect();
        message.chat_type = if channel == "telegram" { ChatType::Group } else { ChatType::Channel };
    }
    (message.sender.is_bot, message.sender.roles) =
        (who.contains('!'), Vec::from_iter(who.contains('+').then(|| "staff".into())));
    let mut known = Known::default();
    known.is_command = who.contains('/');
    let (config, groups) = (from(settings.clone()), from(json!({ "team": ["tg:7"] })));
    let found = match Gate::new(channel, &config, &groups).judge(&message, known) {
        Admittance::Ignore(_) => "Ignore".into(),
        other => format!("{other:?}"),
    };
    assert_eq!(found, expected, "{settings} {who} in {place:?}");
}

#[test]
fn direct_chats_follow_the_dm_policy() {
    for (settings, who, expected) in [
        (json!({}), "1", "Pair"),
        (json!({ "allowFrom": [1] }), "1", "Answer"),
        (json!({ "allowFrom": ["TG:1"] }), "1!", "Ignore"),
        (json!({ "dmPolicy": "allowlist", "allowFrom": ["telegram:1", "slack:2"] }), "2", "Ignore"),
        (json!({ "dmPolicy": "allowlist", "allowFrom": ["accessGroup:team"] }), "7", "Answer"),
        (json!({ "dmPolicy": "allowlist", "allowFrom": ["accessGroup:none"] }), "7", "Ignore"),
        (json!({ "dmPolicy": "open", "allowFrom": ["*"] }), "9", "Answer"),
        (json!({ "dmPolicy": "disabled", "allowFrom": ["*"] }), "9", "Ignore"),
    ] {
        check("telegram", &settings, who, "", expected);
    }
}

#[test]
fn telegram_groups_go_by_room_then_sender_then_mention() {
    let settings = json!({ "allowFrom": [1], "groups": {
        "a": {}, "off": { "enabled": false },
        "b": { "requireMention": false, "allowFrom": [2], "topics": { "5": { "requireMention": true } } },
    } });
    for (who, place, expected) in [
        ("1@", "a", "Answer"),
        ("1", "a", "Overhear"),
        ("1/", "a", "Answer"),
        ("1/>", "a", "Overhear"),
        ("2@", "a", "Ignore"),
        ("1@", "other", "Ignore"),
        ("1@", "off", "Ignore"),
        ("2", "b/4", "Answer"),
        ("2", "b/5", "Overhear"),
        ("1@", "b", "Ignore"),
    ] {
        check("telegram", &settings, who, place, expected);
    }
    check("telegram", &json!({ "groups": { "*": {} } }), "1@", "a", "Ignore");
    check("telegram", &json!({ "groupPolicy": "open" }), "1@", "a", "Answer");
    check("telegram", &json!({ "groupPolicy": "open" }), "1/", "a", "Overhear");
    check(
        "telegram",
        &json!({ "groupPolicy": "disabled", "allowFrom": [1], "groups": { "a": {} } }),
        "1@",
        "a",
        "Ignore",
    );
}

#[test]
fn discord_servers_go_by_channels_users_and_roles() {
    let settings = json!({ "allowBots": "mentions", "guilds": {
        "g": { "users": ["1"], "roles": ["staff"], "channels": { "c": { "requireMention": false, "ignoreOtherMentions": true } } },
        "open": {},
    } });
    for (who, place, expected) in [
        ("1", "g/c", "Answer"),
        ("2+", "g/c", "Answer"),
        ("2", "g/c", "Ignore"),
        ("1@", "g/d", "Ignore"),
        ("1>", "g/c", "Overhear"),
        ("3@", "open/x", "Answer"),
        ("3!", "open/x", "Ignore"),
        ("3!@", "open/x", "Answer"),
        ("1@", "else/c", "Ignore"),
    ] {
        check("discord", &settings, who, place, expected);
    }
}
