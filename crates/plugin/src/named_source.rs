//! A tool source under the name by which models, the policy and hooks know it.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_types::text;
use futures::FutureExt;

use crate::policy::{SOURCES, plain_name, source_name};
use crate::{
    DynTool, LoginStep, Policy, ToolContext, ToolError, ToolOutput, ToolSource, ToolSpec, Toolset,
};

const LISTING_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest name that every provider takes.
const MAX_NAME_CHARS: usize = 64;

/// A [`ToolSource`] with its name, which prefixes the names of its tools.
#[derive(Clone)]
pub struct NamedSource {
    name: String,
    source: Arc<dyn ToolSource>,
}

/// One tool or login step of a [`NamedSource`], as a tool of its own under its full name.
pub struct SourceTool {
    pub(crate) spec: ToolSpec,
    action: SourceAction,
    source: Arc<dyn ToolSource>,
}

/// What a [`SourceTool`] asks of its source.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum SourceAction {
    /// A call of the tool that the source knows by this name.
    Call(Arc<str>),
    /// A step of logging in or out.
    Login(LoginStep),
}

impl SourceTool {
    /// What a call of this tool asks of the source.
    pub fn action(&self) -> &SourceAction {
        &self.action
    }
}

impl NamedSource {
    /// Names `source`. The name is shortened, and reduced to characters that every provider takes.
    pub fn new(name: &str, source: Arc<dyn ToolSource>) -> Self {
        Self { name: source_name(name), source }
    }

    /// The source's name, which holds only `a-z`, `0-9`, `_` and `-`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Asks the source for its toolset. If the source panics or takes 30 seconds, the toolset is
    /// empty and has a [problem](Toolset::problem).
    pub async fn toolset(&self, context: &ToolContext) -> Arc<Toolset> {
        let listing = AssertUnwindSafe(self.source.toolset(context)).catch_unwind();
        let problem = match tokio::time::timeout(LISTING_TIMEOUT, listing).await {
            Ok(Ok(set)) => return set,
            Ok(Err(_)) => "it panicked",
            Err(_) => "it did not list them in time",
        };
        Arc::new(Toolset { problem: Some(problem.into()), ..Toolset::default() })
    }

    /// The tools and login steps in `set` that `policy` allows.
    pub fn tools(&self, set: &Toolset, policy: &Policy) -> Vec<SourceTool> {
        let member = |spec, action| SourceTool { spec, action, source: self.source.clone() };
        let mut members: Vec<SourceTool> = Vec::new();
        for tool in &set.tools {
            let whole = format!("{}__{}", self.name, plain_name(&tool.name));
            let mut name = text::prefix(&whole, MAX_NAME_CHARS).to_owned();
            if members.iter().any(|other| *other.spec.name == name) {
                name = format!("{}-{}", text::prefix(&name, MAX_NAME_CHARS - 6), members.len());
            }
            members.push(member(
                ToolSpec { name: name.into(), ..tool.clone() },
                SourceAction::Call(tool.name.clone()),
            ));
        }
        let steps = [
            (LoginStep::Start, "login", "Begins a login. Pass on to the user what it returns."),
            (
                LoginStep::Check,
                "login_check",
                "Completes the login once the user has done their part.",
            ),
            (LoginStep::Logout, "logout", "Logs out."),
        ];
        for (step, suffix, description) in
            steps.into_iter().filter(|_| set.has_login && policy.allows_logins())
        {
            let no_args = serde_json::json!({ "type": "object", "properties": {} });
            let spec = ToolSpec::new(&format!("{}_{suffix}", self.name), description, no_args);
            members.push(member(spec, SourceAction::Login(step)));
        }
        members.retain(|member| {
            policy.allows_source(&self.name) && policy.allows(&member.spec.name, SOURCES)
        });
        members
    }
}

#[async_trait]
impl DynTool for SourceTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        match &self.action {
            SourceAction::Call(tool) => self.source.call(tool, args, context).await,
            SourceAction::Login(step) => self.source.login(*step, context).await,
        }
    }
}

impl fmt::Debug for NamedSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NamedSource").field(&self.name).finish()
    }
}

impl fmt::Debug for SourceTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SourceTool").field(&self.spec.name).finish()
    }
}
