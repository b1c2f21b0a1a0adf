use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use cheliped_sessions::SessionKey;
use cheliped_types::{ChatType, Principal, RunKey, TurnSpec};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::{Commands, Policy, ToolError};
use crate::{Host, Turn, Worker, folder, prompt};

/// Where a tool call or a hook happens. A clone may outlive the turn.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolContext {
    /// The run.
    pub run: RunKey,
    /// Its session.
    pub session: SessionKey,
    /// The session that the run works for, if that is not its own, as for a job or a heartbeat.
    pub home: Option<SessionKey>,
    /// Whose authority the run has. A tool that holds an owner's data or credentials should check it.
    pub principal: Principal,
    /// The chat channel that its reply goes to, if any.
    pub channel: Option<String>,
    /// The folder to work in, if the agent has one. For a guest, this is the guest's own folder.
    pub workspace: Option<PathBuf>,
    /// What may be read outside that folder: skills, and for a guest the agent's role and the
    /// shared folders.
    pub readable: Vec<PathBuf>,
    /// What the turn may use.
    pub policy: Policy,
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

impl Worker {
    /// What the tools of a run reach. This is where a guest is confined to a folder of their own.
    pub fn tool_context(
        &self,
        run: &RunKey,
        session: &SessionKey,
        principal: &Principal,
        spec: &TurnSpec,
    ) -> ToolContext {
        let mut context = ToolContext::new(run.clone(), session.clone());
        context.principal = principal.clone();
        context.workspace =
            spec.workspace.as_deref().map(|it| folder::working_folder(principal, it));
        context.readable.clone_from(&self.config.skill_dirs);
        context.policy = Policy::new(&spec.tools);
        context.plugin_limits = self.config.plugin_limits.clone();
        if !principal.is_owner() {
            context.readable.extend(spec.workspace.iter().flat_map(|it| prompt::public_paths(it)));
            context.readable.extend_from_slice(&spec.shared_folders);
            context.policy = context.policy.for_guest(&spec.shared_sources);
        }
        context
    }
}

impl ToolContext {
    pub(crate) fn of(worker: &Worker, turn: &Turn, host: &dyn Host) -> Self {
        Self {
            home: turn.home.clone(),
            channel: turn.channel.clone(),
            notifier: host.notifier(),
            ..worker.tool_context(&turn.run, &turn.session, &turn.principal, &turn.spec)
        }
    }

    /// Whether the notes in the workspace may be shown. An owner's notes are not for a room.
    pub fn may_show_notes(&self) -> bool {
        may_show_notes(&self.principal, self.home.as_ref().unwrap_or(&self.session))
    }

    /// The settings that the gateway has sent for `plugin`, if any. A tool must allow only what both
    /// they and its own settings allow. Fails if they are not a `T`.
    pub fn limits<T: DeserializeOwned>(&self, plugin: &str) -> Result<Option<T>, ToolError> {
        self.plugin_limits.get(plugin).map(T::deserialize).transpose().map_err(|error| {
            ToolError::new(format!("the gateway's settings for {plugin} cannot be read: {error}"))
        })
    }

    /// A context without a workspace or restrictions, for testing a tool.
    pub fn new(run: RunKey, session: SessionKey) -> Self {
        Self {
            run,
            session,
            home: None,
            principal: Principal::Operator,
            channel: None,
            workspace: None,
            readable: Vec::new(),
            policy: Policy::default(),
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
    /// One that hands each notice to `deliver`, which must not block.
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
