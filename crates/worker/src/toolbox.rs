use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use cheliped_protocol::{ToolCall, ToolResult, text};
use futures::FutureExt;
use serde_json::json;

use crate::{DynTool, ToolContext, ToolError, ToolSpec};

/// Tools by name. The order is fixed, so that requests start with the same bytes and caches hit.
#[derive(Default)]
pub(crate) struct Toolbox {
    tools: BTreeMap<Arc<str>, (ToolSpec, Box<dyn DynTool>)>,
}

impl Toolbox {
    pub(crate) fn add(&mut self, tool: Box<dyn DynTool>) {
        let spec = tool.spec();
        self.tools.insert(spec.name.clone(), (spec, tool));
    }

    pub(crate) fn specs(&self) -> Vec<ToolSpec> {
        self.tools.values().map(|(spec, _)| spec.clone()).collect()
    }

    pub(crate) fn has(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.tools.keys().any(|name| is_wanted(name))
    }

    /// Runs `call`. Whatever goes wrong becomes a result that the model can act on.
    pub(crate) async fn call(
        &self,
        call: &ToolCall,
        context: &ToolContext,
        max_chars: usize,
    ) -> ToolResult {
        let Some((_, tool)) = self.tools.get(call.name.as_str()) else {
            return failed(call, "there is no tool of that name");
        };
        let args = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let outcome = AssertUnwindSafe(tool.call_json(args, context)).catch_unwind().await;
        match outcome.unwrap_or_else(|_| Err(ToolError::new("the tool panicked"))) {
            Ok(output) => ToolResult::new(&call.id, &call.name, cut(output.text, max_chars)),
            Err(error) => failed(call, &cut(error.message, max_chars)),
        }
    }
}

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
