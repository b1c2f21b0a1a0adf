use std::sync::Arc;

use async_trait::async_trait;
use cheliped_types::words;
use serde::{Deserialize, Serialize};

use crate::{ToolContext, ToolError, ToolOutput, ToolSpec};

/// Tools that are known only at run time and may change, such as those of an MCP server.
///
/// Under the name `mail`, its tool `send` is `mail__send` to models, the policy and hooks.
#[async_trait]
pub trait ToolSource: Send + Sync + 'static {
    /// The source's current tools for the turn that `context` describes, so each user can have their
    /// own. Asked before every model call, so it should answer from memory. A source that takes more
    /// than 30 seconds is reported as unavailable.
    async fn toolset(&self, context: &ToolContext) -> Arc<Toolset>;

    /// Runs one call of `tool`, with the JSON text that the model wrote, which may be invalid.
    async fn call(
        &self,
        tool: &str,
        args: &str,
        context: &ToolContext,
    ) -> Result<ToolOutput, ToolError>;

    /// Takes a step of logging in or out, if the toolset [has a login](Toolset::has_login).
    async fn login(&self, step: LoginStep, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let _ = (step, context);
        Err(ToolError::new("there is nothing to log in to"))
    }
}

/// What a [`ToolSource`] offers at one moment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Toolset {
    /// The tools, under the source's own names for them.
    pub tools: Vec<ToolSpec>,
    /// What the source is for. Models read it before each tool's description.
    pub about: String,
    /// How models reach the tools.
    pub exposure: Exposure,
    /// Whether models are offered the [steps of a login](LoginStep).
    pub has_login: bool,
    /// Why tools are missing. Models are told.
    pub problem: Option<String>,
}

words! {
    /// How models reach the tools of a [`ToolSource`].
    #[derive(Default)]
    pub enum Exposure {
        /// Each is a tool of its own.
        #[default]
        Tools = "tools",
        /// The source is a shell command, which keeps requests short. A turn without `exec` gets tools.
        Commands = "cli",
    }

    /// A step of logging in to a [`ToolSource`], or out of it.
    pub enum LoginStep {
        /// Begins a login, and says what the user has to do.
        Start = "login",
        /// Sees whether the user has done it.
        Check = "check",
        /// Forgets the credentials.
        Logout = "logout",
    }
}
