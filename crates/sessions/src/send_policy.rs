use cheliped_types::{ChatType, SendAction, is_default, record};

use crate::{SessionEntry, SessionKey};

record! {
    /// Which sessions may be sent to.
    #[derive(Default)]
    pub struct SendPolicy {} optional {
        /// The answer where no rule matches.
        #[serde(rename = "default")]
        otherwise: SendAction,
        /// The rules. Their order does not matter: a matching `deny` beats a matching `allow`.
        rules: Vec<SendRule>,
    }

    /// One rule of a [`SendPolicy`].
    pub struct SendRule {
        /// The answer.
        action: SendAction,
    } optional {
        /// The sessions that it is for.
        #[serde(rename = "match")]
        when: SendMatch,
    }

    /// Conditions on a session. All that are given must hold, in any case.
    #[derive(Default)]
    pub struct SendMatch {} optional {
        /// The session's channel.
        channel: Option<String>,
        /// The session's kind of chat.
        chat_type: Option<ChatType>,
        /// The start of its key, with or without `agent:<id>:`.
        key_prefix: Option<String>,
        /// The start of its whole key.
        raw_key_prefix: Option<String>,
    }
}

impl SendPolicy {
    /// Whether the session may be sent to. Its entry's own setting outranks the policy.
    pub fn allows(&self, key: &SessionKey, entry: Option<&SessionEntry>) -> bool {
        let ruled = |action| {
            let mut rules = self.rules.iter().filter(|rule| rule.action == action);
            rules.any(|rule| rule.when.matches(key, entry)).then_some(action)
        };
        let action = entry.and_then(|entry| entry.send_policy);
        let action =
            action.or_else(|| ruled(SendAction::Deny)).or_else(|| ruled(SendAction::Allow));
        action.unwrap_or(self.otherwise) == SendAction::Allow
    }
}

impl SendMatch {
    fn matches(&self, key: &SessionKey, entry: Option<&SessionEntry>) -> bool {
        let channel = entry.map_or(key.channel(), |entry| entry.channel(key)).unwrap_or_default();
        let chat_type = entry.and_then(|entry| entry.chat_type).or(key.chat_type());
        let starts = |text: &str, prefix: &str| {
            text.to_lowercase().starts_with(&prefix.trim().to_lowercase())
        };
        self.channel.as_ref().is_none_or(|wanted| wanted.trim().eq_ignore_ascii_case(channel))
            && (self.chat_type.is_none() || self.chat_type == chat_type)
            && self.raw_key_prefix.as_ref().is_none_or(|prefix| starts(key.as_str(), prefix))
            && (self.key_prefix.as_ref())
                .is_none_or(|prefix| starts(key.as_str(), prefix) || starts(key.rest(), prefix))
    }
}
