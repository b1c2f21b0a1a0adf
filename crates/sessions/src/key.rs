use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use cheliped_types::text::preview;
use cheliped_types::{ChatType, has_global_ids};
use serde::{Deserialize, Serialize};

use crate::AgentId;

const MAX_KEY_CHARS: usize = 512;

/// Why text is not a session key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The key is not `agent:<id>:<rest>`.
    #[error("malformed session key {0:?}: expected agent:<agent id>:<name>")]
    Malformed(String),
    /// The key is too long, or holds a control character.
    #[error("a session key must be at most {MAX_KEY_CHARS} characters, on one line")]
    Unprintable,
}

/// What a session is for, as its key tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionKind {
    /// A conversation with a person, a room or an application.
    Conversation,
    /// One run of a scheduled job.
    Job,
    /// A sub-agent or a background call.
    Subagent,
    /// The session in which an agent's heartbeats run.
    Heartbeat,
    /// A run that named no session, and whose session vanishes with it.
    OneOff,
}

impl SessionKind {
    /// The key of the session `name` of this kind.
    ///
    /// # Errors
    ///
    /// As [`SessionKey::new`].
    pub fn key(self, agent: &AgentId, name: &str) -> Result<SessionKey, KeyError> {
        match self {
            Self::Heartbeat => SessionKey::new(agent, &format!("{name}:heartbeat")),
            _ => SessionKey::new(agent, &format!("{}{name}", self.prefix())),
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Job => "cron:",
            Self::Subagent => "subagent:",
            Self::OneOff => "one-off:",
            Self::Conversation | Self::Heartbeat => "",
        }
    }
}

/// A session's name in its canonical form, `agent:<id>:<rest>`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionKey(Arc<str>);

impl SessionKey {
    /// The session `rest` of `agent`, trimmed. It keeps its case, unless it names a chat on a
    /// platform whose ids [never differ in case alone](has_global_ids).
    pub fn new(agent: &AgentId, rest: &str) -> Result<Self, KeyError> {
        let rest = rest.trim();
        if rest.is_empty() {
            return Err(KeyError::Malformed(format!("agent:{agent}:")));
        }
        let key = match rest.split_once(':') {
            Some((channel, _)) if has_global_ids(channel) => {
                format!("agent:{agent}:{}", rest.to_lowercase())
            }
            _ => format!("agent:{agent}:{rest}"),
        };
        if key.chars().count() > MAX_KEY_CHARS || key.contains(char::is_control) {
            return Err(KeyError::Unprintable);
        }
        Ok(Self(key.into()))
    }

    /// The key under which this session lies if its [form](crate::KeyForm::Folded) is folded.
    pub fn folded(&self) -> Self {
        let rest = self.rest();
        let with_opaque_id = ["matrix:channel:", "matrix:group:", "signal:group:"]
            .into_iter()
            .find_map(|kind| Some(format!("{kind}{}", strip_prefix_any_case(rest, kind)?)));
        let rest = with_opaque_id.unwrap_or_else(|| rest.to_lowercase());
        Self::new(&AgentId::new(self.agent()), &rest).unwrap_or_else(|_| self.clone())
    }

    /// Whether `text` sets out to be a full key rather than a bare name.
    pub fn is_qualified(text: &str) -> bool {
        strip_prefix_any_case(text.trim(), "agent:").is_some()
    }

    pub(crate) fn fixed(agent: &AgentId, rest: &str) -> Self {
        Self(format!("agent:{agent}:{rest}").into())
    }

    /// The whole key.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The key as clients know it: `global` and `unknown` go without their agent.
    pub fn wire_name(&self) -> &str {
        match self.rest() {
            rest @ ("global" | "unknown") => rest,
            _ => self.as_str(),
        }
    }

    /// The id of the session's agent.
    pub fn agent(&self) -> &str {
        self.0.split(':').nth(1).unwrap_or_default()
    }

    /// What follows the agent's id.
    pub fn rest(&self) -> &str {
        self.0.splitn(3, ':').nth(2).unwrap_or_default()
    }

    /// What the session is for.
    pub fn kind(&self) -> SessionKind {
        let rest = self.rest();
        let by_prefix = [SessionKind::Job, SessionKind::Subagent, SessionKind::OneOff];
        match by_prefix.into_iter().find(|kind| rest.starts_with(kind.prefix())) {
            Some(kind) => kind,
            None if rest.ends_with(":heartbeat") && self.chat_type().is_none() => {
                SessionKind::Heartbeat
            }
            None => SessionKind::Conversation,
        }
    }

    /// Whether a cron job, a heartbeat or a sub-agent made the session, so that it may be pruned.
    pub fn is_disposable(&self) -> bool {
        matches!(self.kind(), SessionKind::Job | SessionKind::Subagent | SessionKind::Heartbeat)
    }

    /// The channel that the key names, if any.
    pub fn channel(&self) -> Option<&str> {
        self.chat_type()?;
        self.rest().split(':').next().filter(|first| *first != "direct")
    }

    /// The kind of chat that the key names, if any.
    pub fn chat_type(&self) -> Option<ChatType> {
        match self.rest().split(':').take(4).collect::<Vec<_>>().as_slice() {
            ["cron" | "subagent" | "hook" | "explicit", ..] => None,
            [_, "group", _, ..] => Some(ChatType::Group),
            [_, "channel", _, ..] => Some(ChatType::Channel),
            ["direct", _, ..] | [_, "direct", _, ..] | [_, _, "direct", _] => {
                Some(ChatType::Direct)
            }
            _ => None,
        }
    }

    /// The group or room that the key names, without its thread.
    pub fn group_id(&self) -> Option<&str> {
        self.chat_type().filter(|kind| *kind != ChatType::Direct)?;
        let id = self.rest().splitn(3, ':').nth(2)?;
        Some(without_thread(id).unwrap_or(id))
    }

    /// Whether the key names a thread or a forum topic.
    pub fn is_thread(&self) -> bool {
        without_thread(self.rest()).is_some()
    }
}

fn without_thread(text: &str) -> Option<&str> {
    text.split_once(":thread:").or_else(|| text.split_once(":topic:")).map(|(parent, _)| parent)
}

fn strip_prefix_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, tail) = text.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(tail)
}

impl FromStr for SessionKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let (agent, rest) = strip_prefix_any_case(text.trim(), "agent:")
            .and_then(|tail| tail.split_once(':'))
            .filter(|(agent, _)| agent.contains(|c: char| c.is_ascii_alphanumeric() || c == '_'))
            .ok_or_else(|| KeyError::Malformed(preview(text, 80)))?;
        Self::new(&AgentId::new(agent), rest)
    }
}

impl TryFrom<String> for SessionKey {
    type Error = KeyError;

    fn try_from(text: String) -> Result<Self, KeyError> {
        text.parse()
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
