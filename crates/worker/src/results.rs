//! The results that the loop itself gives to tool calls.

use cheliped_types::{ToolCall, ToolResult, text};
use serde_json::json;

pub(crate) fn failed(call: &ToolCall, why: &str) -> ToolResult {
    let text = json!({ "status": "error", "tool": call.name, "error": why });
    ToolResult::new(&call.id, &call.name, text.to_string()).is_error(true)
}

/// The result of a call that was stored and may have started, but has no stored result.
pub(crate) fn outcome_unknown(call: &ToolCall) -> ToolResult {
    failed(
        call,
        "outcome unknown: the run was interrupted. Check what happened before you repeat this call.",
    )
}

pub(crate) fn cut(text: String, max_chars: usize) -> String {
    let kept = text::prefix(&text, max_chars);
    match text.len() - kept.len() {
        0 => text,
        omitted => format!("{kept}\n[cut here: {omitted} more bytes are not shown]"),
    }
}
