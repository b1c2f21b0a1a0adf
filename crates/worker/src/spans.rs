//! The spans inside a run's. They carry names, ids and counts, and never what was said.

use cheliped_types::{FailureKind, ModelRef, ToolCall, Usage, text};
use tracing::field::Empty;
use tracing::{Span, debug_span};

pub(crate) fn model_call(model: &ModelRef) -> Span {
    debug_span!("model_call", %model, outcome = Empty, input_tokens = Empty, output_tokens = Empty)
}

/// How a model call has ended.
#[derive(Clone, Copy)]
pub(crate) enum CallEnd {
    Answered,
    Failed(FailureKind),
    Cancelled,
}

/// Ends the `span` of a model call.
pub(crate) fn model_answered(span: Span, end: CallEnd, usage: Usage) {
    let outcome = match end {
        CallEnd::Answered => "ok",
        CallEnd::Failed(kind) => kind.as_str(),
        CallEnd::Cancelled => "cancelled",
    };
    span.record("outcome", outcome)
        .record("input_tokens", usage.total() - usage.output)
        .record("output_tokens", usage.output);
}

/// A model chooses the name and the id, so both are cut short.
pub(crate) fn tool_call(call: &ToolCall) -> Span {
    debug_span!(
        "tool_call",
        tool = text::prefix(&call.name, 64),
        call = text::prefix(&call.id, 64),
        outcome = Empty,
    )
}
