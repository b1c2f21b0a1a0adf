//! One model call: its stream becomes a message, and its text goes out in batches.

use std::pin::pin;
use std::time::Duration;

use cheliped_types::{
    AssistantMessage, Block, FailureKind, ModelRef, StopReason, TurnEvent, Usage,
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::arguments;
use super::stop::StopFilter;
use crate::{Host, Model, ModelError, ModelEvent, ModelRequest};

/// How long text waits for more, for every [`BATCH_BYTES`] that have gone out. Each event
/// repeats all text so far, so at a fixed pace the traffic would grow with the square of its length.
const BATCH: Duration = Duration::from_millis(150);
const BATCH_BYTES: usize = 16 << 10;
const MAX_RESPONSE_BYTES: usize = 8 << 20;

/// A response as far as it has come.
pub(super) struct Response<'a> {
    /// Who is shown the text, if anybody.
    audience: Option<&'a dyn Host>,
    message: AssistantMessage,
    stop: StopFilter,
    bytes: usize,
    sent_bytes: usize,
    unsent: String,
    send_at: Option<Instant>,
}

impl<'a> Response<'a> {
    pub(super) fn new(name: &ModelRef, stop: &[String], audience: Option<&'a dyn Host>) -> Self {
        audience.inspect(|host| host.emit(TurnEvent::ResponseStarted));
        let message = AssistantMessage::new([], StopReason::Aborted).model(name.clone());
        Self {
            audience,
            message,
            stop: StopFilter::new(stop),
            bytes: 0,
            sent_bytes: 0,
            unsent: String::new(),
            send_at: None,
        }
    }

    /// Makes the call, which may go for `idle` without progress, and reads it to its end.
    pub(super) async fn read(
        &mut self,
        provider: &dyn Model,
        request: &ModelRequest,
        idle: Duration,
    ) -> Result<StopReason, ModelError> {
        let mut events = pin!(stream::once(provider.stream(request)).try_flatten());
        let mut stalled_at = Instant::now() + idle;
        loop {
            let Ok(event) = timeout_at(self.send_at.unwrap_or(stalled_at), events.next()).await
            else {
                if self.send_at.is_none() {
                    return Err(ModelError::new(
                        FailureKind::Timeout,
                        format!("it sent nothing for {idle:?}"),
                    ));
                }
                self.send();
                continue;
            };
            match event.ok_or_else(|| {
                ModelError::new(FailureKind::ServerError, "its response broke off")
            })?? {
                // What follows a stop sequence is read only for the usage that comes last.
                ModelEvent::Finished(_) if self.stop.has_stopped() => return Ok(StopReason::Stop),
                ModelEvent::Finished(reason) => {
                    let held = self.stop.take_held();
                    self.add_text(held);
                    return Ok(reason);
                }
                event => self.add(event)?,
            }
            stalled_at = Instant::now() + idle;
        }
    }

    /// What the provider reported. If it did not, but did answer, an estimate with `prompt_tokens`.
    pub(super) fn usage(&self, prompt_tokens: impl FnOnce() -> u64) -> Usage {
        match self.message.usage {
            reported if reported.total() > 0 || self.bytes == 0 => reported,
            _ => Usage::new(prompt_tokens(), self.bytes.div_ceil(4) as u64),
        }
    }

    pub(super) fn content(&self) -> &[Block] {
        &self.message.content
    }

    fn add_text(&mut self, text: String) {
        if text.is_empty() {
            return;
        }
        let batches = u32::try_from(self.sent_bytes / BATCH_BYTES).unwrap_or(u32::MAX).max(1);
        self.send_at.get_or_insert_with(|| Instant::now() + BATCH * batches);
        self.unsent.push_str(&text);
        match self.message.content.last_mut() {
            Some(Block::Text(last)) => last.push_str(&text),
            _ => self.message.content.push(Block::Text(text)),
        }
    }

    fn add(&mut self, event: ModelEvent) -> Result<(), ModelError> {
        match event {
            ModelEvent::Text(text) => {
                self.bytes += text.len();
                let passed = self.stop.pass(text);
                self.add_text(passed);
            }
            ModelEvent::Thinking(thinking) => {
                self.bytes += size_of::<Block>()
                    + thinking.text.len()
                    + thinking.signature.as_ref().map_or(0, String::len);
                if !self.stop.has_stopped() {
                    self.message.content.push(Block::Thinking(thinking));
                }
            }
            ModelEvent::TextReset => {
                self.message.content.retain(|block| !matches!(block, Block::Text(_)));
                (self.unsent, self.send_at) = Default::default();
                self.stop.reset();
                self.audience.inspect(|host| host.emit(TurnEvent::ResponseStarted));
            }
            ModelEvent::ToolCall(mut call) => {
                call.arguments = arguments::mend(&call.arguments).unwrap_or(call.arguments);
                self.bytes +=
                    size_of::<Block>() + call.id.len() + call.name.len() + call.arguments.len();
                if !self.stop.has_stopped() {
                    self.message.content.push(Block::ToolCall(call));
                }
            }
            ModelEvent::Usage(usage) => self.message.usage = usage,
            _ => {}
        }
        if self.bytes > MAX_RESPONSE_BYTES {
            return Err(ModelError::new(FailureKind::Limit, "its response grew past 8 MiB"));
        }
        // A stream that is always ready never lets the timer fire.
        if self.send_at.is_some_and(|due| due <= Instant::now()) {
            self.send();
        }
        Ok(())
    }

    fn send(&mut self) {
        let text = std::mem::take(&mut self.unsent);
        self.sent_bytes += text.len();
        if let Some((host, _)) = self.audience.zip(self.send_at.take()) {
            host.emit(TurnEvent::Text(text));
        }
    }

    pub(super) fn partial(mut self) -> Option<AssistantMessage> {
        self.send();
        self.message.content.retain(|block| matches!(block, Block::Text(_)));
        Some(self.message).filter(|message| !message.content.is_empty())
    }

    pub(super) fn finish(
        mut self,
        reason: StopReason,
        may_be_silent: bool,
    ) -> Result<AssistantMessage, ModelError> {
        self.send();
        let mut message = self.message;
        let is_cut = reason == StopReason::Length;
        // Only a reply's model can be told to try again.
        if reason == StopReason::Refusal || (is_cut && self.audience.is_none()) {
            // A call that was cut short may read as a whole one with other arguments.
            message.content.retain(|block| !matches!(block, Block::ToolCall(_)));
        }
        // Servers disagree on the finish reason of a tool call, so the content decides.
        message.stop_reason = match reason {
            _ if message.tool_calls().next().is_some() && is_cut => StopReason::Length,
            _ if message.tool_calls().next().is_some() => StopReason::ToolUse,
            StopReason::Refusal if message.text().trim().is_empty() => {
                return Err(ModelError::new(FailureKind::Refusal, "it declined to answer"));
            }
            StopReason::Stop if may_be_silent && message.text().trim().is_empty() => {
                message.content = vec![Block::Text("NO_REPLY".into())];
                StopReason::Stop
            }
            _ if message.text().trim().is_empty() => {
                let why = match is_cut {
                    true => "it reached its output limit before it had said anything",
                    false => "it gave neither text nor a whole tool call",
                };
                return Err(ModelError::new(FailureKind::EmptyResponse, why));
            }
            StopReason::ToolUse => StopReason::Stop,
            other => other,
        };
        Ok(message)
    }
}
