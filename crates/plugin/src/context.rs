use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_sessions::SessionKey;
use cheliped_types::{
    CallKey, ChatType, ContextError, Principal, RunContext, RunKey, TenantUser, ToolEffect,
};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::{Policy, Secrets, ToolError};

/// The home folder of a principal's commands, inside the folder in which their tools work.
pub const HOME_FOLDER: &str = ".home";

/// Where a tool call or a hook happens. A clone may outlive the turn.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolContext {
    /// The run.
    pub run: RunKey,
    /// The run's session.
    pub session: SessionKey,
    /// The session that the run works for, if that is not its own, as for a job or a heartbeat.
    pub home: Option<SessionKey>,
    /// Whose authority the run has. A tool that holds an owner's data or credentials should check it.
    pub principal: Principal,
    /// The application's own value for the run: see [`context`](Self::context).
    pub run_context: RunContext,
    /// The key of the current call: see [`call_key`](Self::call_key).
    pub call: CallKey,
    /// The chat channel that the reply goes to, if any.
    pub channel: Option<String>,
    /// The folder to work in, if the agent has one. A guest and a tenant's user have their own.
    pub workspace: Option<PathBuf>,
    /// What may be read outside that folder: skills, and for a guest the agent's role and the
    /// shared folders.
    pub readable: Vec<PathBuf>,
    /// What the turn may use.
    pub policy: Policy,
    /// The keys of the turn's skills. The agent loop masks them in every result.
    pub secrets: Secrets,
    /// The gateway's settings for the plugins of a remote worker: see [`limits`](Self::limits).
    pub plugin_limits: Arc<BTreeMap<String, serde_json::Value>>,
    /// The tools that a shell should offer as commands.
    pub commands: Commands,
    /// Reaches the session, also after the turn.
    pub notifier: Notifier,
    /// Fires when the run is stopped, and not when it ends by itself. For work that would outlive
    /// the call's future.
    pub cancellation: CancellationToken,
}

/// Whether a turn of `principal` that speaks in `session` may show the notes in its folder.
pub(crate) fn may_show_notes(principal: &Principal, session: &SessionKey) -> bool {
    let is_room = session.chat_type().is_some_and(|kind| kind != ChatType::Direct);
    !principal.is_owner() || !(is_room || principal.is_in_room())
}

impl ToolContext {
    /// Reads the value that the application has sent with the run, or with the run that this one
    /// follows from. Ask for an `Option` if a run may have none.
    ///
    /// # Errors
    ///
    /// Fails if the run has no such value, or it is not a `T`.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T, ContextError> {
        self.run_context.get()
    }

    /// The key of the current call, which is the same on every attempt at it. The key is empty
    /// outside a call, as in the hooks around a turn.
    pub fn call_key(&self) -> &CallKey {
        &self.call
    }

    /// The user whose turn it is, if it is that of a tenant's user.
    pub fn user(&self) -> Option<&TenantUser> {
        self.principal.user()
    }

    /// This context, for the call with `key`.
    #[must_use]
    pub fn for_call(&self, key: CallKey) -> Self {
        Self { call: key, ..self.clone() }
    }

    /// Whether the notes in the workspace may be shown. An owner's notes are not for a room.
    pub fn may_show_notes(&self) -> bool {
        may_show_notes(&self.principal, self.home.as_ref().unwrap_or(&self.session))
    }

    /// The settings that the gateway has sent for `plugin`, if any. A tool must allow only what both
    /// they and its own settings allow.
    ///
    /// # Errors
    ///
    /// Fails if the settings are not a `T`.
    pub fn limits<T: DeserializeOwned>(&self, plugin: &str) -> Result<Option<T>, ToolError> {
        self.plugin_limits.get(plugin).map(T::deserialize).transpose().map_err(|error| {
            ToolError::new(format!("the gateway's settings for {plugin} cannot be read: {error}"))
        })
    }

    /// A context without a workspace or restrictions, for testing a tool.
    pub fn new(run: RunKey, session: SessionKey) -> Self {
        Self {
            call: CallKey::default(),
            run_context: RunContext::default(),
            run,
            session,
            home: None,
            principal: Principal::Operator,
            channel: None,
            workspace: None,
            readable: Vec::new(),
            policy: Policy::default(),
            secrets: Secrets::default(),
            plugin_limits: Arc::default(),
            commands: Commands::default(),
            notifier: Notifier::new(drop),
            cancellation: CancellationToken::new(),
        }
    }
}

/// Leaves notices for a session's next turn, such as that a background process has exited.
#[derive(Clone)]
pub struct Notifier(Arc<dyn Fn(String) + Send + Sync>);

impl Notifier {
    /// A notifier that hands each notice to `deliver`, which must not block.
    pub fn new(deliver: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self(Arc::new(deliver))
    }

    /// Leaves `text` for the session. Never waits.
    pub fn notify(&self, text: impl Into<String>) {
        (self.0)(text.into());
    }
}

impl fmt::Debug for Notifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notifier")
    }
}

/// The tool sources that a shell should offer as commands. The default has none.
#[derive(Clone, Default)]
pub struct Commands(pub(crate) Option<Arc<dyn CommandSet>>);

/// Keeps a context independent of the sources and hooks, which themselves take a context.
#[async_trait]
pub(crate) trait CommandSet: Send + Sync {
    fn names(&self) -> Vec<&str>;

    async fn run(
        &self,
        name: &str,
        args: &[&str],
        input: &str,
        context: &ToolContext,
    ) -> Result<String, ToolError>;

    fn take_effects(&self) -> Vec<ToolEffect>;
}

impl Commands {
    /// The commands' names, which hold only `a-z`, `0-9`, `_` and `-`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|set| set.names())
    }

    /// Runs the command `name` with `input` on its standard input, and returns what it prints.
    ///
    /// # Errors
    ///
    /// Fails if there is no such command or tool, if the policy or a hook refuses the call, if the
    /// call needs approval, or if the tool fails.
    pub async fn run(
        &self,
        name: &str,
        args: &[&str],
        input: &str,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let set = self.0.as_ref().ok_or_else(|| no_command(name))?;
        set.run(name, args, input, context).await
    }

    /// Returns the effects of the commands that have run since the last call. A command has no
    /// stored result, so the agent loop adds them to the result of the shell's call.
    pub fn take_effects(&self) -> Vec<ToolEffect> {
        self.0.as_ref().map(|set| set.take_effects()).unwrap_or_default()
    }
}

pub(crate) fn no_command(name: &str) -> ToolError {
    ToolError::new(format!("there is no command {name}"))
}

impl fmt::Debug for Commands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
