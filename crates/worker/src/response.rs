//! One model call: its stream becomes a message, and its text goes out in batches.

use std::pin::pin;
use std::time::Duration;

use cheliped_protocol::{AssistantMessage, Block, FailureKind, ModelRef, StopReason, TurnEvent};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{Host, Model, ModelError, ModelEvent, ModelRequest};

/// How long text waits for more. Each event repeats all text so far, so this bounds the traffic.
const BATCH: Duration = Duration::from_millis(150);
const MAX_RESPONSE_BYTES: usize = 8 << 20;

pub(crate) enum Ended {
    Complete(AssistantMessage),
    /// With the text so far, if there was any.
    Cancelled(Option<AssistantMessage>),
}

pub(crate) async fn read(
    provider: &dyn Model,
    name: &ModelRef,
    request: &ModelRequest,
    host: &dyn Host,
    cancellation: &CancellationToken,
    idle: Duration,
) -> Result<Ended, ModelError> {
    host.emit(TurnEvent::ResponseStarted);
    let mut events = pin!(stream::once(provider.stream(request)).try_flatten());
    let message = AssistantMessage::new([], StopReason::Aborted).model(name.clone());
    let mut response = Response { host, message, bytes: 0, unsent: String::new(), send_at: None };
    let mut stalled_at = Instant::now() + idle;
    loop {
        let wake_at = response.send_at.unwrap_or(stalled_at);
        let event = tokio::select! {
            biased;
            () = cancellation.cancelled() => return Ok(Ended::Cancelled(response.partial())),
            event = events.next() => event,
            () = sleep_until(wake_at) => {
                if response.send_at.is_none() {
                    return Err(ModelError::new(FailureKind::Timeout, format!("it sent nothing for {idle:?}")));
                }
                response.send();
                continue;
            }
        };
        let broke_off = || ModelError::new(FailureKind::ServerError, "its response broke off");
        match event.ok_or_else(broke_off)?? {
            ModelEvent::Finished(reason) => return response.finish(reason).map(Ended::Complete),
            event => response.add(event)?,
        }
        stalled_at = Instant::now() + idle;
    }
}

struct Response<'a> {
    host: &'a dyn Host,
    message: AssistantMessage,
    bytes: usize,
    unsent: String,
    send_at: Option<Instant>,
}

impl Response<'_> {
    fn add(&mut self, event: ModelEvent) -> Result<(), ModelError> {
        let content = &mut self.message.content;
        match event {
            ModelEvent::Text(text) if !text.is_empty() => {
                self.bytes += text.len();
                self.unsent.push_str(&text);
                self.send_at.get_or_insert_with(|| Instant::now() + BATCH);
                match content.last_mut() {
                    Some(Block::Text(last)) => last.push_str(&text),
                    _ => content.push(Block::Text(text)),
                }
            }
            ModelEvent::Thinking(thinking) => {
                self.bytes += size_of::<Block>()
                    + thinking.text.len()
                    + thinking.signature.as_ref().map_or(0, String::len);
                content.push(Block::Thinking(thinking));
            }
            ModelEvent::ToolCall(call) => {
                self.bytes +=
                    size_of::<Block>() + call.id.len() + call.name.len() + call.arguments.len();
                content.push(Block::ToolCall(call));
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
        if self.send_at.take().is_some() {
            self.host.emit(TurnEvent::Text(std::mem::take(&mut self.unsent)));
        }
    }

    fn partial(mut self) -> Option<AssistantMessage> {
        self.send();
        self.message.content.retain(|block| matches!(block, Block::Text(_)));
        Some(self.message).filter(|message| !message.content.is_empty())
    }

    fn finish(mut self, reason: StopReason) -> Result<AssistantMessage, ModelError> {
        self.send();
        let mut message = self.message;
        if matches!(reason, StopReason::Length | StopReason::Refusal) {
            // A call that was cut short may read as a whole one with other arguments.
            message.content.retain(|block| !matches!(block, Block::ToolCall(_)));
        }
        // Servers disagree on the finish reason of a tool call, so the content decides.
        message.stop_reason = match reason {
            _ if message.tool_calls().next().is_some() => StopReason::ToolUse,
            StopReason::Refusal if message.text().trim().is_empty() => {
                return Err(ModelError::new(FailureKind::Refusal, "it declined to answer"));
            }
            _ if message.text().trim().is_empty() => {
                return Err(ModelError::new(
                    FailureKind::EmptyResponse,
                    "it gave neither text nor a whole tool call",
                ));
            }
            StopReason::ToolUse => StopReason::Stop,
            other => other,
        };
        Ok(message)
    }
}
