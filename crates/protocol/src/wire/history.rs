//! `chat.history`, and messages as clients see them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SessionRow;
use crate::{Provenance, ThinkingLevel, Timestamp, is_default};

params_record! {
    /// Parameters of `chat.history`.
    pub struct ChatHistoryParams {
        /// The session.
        session_key: String,
    } optional {
        /// The agent that owns a short session key.
        agent_id: Option<String>,
        /// The most messages to return, from 1 to 1000. The default is 200.
        limit: Option<usize>,
        /// How far from the newest message to start: the `nextOffset` of the page before.
        offset: u64,
        /// Where to cut each text, from 1 to 500000 characters. The default is 8000.
        max_chars: Option<usize>,
        /// The most bytes of messages, as JSON. The newest message is returned in any case.
        max_bytes: Option<usize>,
        /// A hint. All input that waits is listed.
        input_run_ids: Vec<String>,
    }

    /// Parameters of `sessions.get`.
    pub struct SessionsGetParams {
        /// The session.
        key: String,
    } optional {
        /// The agent that owns a short session key.
        agent_id: Option<String>,
        /// The most messages to return, as for `chat.history`.
        limit: Option<usize>,
    }

    /// Parameters of `sessions.messages.subscribe`, which has the connection sent `session.message`.
    pub struct MessagesSubscribeParams {
        /// The session.
        key: String,
    } optional {
        /// The agent that owns a short session key.
        agent_id: Option<String>,
        /// A hint. Approvals are sent to every connection that has their scope.
        include_approvals: bool,
    }

    /// Parameters of `sessions.messages.unsubscribe`.
    pub struct MessagesUnsubscribeParams {
        /// The session.
        key: String,
    } optional {
        /// The agent that owns a short session key.
        agent_id: Option<String>,
    }
}

/// Parameters of `chat.startup`, by which a window opens. It is answered as `chat.history`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[non_exhaustive]
pub struct ChatStartupParams(pub ChatHistoryParams);

