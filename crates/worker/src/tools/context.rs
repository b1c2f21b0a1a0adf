use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use cheliped_protocol::RunKey;
use cheliped_sessions::SessionKey;
use tokio_util::sync::CancellationToken;

use super::{Commands, Policy};
use crate::{Host, Turn, Worker};

/// Where a tool call or a hook happens. A clone may outlive the turn.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolContext {
    /// The run.
    pub run: RunKey,
    /// Its session.
    pub session: SessionKey,
    /// The chat channel that its reply goes to, if any.
    pub channel: Option<String>,
    /// The folder to work in, if the agent has one.
    pub workspace: Option<PathBuf>,
    /// Folders outside the workspace that may be read: those that hold skills.
    pub readable: Vec<PathBuf>,
    /// What the turn may use.
    pub policy: Policy,
    /// The tools that a shell should offer as commands.
    pub commands: Commands,
    /// Reaches the session, also after the turn.
    pub notifier: Notifier,
    /// Fires when the run is stopped, and not when it ends by itself. For work that would outlive
    /// the call's future.
    pub cancellation: CancellationToken,
}

impl ToolContext {
    pub(crate) fn of(worker: &Worker, turn: &Turn, host: &dyn Host) -> Self {
        Self {
            channel: turn.channel.clone(),
            workspace: turn.spec.workspace.clone(),
            readable: worker.config.skill_dirs.clone(),
            policy: Policy::new(&turn.spec.tools),
            notifier: host.notifier(),
            ..Self::new(turn.run.clone(), turn.session.clone())
        }
    }

    /// A context without a workspace or restrictions, for testing a tool.
    pub fn new(run: RunKey, session: SessionKey) -> Self {
        Self {
            run,
            session,
            channel: None,
            workspace: None,
            readable: Vec::new(),
            policy: Policy::default(),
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
