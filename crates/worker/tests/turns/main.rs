//! The agent loop over a host in memory.
#![cfg(test)]

mod recordings;
mod settings;
#[cfg(unix)]
mod skills;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_plugin::{NamedSource, Part};
use cheliped_testkit::{Reply, ScriptedModel};
use cheliped_types::{
    ApprovalRequest, FailureKind, Message, ModelRef, Task, ToolCall, ToolEffect, ToolResult,
    TurnSpec, TurnStatus, UserMessage,
};
use cheliped_worker::*;
use serde_json::json;
use tokio::time::Instant;

fn spec() -> TurnSpec {
    TurnSpec::new().model(ModelRef::new("test", "scripted"))
}

fn host(spec: TurnSpec) -> MemoryHost {
    MemoryHost::new("agent:main:main".parse().unwrap(), spec)
}

/// A worker whose model calls `tool` once, and then repeats the result.
fn worker_calling(tool: &'static str) -> Worker {
    let model = ScriptedModel::new(move |request| match request.messages.last() {
        Some(PromptMessage::ToolResult(result)) => Reply::text(&result.text),
        _ => Reply::default().call(tool, "{}"),
    });
    let mut worker = Worker::default();
    worker.add_model("test", model);
    worker
}

fn results(host: &MemoryHost) -> Vec<ToolResult> {
    let result = |message| match message {
        Message::ToolResult(result) => Some(result),
        _ => None,
    };
    host.messages().into_iter().filter_map(result).collect()
}

/// The tool `start`, which returns a file and an effect. It is also a source of that one tool.
struct Start(Clearance);

#[async_trait]
impl DynTool for Start {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("start", "Starts work.", json!({}))
    }

    async fn review_json(&self, _: &str, _: &ToolContext) -> Result<Clearance, ToolError> {
        Ok(self.0.clone())
    }

    async fn call_json(&self, _: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let mut output = ToolOutput::from("started").with_effect(ToolEffect::StartedWork);
        output.files.push(OutputFile::new("plan.txt", "text/plain", "the plan"));
        Ok(output)
    }
}

#[async_trait]
impl ToolSource for Start {
    async fn toolset(&self, _: &ToolContext) -> Arc<Toolset> {
        let mut set = Toolset::default();
        set.tools.push(self.spec());
        set.exposure = Exposure::Commands;
        Arc::new(set)
    }

    async fn call(&self, _: &str, args: &str, cx: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.call_json(args, cx).await
    }
}

/// A shell that always runs `jobs start`.
struct Exec;

#[async_trait]
impl DynTool for Exec {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("exec", "Runs a command.", json!({}))
    }

    async fn call_json(&self, _: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        Ok(context.commands.run("jobs", &["start"], "", context).await?.into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_turn_sees_the_earlier_ones_and_the_notices_since() {
    let model = ScriptedModel::new(|_| Reply::text("noted"));
    let mut worker = Worker::default();
    worker.add_model("test", model.clone());
    let host = host(spec());
    host.send(&worker, "one").await.unwrap();
    host.notifier().notify("the build is done");
    host.steer(UserMessage::new("three"));
    host.send(&worker, "two").await.unwrap();

    let seen = Vec::from_iter(model.requests()[1].messages.iter().map(PromptMessage::text));
    assert_eq!(seen, ["one", "noted", "System: the build is done\n\ntwo", "three"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_needs_approval_runs_only_if_it_is_granted() {
    let mut worker = worker_calling("start");
    worker.add_tool(Start(Clearance::Ask(ApprovalRequest::new("start", "It costs money."))));

    let refusing = host(spec());
    refusing.send(&worker, "go").await.unwrap();
    assert!(results(&refusing)[0].is_error);

    let granting = host(spec()).on_approval(|_| Approval::Granted);
    granting.send(&worker, "go").await.unwrap();
    assert_eq!(results(&granting)[0].text, "started");
}

#[tokio::test(start_paused = true)]
async fn effects_are_stored_and_files_sent_once_with_or_without_a_model() {
    let mut worker = worker_calling("start");
    worker.add_tool(Start(Clearance::Run));
    for task in [Task::Reply, Task::Call(ToolCall::new("call", "start", "{}"))] {
        let host = host(spec().task(task));
        let outcome = host.send(&worker, "go").await.unwrap();
        let result = &results(&host)[0];
        assert_eq!(result.effects, [ToolEffect::StartedWork]);
        assert_eq!(outcome.reply[0].text, "started");
        assert_eq!(outcome.reply[0].media.len(), 1);
        assert_eq!(host.blob(&result.files[0].blob).await.unwrap().unwrap(), "the plan");
    }
}

#[tokio::test(start_paused = true)]
async fn the_effects_of_a_command_are_stored_with_the_result_of_its_shell() {
    let mut worker = worker_calling("exec");
    worker.add_tool(Exec);
    let jobs = NamedSource::new("jobs", Arc::new(Start(Clearance::Run)));
    worker.add_part("jobs", Part::ToolSource(jobs));
    let host = host(spec());
    host.send(&worker, "go").await.unwrap();
    assert_eq!(results(&host)[0].effects, [ToolEffect::StartedWork]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_model_is_retried_after_doubling_pauses_and_then_the_fallback_answers() {
    let failing = ScriptedModel::new(|_| Reply::failure(FailureKind::Overloaded));
    let mut worker = Worker::default();
    worker.add_model("test", failing.clone());
    worker.add_model("spare", ScriptedModel::new(|_| Reply::text("here")));
    let host = host(spec().fallbacks(vec![ModelRef::new("spare", "scripted")]));

    let started = Instant::now();
    let outcome = host.send(&worker, "anyone?").await.unwrap();
    assert_eq!(outcome.status, TurnStatus::Completed);
    assert_eq!(failing.requests().len(), 3);
    let full_pauses = Duration::from_millis(500 + 1000);
    assert!((full_pauses * 3 / 4..=full_pauses).contains(&started.elapsed()));
}

#[test]
fn the_parent_context_keeps_its_stored_name() {
    let turn = host(spec()).begin(UserMessage::new("go"));
    let turn = turn.parent_context([Message::User(UserMessage::new("earlier"))]);
    let stored = serde_json::to_value(&turn).unwrap();
    assert!(stored["backdrop"].is_array());
    assert_eq!(serde_json::from_value::<Turn>(stored).unwrap(), turn);
}
