use std::time::Duration;

use async_trait::async_trait;
use cheliped_sessions::{SessionKey, TranscriptEntry};
use cheliped_store::BoxError;
use cheliped_types::{Message, ReplyPayload, Route, ToolCall, ToolResult, TurnOutcome};
use serde::{Deserialize, Serialize};

use crate::ToolContext;

/// Code that runs around turns, tool calls, transcript writes and sends. Each default does nothing.
///
/// A hook that fails, panics or [takes too long](Self::timeout) is named in the log, and its
/// changes are discarded. If it is [`before_tool`](Self::before_tool), the call is refused. Work that is
/// resumed after a crash or an approval passes its `before_` hooks again.
#[async_trait]
#[allow(unused_variables, reason = "the names document the arguments")]
pub trait Hooks: Send + Sync + 'static {
    /// How long one call of a hook may take. The default is 15 seconds.
    fn timeout(&self) -> Duration {
        Duration::from_secs(15)
    }

    /// May add to what the model reads in this turn.
    async fn before_turn(
        &self,
        context: &ToolContext,
        start: &mut TurnStart,
    ) -> Result<(), BoxError> {
        Ok(())
    }

    /// Hears how the turn went: answered, failed or stopped.
    async fn after_turn(
        &self,
        context: &ToolContext,
        outcome: &TurnOutcome,
    ) -> Result<(), BoxError> {
        Ok(())
    }

    /// Guards a call of `tool`, and may change the JSON text of its arguments.
    async fn before_tool(
        &self,
        context: &ToolContext,
        tool: &str,
        arguments: &mut String,
    ) -> Result<Verdict, BoxError> {
        Ok(Verdict::Allow)
    }

    /// May change what a call returned.
    async fn after_tool(
        &self,
        context: &ToolContext,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), BoxError> {
        Ok(())
    }

    /// May change an input, a response or a tool's result before it is stored, as to redact it. A
    /// change to its kind or to the ids of its tool calls is discarded.
    async fn before_write(
        &self,
        session: &SessionKey,
        message: &mut Message,
    ) -> Result<(), BoxError> {
        Ok(())
    }

    /// Hears of an entry that has been stored. Entries of different commits may come out of order.
    async fn after_write(
        &self,
        session: &SessionKey,
        entry: &TranscriptEntry,
    ) -> Result<(), BoxError> {
        Ok(())
    }

    /// May change a message before it goes to a chat. To cancel it, leave it empty.
    async fn before_send(&self, route: &Route, payload: &mut ReplyPayload) -> Result<(), BoxError> {
        Ok(())
    }

    /// Hears that a message has reached its chat, or with `problem` why it is given up on.
    async fn after_send(
        &self,
        route: &Route,
        payload: &ReplyPayload,
        problem: Option<&str>,
    ) -> Result<(), BoxError> {
        Ok(())
    }
}

/// A turn that is about to ask its model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnStart {
    /// The text of the turn's input. Changing it has no effect.
    pub prompt: String,
    /// The conversation, with that input. Changing it has no effect.
    pub messages: Vec<Message>,
    /// Paragraphs that the model reads before the input, in this turn alone.
    pub context: Vec<String>,
    /// Replaces the standing rules in the system prompt. The role, the rules on files, the skills
    /// and the workspace's files stay.
    pub instructions: Option<String>,
}

/// A hook's decision on a tool call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Verdict {
    /// The hook has no objection.
    Allow,
    /// The call is refused, and the model is told this reason.
    Deny(String),
    /// A person has to allow the call, and is told this reason.
    Ask(String),
}
