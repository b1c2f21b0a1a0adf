//! The spans inside a run's. They carry names, ids and counts, and never what was said.

use cheliped_types::{FailureKind, ModelRef, ToolCall, Usage, text};
use tracing::field::Empty;
use tracing::{Span, debug_span};

pub(crate) fn model_call(model: &ModelRef) -> Span {
    debug_span!("model_call", %model, outcome = Empty, input_tokens = Empty, output_tokens = Empty)
}

/// Ends the `span` of a model call. `failure` is `None` if the call was cancelled.
pub(crate) fn model_answered(span: Span, failure: Option<Option<FailureKind>>, usage: Usage) {
    let outcome = failure.map_or("cancelled", |kind| kind.map_or("ok", FailureKind::as_str));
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