schema_record! {
    /// The result of `chat.history`.
    pub struct ChatHistory {
        /// The key, as it was sent.
        session_key: String,
        /// The page, oldest first.
        messages: Vec<ChatMessage>,
        /// Whether there are older messages.
        has_more: bool = false,
        /// The number of messages since the last reset.
        total_messages: u64,
        /// Input that is stored and waits for its turn.
        pending_inputs: PendingInputs,
        /// The level at which the next turn would run.
        thinking_level: ThinkingLevel,
    } optional {
        /// The conversation's id, if the session exists.
        session_id: Option<String>,
        /// The offset of this page.
        offset: u64,
        /// The offset of the next older page.
        next_offset: Option<u64>,
        /// The session, as `sessions.list` shows it.
        session_info: Option<SessionRow>,
    }

    /// The result of `sessions.get`.
    pub struct SessionMessages {
        /// The newest messages, oldest first.
        messages: Vec<ChatMessage>,
    }

    /// The result of `sessions.messages.subscribe` and `.unsubscribe`.
    pub struct MessagesSubscribed {
        /// Whether the connection follows the session now.
        subscribed: bool,
        /// The session's full key.
        key: String,
    }

    /// A message that has been stored.
    pub struct SessionMessage {
        /// The session.
        session_key: String,
        /// The session's agent.
        agent_id: String,
        /// The id that the message has in `chat.history`.
        message_id: String,
        /// The message's position, from 1.
        message_seq: u64,
        /// The message.
        message: ChatMessage,
    }

    /// Input that waits for its turn.
    pub struct PendingInputs {
        /// The oldest of it, in order.
        items: Vec<PendingInput>,
        /// How much there is.
        total: usize,
    }

    /// One input that waits for its turn.
    pub struct PendingInput {
        /// Unique among the session's pending inputs.
        id: String,
        /// The input's run.
        run_id: String,
        /// When the input was stored.
        accepted_at: Timestamp,
        /// Always `queued`.
        state: String,
        /// The input.
        message: ChatMessage,
    }

    /// A message as clients see it.
    pub struct ChatMessage {
        /// Who speaks.
        role: Role,
        /// What the message says.
        content: Content,
        /// When the message was written.
        timestamp: Timestamp,
    } optional {
        /// The provider of the model that wrote it.
        provider: Option<String>,
        /// The model that wrote the message.
        model: Option<String>,
        /// What the message cost.
        usage: Option<MessageUsage>,
        /// Why the response ended.
        stop_reason: Option<String>,
        /// The call that this is the result of.
        tool_call_id: Option<String>,
        /// For a tool result, the tool's name.
        tool_name: Option<String>,
        /// For a tool result, whether the call failed.
        is_error: bool,
        /// Where the input came from.
        provenance: Option<Provenance>,
        /// For input, `<runId>:user`. By this a window knows the message that it has sent.
        idempotency_key: Option<String>,
        /// The message's place in the transcript.
        #[serde(rename = "__openclaw")]
        meta: Option<MessageMeta>,
    }

    /// Tokens that one response used.
    pub struct MessageUsage {
        /// Prompt tokens, apart from cached ones.
        input: u64,
        /// Generated tokens.
        output: u64,
        /// Prompt tokens served from a cache.
        cache_read: u64,
        /// Prompt tokens written to a cache.
        cache_write: u64,
        /// The sum.
        total_tokens: u64,
    }

    /// A message's place in the transcript.
    #[derive(Default)]
    pub struct MessageMeta {} optional {
        /// The message's lasting id. Pending input has none.
        id: Option<String>,
        /// As the message's own.
        idempotency_key: Option<String>,
        /// The message's position, from 1. Pending input has none.
        seq: Option<u64>,
        /// The run that wrote it.
        run_id: Option<String>,
        /// What a system message marks.
        kind: Option<String>,
        /// Whether the message is longer than what is shown.
        truncated: bool,
        /// The files that came with it.
        media: Vec<MediaInfo>,
    }

    /// A stored file.
    pub struct MediaInfo {
        /// The file's name in the blob store, as a `media://` URL.
        url: String,
        /// The file's media type.
        content_type: String,
        /// The file's length.
        size_bytes: u64,
    } optional {
        /// The name that the sender gave it.
        file_name: Option<String>,
    }
}

/// What a [`ChatMessage`] says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Content {
    /// A user's text.
    Text(String),
    /// Anyone else's.
    Parts(Vec<Part>),
}

/// A piece of [`Content`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Part {
    /// Text.
    #[non_exhaustive]
    Text {
        /// The text.
        text: String,
    },
    /// A model's reasoning.
    #[non_exhaustive]
    Thinking {
        /// The reasoning's readable part.
        thinking: String,
    },
    /// A request to run a tool.
    #[non_exhaustive]
    ToolCall {
        /// Pairs the call with its result.
        id: String,
        /// The tool.
        name: String,
        /// The arguments; a string if they are not valid JSON.
        arguments: Value,
    },
}

words! {
    /// Who speaks in a [`ChatMessage`].
    #[derive(JsonSchema)]
    pub enum Role {
        /// The user.
        User = "user",
        /// The agent.
        Assistant = "assistant",
        /// A tool.
        ToolResult = "toolResult",
        /// The gateway.
        System = "system",
    }
}

impl Part {
    /// A piece of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// A piece of reasoning.
    pub fn thinking(thinking: impl Into<String>) -> Self {
        Self::Thinking { thinking: thinking.into() }
    }

    /// The call `id` of the tool `name`.
    pub fn tool_call(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self::ToolCall { id: id.into(), name: name.into(), arguments }
    }
}

impl Content {
    /// One text part.
    pub fn part(text: impl Into<String>) -> Self {
        Self::Parts(vec![Part::text(text)])
    }

    /// All of the text, joined.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Parts(parts) => parts
                .iter()
                .filter_map(|part| match part {
                    Part::Text { text } => Some(text.as_str()),
                    _ => None,
                })
                .collect(),
        }
    }
}
