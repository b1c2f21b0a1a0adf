//! What a job does.

use std::collections::BTreeMap;
use std::time::Duration;

use cheliped_types::is_default;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{CronCustom, PayloadError};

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
    /// A value of the application's, for its own runner. Never read from JSON, so that a remote
    /// client cannot send one.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Custom(CronCustom),
}

params_record! {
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
        /// The turn's prompt.
        message: String,
    } optional {
        /// Replaces the agent's model.
        model: Option<String>,
        /// Replaces the agent's fallbacks. An empty list means none.
        fallbacks: Option<Vec<String>>,
        /// The thinking level.
        thinking: Option<String>,
        /// How long the turn may take. The default is an hour, and 0 lifts the limit.
        timeout_seconds: Option<f64>,
        /// Whether the workspace's files are left out of the prompt.
        light_context: Option<bool>,
        /// The only tools that the turn may use.
        tools_allow: Option<Vec<String>>,
    }

    /// A program to run.
    pub struct CronCommand {
        /// The program and its arguments.
        argv: Vec<String>,
    } optional {
        /// The folder in which the command runs.
        cwd: Option<String>,
        /// Variables to add to its environment.
        env: BTreeMap<String, String>,
        /// The command's standard input.
        input: Option<String>,
        /// How long the command may take. The default is an hour, and 0 lifts the limit.
        timeout_seconds: Option<f64>,
        /// How long the command may go without output.
        no_output_timeout_seconds: Option<f64>,
        /// How much of the command's output is kept.
        output_max_bytes: Option<usize>,
        /// Kept for OpenClaw's clients. A command uses no tools.
        tools_allow: Option<Vec<String>>,
    }
}

impl CronPayload {
    /// A payload that holds `value`, for a [`typed_runner`](crate::typed_runner).
    ///
    /// # Errors
    ///
    /// [`PayloadError::Encode`] if `value` has no JSON form.
    pub fn custom(value: &impl Serialize) -> Result<Self, PayloadError> {
        CronCustom::encode(value).map(Self::Custom)
    }

    /// The value that was given to [`custom`](Self::custom).
    ///
    /// # Errors
    ///
    /// [`PayloadError::NotCustom`] for another kind of payload, and [`PayloadError::Decode`] if the
    /// value is not a `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, PayloadError> {
        match self {
            Self::Custom(custom) => T::deserialize(&custom.data).map_err(PayloadError::Decode),
            _ => Err(PayloadError::NotCustom),
        }
    }

    /// How long a run may take; `None` if the job has lifted the limit.
    pub fn timeout(&self) -> Option<Duration> {
        let seconds = match self {
            Self::SystemEvent(_) => None,
            Self::AgentTurn(turn) => turn.timeout_seconds,
            Self::Command(command) => command.timeout_seconds,
            Self::Custom(custom) => custom.timeout_seconds,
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

impl From<CronCustom> for CronPayload {
    fn from(custom: CronCustom) -> Self {
        Self::Custom(custom)
    }
}
