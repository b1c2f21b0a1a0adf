//! Tools: the traits, the policy over them, and the way of one call from the model to its result.

mod arguments;
mod commands;
mod context;
mod offer;
mod policy;
mod run;
mod schema;
mod source;
mod tool;
mod upload;

use cheliped_types::{ToolCall, ToolResult, text};
use serde_json::json;

pub use self::arguments::{ToolSpec, parse_args};
pub use self::commands::Commands;
pub(crate) use self::context::may_show_notes;
pub use self::context::{Notifier, ToolContext};
pub(crate) use self::offer::{Action, Program, toolset};
pub(crate) use self::offer::{Offer, Toolbox};
pub use self::policy::Policy;
pub(crate) use self::run::contained;
pub use self::schema::ToolSchema;
pub use self::source::{Exposure, LoginStep, ToolSource, Toolset};
pub use self::tool::{Clearance, DynTool, OutputFile, Tool, ToolError, ToolOutput};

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
