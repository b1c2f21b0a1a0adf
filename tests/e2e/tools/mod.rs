//! Tools, plugins and background tasks, with a model that makes the calls that a message lists.

mod approvals;
mod configured;
mod files;
mod plugins;
mod policy;
mod sources;
mod tasks;

use std::sync::Arc;

use cheliped::protocol::ApprovalRequest;
use cheliped::worker::{Clearance, DynTool, ModelRequest, PromptMessage, ToolSpec};
use cheliped::{ToolContext, ToolError, ToolOutput};
use cheliped_testkit::Reply;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::world::*;

/// A message that has the model make `calls`, each `[name, arguments]`, one after another.
pub(crate) fn calls(calls: Value) -> String {
    format!("do {calls}")
}

/// Makes the calls of a [`calls`] message, and then answers with their results, a line each.
pub(crate) fn follow(request: &ModelRequest) -> Reply {
    let is_input = |message: &PromptMessage| matches!(message, PromptMessage::User(input) if !input.text.contains("returned these images"));
    let (input, since) = request
        .messages
        .split_at(request.messages.iter().rposition(is_input).unwrap())
        .1
        .split_first()
        .unwrap();
    let said = input.text();
    let Some(listed) = said.split("\n\n").find_map(|paragraph| paragraph.strip_prefix("do "))
    else {
        return obey(request);
    };
    let results: Vec<_> = since
        .iter()
        .filter(|message| matches!(message, PromptMessage::ToolResult(_)))
        .map(PromptMessage::text)
        .collect();
    match serde_json::from_str::<Vec<(String, Value)>>(listed).unwrap().get(results.len()) {
        Some((name, args)) => Reply::default().call(name, args.to_string()),
        None => Reply::text(results.join("\n")),
    }
}

pub(crate) fn offered(world: &World) -> Vec<String> {
    world.last_request().tools.iter().map(|tool| tool.name.to_string()).collect()
}

/// A tool that keeps its calls' arguments. One with `"risky"` in them needs approval.
#[derive(Clone)]
pub(crate) struct Probe {
    name: &'static str,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Probe {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { name, calls: Arc::default() }
    }

    pub(crate) fn calls(&self) -> Vec<String> {
        self.calls.lock().clone()
    }
}

#[cheliped::async_trait]
impl DynTool for Probe {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.name, "Probes.", json!({ "type": "object" }))
    }

    async fn review_json(&self, args: &str, _: &ToolContext) -> Result<Clearance, ToolError> {
        Ok(if args.contains("risky") {
            Clearance::Ask(ApprovalRequest::new(args, "It is risky."))
        } else {
            Clearance::Run
        })
    }

    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.calls.lock().push(args.into());
        if let Ok(line) = serde_json::from_str::<Vec<String>>(args) {
            let words: Vec<_> = line.iter().map(String::as_str).collect();
            return Ok(context
                .commands
                .run(words[0], &words[2..], words[1], context)
                .await?
                .into());
        }
        if args.contains("notify") {
            context.notifier.notify("The job has exited.");
        }
        Ok(format!("{} ran", self.name).into())
    }
}
