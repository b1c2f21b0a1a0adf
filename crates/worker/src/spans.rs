//! The spans inside a run's, named as in version 1.41 of OpenTelemetry's GenAI conventions. They hold
//! what was said only if [`trace_content`](WorkerConfig::trace_content) is set.

use cheliped_sessions::SessionKey;
use cheliped_types::{Block, FailureKind, ModelRef, ToolCall, Usage, text};
use serde::Serialize;
use tracing::field::Empty;
use tracing::{Span, debug_span};

use crate::{ModelRequest, PromptMessage, WorkerConfig};

/// How a model call has ended.
#[derive(Clone, Copy)]
pub(crate) enum CallEnd {
    Answered,
    Failed(FailureKind),
    Cancelled,
}

pub(crate) struct ModelSpan {
    span: Span,
    has_content: bool,
}

pub(crate) struct ToolSpan {
    span: Span,
    has_content: bool,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    parts: Vec<Part<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finish_reason: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text { content: &'a str },
    ToolCall { id: &'a str, name: &'a str, arguments: &'a str },
    ToolCallResponse { id: &'a str, response: &'a str },
}

impl ModelSpan {
    pub(crate) fn open(config: &WorkerConfig, model: &ModelRef, session: &SessionKey) -> Self {
        let span = debug_span!(
            "model_call",
            otel.name = format!("chat {}", model.model),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = model.provider,
            gen_ai.request.model = model.model,
            gen_ai.conversation.id = session.as_str(),
            gen_ai.request.max_tokens = Empty,
            gen_ai.request.temperature = Empty,
            gen_ai.request.top_p = Empty,
            "gen_ai.output.type" = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.system_instructions = Empty,
            gen_ai.input.messages = Empty,
            gen_ai.output.messages = Empty,
            "error.type" = Empty,
            outcome = Empty,
        );
        Self { has_content: config.trace_content && !span.is_disabled(), span }
    }

    pub(crate) fn inner(&self) -> Span {
        self.span.clone()
    }

    pub(crate) fn asks(&self, request: &ModelRequest) {
        (self.span.record("gen_ai.request.max_tokens", request.max_tokens().map(integer)))
            .record("gen_ai.request.temperature", request.sampling.temperature)
            .record("gen_ai.request.top_p", request.sampling.top_p)
            .record("gen_ai.output.type", request.output_schema.as_ref().map(|_| "json"));
        if self.has_content {
            let system = [Part::Text { content: &request.system }];
            let messages: Vec<_> = request.messages.iter().map(Message::of).collect();
            (self.span.record("gen_ai.system_instructions", json(&system)))
                .record("gen_ai.input.messages", json(&messages));
        }
    }

    pub(crate) fn end(self, end: CallEnd, usage: Usage, content: &[Block]) {
        match end {
            CallEnd::Answered => _ = self.span.record("outcome", "ok"),
            CallEnd::Cancelled => _ = self.span.record("outcome", "cancelled"),
            CallEnd::Failed(kind) => fail(&self.span, kind.as_str()),
        }
        (self.span.record("gen_ai.usage.input_tokens", integer(usage.total() - usage.output)))
            .record("gen_ai.usage.output_tokens", integer(usage.output));
        if self.has_content {
            let reason = match end {
                CallEnd::Answered if content.iter().any(|it| matches!(it, Block::ToolCall(_))) => {
                    "tool_call"
                }
                CallEnd::Answered => "stop",
                _ => "error",
            };
            let said =
                Message { role: "assistant", parts: parts(content), finish_reason: Some(reason) };
            self.span.record("gen_ai.output.messages", json(&[said]));
        }
    }
}

impl ToolSpan {
    pub(crate) fn open(config: &WorkerConfig, call: &ToolCall) -> Self {
        // A model chooses the name and the id, so both are cut short.
        let name = text::prefix(&call.name, 64);
        let span = debug_span!(
            "tool_call",
            otel.name = format!("execute_tool {name}"),
            otel.status_code = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = name,
            gen_ai.tool.call.id = text::prefix(&call.id, 64),
            gen_ai.tool.call.arguments = config.trace_content.then_some(call.arguments.as_str()),
            gen_ai.tool.call.result = Empty,
            "error.type" = Empty,
            outcome = Empty,
        );
        Self { span, has_content: config.trace_content }
    }

    pub(crate) fn inner(&self) -> Span {
        self.span.clone()
    }

    pub(crate) fn end(self, outcome: &str, result: Option<&str>) {
        let result = result.filter(|_| self.has_content);
        self.span.record("outcome", outcome).record("gen_ai.tool.call.result", result);
    }

    pub(crate) fn fail(self, outcome: &str) {
        fail(&self.span, outcome);
    }
}

impl<'a> Message<'a> {
    fn of(message: &'a PromptMessage) -> Self {
        let (role, parts) = match message {
            PromptMessage::User(input) => ("user", vec![Part::Text { content: &input.text }]),
            PromptMessage::Assistant(response) => ("assistant", parts(&response.content)),
            PromptMessage::ToolResult(result) => (
                "tool",
                vec![Part::ToolCallResponse { id: &result.call_id, response: &result.text }],
            ),
        };
        Self { role, parts, finish_reason: None }
    }
}

fn parts(content: &[Block]) -> Vec<Part<'_>> {
    let parts = content.iter().filter_map(|block| match block {
        Block::Text(content) => Some(Part::Text { content }),
        Block::ToolCall(ToolCall { id, name, arguments, .. }) => {
            Some(Part::ToolCall { id, name, arguments })
        }
        _ => None,
    });
    parts.collect()
}

fn fail(span: &Span, outcome: &str) {
    span.record("outcome", outcome)
        .record("error.type", outcome)
        .record("otel.status_code", "error");
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok()
}

/// OpenTelemetry has no unsigned numbers.
fn integer(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
