//! Tools that start, list and stop sub-agents.

use cheliped_admission::RunRequest;
use cheliped_types::{ThinkingLevel, ToolEffect, ToolPolicy};
use cheliped_worker::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{GatewayTool, Tools, TurnKind, sessions};
use crate::input::{self, given};
use crate::settings::Settings;
use crate::tasks::{CallingRun, Spawn, child_request, inter_session};

const BRIEF: &str = "You are a sub-agent. Do the task that you were given. Your last answer goes to the agent that started you, not to a person.";
/// A sub-agent speaks to its parent alone.
const OUTWARD_TOOLS: [&str; 3] = ["message", "AskUserQuestion", "cron"];

/// Puts a sub-agent's limits on `request`.
pub(super) fn confine(tools: &Tools, request: &mut RunRequest) {
    let config = &tools.settings.config.agents.defaults.subagents;
    let is_deepest = request.lineage().count() > config.depth();
    let denied = OUTWARD_TOOLS.into_iter().chain(is_deepest.then_some(SpawnAgent::NAME));
    let own = ToolPolicy::new().deny(denied.map(str::to_owned).collect::<Vec<_>>());
    request.spec.tools.extend([own, tools.settings.config.tools.subagents.tools.clone()]);
    request.spec.extra_system_prompt = Some(BRIEF.into());
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SpawnAgent {
    task: String,
    label: Option<String>,
    agent_id: Option<String>,
    model: Option<String>,
    thinking: Option<String>,
    run_timeout_seconds: Option<u64>,
    /// `fork` gives it this conversation.
    context: Option<Context>,
    cleanup: Option<Cleanup>,
    // Taken from a model that knows them, and not worth their room in every request.
    #[schemars(skip)]
    task_name: Option<String>,
    #[schemars(skip)]
    expects_completion_message: Option<bool>,
    #[schemars(skip)]
    cwd: Option<String>,
    #[schemars(skip)]
    mode: Option<String>,
    #[schemars(skip)]
    thread: Option<bool>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Context {
    Isolated,
    Fork,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Cleanup {
    Keep,
    Delete,
}

impl GatewayTool for SpawnAgent {
    const NAME: &str = "sessions_spawn";
    const DESCRIPTION: &str =
        "Starts a sub-agent on a task. Do not wait or poll: its result comes as a new turn.";

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let config = &tools.settings.config.agents.defaults.subagents;
        let task = input::message(&self.task)?;
        let agent = given(&self.agent_id)
            .map_or(Ok(calling.agent), |name| tools.settings.roster.get(name))?;
        let is_same = agent.id == calling.agent.id;
        let forks = self.context == Some(Context::Fork);
        let faults = [
            (task.is_empty(), "task must not be empty"),
            (
                self.thread == Some(true) || given(&self.mode).is_some_and(|mode| mode != "run"),
                "sub-agents cannot be bound to a thread; use mode run",
            ),
            (!calling.agent.may_spawn(&agent.id), "that agent is not in subagents.allowAgents"),
            (forks && !is_same, "only a sub-agent of the same agent can fork the conversation"),
            (
                calling.spec.sandbox.is_some() && !agent.config().sandbox.is_on(),
                "a sandboxed session can start only an agent that is sandboxed too",
            ),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(applies, _)| *applies) {
            return Err(ToolError::new(fault));
        }

        let place = given(&self.cwd)
            .map(|folder| format!("\n\nWork in the folder {folder:?}."))
            .unwrap_or_default();
        let own = &calling.attempt.run().session;
        let input = tools
            .settings
            .screened(own, inter_session(format!("{task}{place}"), own, Self::NAME))
            .await;
        let mut request = child_request(
            calling,
            given(&self.label).or(given(&self.task_name)).unwrap_or(&task),
            input,
        )?;
        confine(tools, &mut request);
        if let Some(parent) = &mut request.parent {
            parent.silent = self.expects_completion_message == Some(false);
            parent.archive = self.cleanup == Some(Cleanup::Delete);
        }
        let seconds =
            self.run_timeout_seconds.or(config.run_timeout_seconds).filter(|&seconds| seconds > 0);
        request.timeout_ms =
            tools.settings.timeout_ms(seconds.map(|seconds| seconds.saturating_mul(1000)));

        let spec = &mut request.spec;
        let inherited = Some(calling.spec).filter(|_| is_same);
        (spec.model, spec.fallbacks) = match given(&self.model) {
            Some(choice) => {
                (Some(tools.settings.model_for(agent, calling.principal, choice)?), None)
            }
            None if config.model.primary.is_some() => {
                (config.model.primary.clone(), config.model.fallbacks.clone())
            }
            None => inherited
                .map(|spec| (spec.model.clone(), spec.fallbacks.clone()))
                .unwrap_or_default(),
        };
        let thinking = given(&self.thinking).map(str::parse::<ThinkingLevel>).transpose()?;
        spec.thinking = thinking.or(config.thinking).or(inherited.and_then(|spec| spec.thinking));
        spec.workspace = inherited.and_then(|spec| spec.workspace.clone());

        let run = Spawn { agent, request, forks }.start(&tools.tasks, calling).await?;
        let accepted = json!({ "status": "accepted", "runId": run.key().id(), "childSessionKey": run.session });
        Ok(ToolOutput::from(accepted.to_string()).with_effect(ToolEffect::StartedWork))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Subagents {
    action: Option<Action>,
    /// A session key, or `all`.
    target: Option<String>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    #[serde(alias = "cancel")]
    Kill,
}

impl GatewayTool for Subagents {
    const NAME: &str = "subagents";
    const DESCRIPTION: &str = "Lists or stops your background tasks.";

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let mut working =
            tools.tasks.working_for(&calling.attempt.run().session, calling.principal).await?;
        if self.action != Some(Action::Kill) {
            let rows = working.iter().map(|(key, entry)| sessions::row(tools, key, entry));
            return Ok(rows.collect::<Value>().to_string().into());
        }
        working.retain(|(key, _)| {
            given(&self.target).is_some_and(|target| target == "all" || target == key.as_str())
        });
        if working.is_empty() {
            return Err(ToolError::new("no task of this session that is at work fits target"));
        }
        for (key, _) in &working {
            tools.tasks.abort(key).await?;
        }
        Ok(format!("Stopped {}.", working.len()).into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct AgentsList {}

impl GatewayTool for AgentsList {
    const NAME: &str = "agents_list";
    const DESCRIPTION: &str = "Lists the agents that sessions_spawn may start.";

    fn is_useful(settings: &Settings, _: TurnKind) -> bool {
        settings.has_gateway_tools && settings.config.agents.entries.len() > 1
    }

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let allowed =
            tools.settings.roster.iter().filter(|agent| calling.agent.may_spawn(&agent.id));
        let rows = allowed.map(|agent| json!({ "id": agent.id, "name": agent.name }));
        Ok(rows.collect::<Value>().to_string().into())
    }
}
