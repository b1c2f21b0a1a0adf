//! What a job does.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// What a job does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
pub enum CronPayload {
    /// Puts a text before the agent in its main session.
    SystemEvent(CronSystemEvent),
    /// Gives the agent a turn of its own.
    AgentTurn(CronAgentTurn),
    /// Runs a program, and no model.
    Command(CronCommand),
}

params! {
    /// A text for the agent's main session.
    pub struct CronSystemEvent {
        /// The text.
        text: String,
    } optional {
        /// The only tools that the turn may use.
        tools_allow: Option<Vec<String>>,
    }

    /// A turn of the agent.
    pub struct CronAgentTurn {
        /// Its prompt.
        message: String,
    } optional {
        /// Replaces the agent's model.
        model: Option<String>,
        /// Replaces the agent's fallbacks. An empty list means none.
        fallbacks: Option<Vec<String>>,
        /// The thinking level.
        thinking: Option<String>,
        /// How long it may take. The default is an hour, and 0 lifts the limit.
        timeout_seconds: Option<f64>,
        /// Whether the workspace's files are left out of the prompt.
        light_context: Option<bool>,
        /// The only tools that it may use.
        tools_allow: Option<Vec<String>>,
    }

    /// A program to run.
    pub struct CronCommand {
        /// The program and its arguments.
        argv: Vec<String>,
    } optional {
        /// The folder in which it runs.
        cwd: Option<String>,
        /// Variables to add to its environment.
        env: BTreeMap<String, String>,
        /// Its standard input.
        input: Option<String>,
        /// How long it may take. The default is an hour, and 0 lifts the limit.
        timeout_seconds: Option<f64>,
        /// How long it may go without output.
        no_output_timeout_seconds: Option<f64>,
        /// How much of its output is kept.
        output_max_bytes: Option<usize>,
        /// Kept for OpenClaw's clients. A command uses no tools.
        tools_allow: Option<Vec<String>>,
    }
}

impl CronPayload {
    /// How long a run may take; `None` if the job has lifted the limit.
    pub fn timeout(&self) -> Option<Duration> {
        let seconds = match self {
            Self::SystemEvent(_) => None,
            Self::AgentTurn(turn) => turn.timeout_seconds,
            Self::Command(command) => command.timeout_seconds,
        };
        Duration::try_from_secs_f64(seconds.unwrap_or(3600.0)).ok().filter(|time| !time.is_zero())
    }
}

impl From<CronSystemEvent> for CronPayload {
    fn from(event: CronSystemEvent) -> Self {
        Self::SystemEvent(event)
    }
}

impl From<CronAgentTurn> for CronPayload {
    fn from(turn: CronAgentTurn) -> Self {
        Self::AgentTurn(turn)
    }
}

impl From<CronCommand> for CronPayload {
    fn from(command: CronCommand) -> Self {
        Self::Command(command)
    }
}
