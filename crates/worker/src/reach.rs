//! What the tools of a run may reach.

use cheliped_sessions::SessionKey;
use cheliped_types::{Principal, RunKey, TurnSpec, WorkspaceAccess};

use crate::{Host, Policy, ToolContext, Turn, Worker, folder, prompt};

impl Worker {
    /// What the tools of a run reach. This is where a guest or a tenant's user is confined to their folder.
    pub fn tool_context(
        &self,
        run: &RunKey,
        session: &SessionKey,
        principal: &Principal,
        spec: &TurnSpec,
    ) -> ToolContext {
        let mut context = ToolContext::new(run.clone(), session.clone());
        context.principal = principal.clone();
        context.run_context = spec.context.clone();
        context.workspace = folder::working_folder(principal, spec);
        context.readable = [&*self.config.skill_dirs, &self.config.skills.load.extra_dirs].concat();
        context.policy = Policy::new(&spec.tools);
        context.plugin_limits = self.config.plugin_limits.clone();
        if principal.is_owner() && spec.sandbox == Some(WorkspaceAccess::ReadOnly) {
            context.readable.extend(spec.workspace.clone());
        } else if context.workspace != spec.workspace {
            context.readable.extend(spec.workspace.iter().flat_map(|it| prompt::public_paths(it)));
        }
        if !principal.is_owner() {
            context.readable.extend_from_slice(&spec.shared_folders);
            context.policy = context.policy.for_guest(&spec.shared_sources);
        }
        context
    }

    /// The [context](Self::tool_context) of the tools and hooks of `turn`, with its home, its
    /// channel and the notifier of `host`.
    pub fn turn_context(&self, turn: &Turn, host: &dyn Host) -> ToolContext {
        let mut context = self.tool_context(&turn.run, &turn.session, &turn.principal, &turn.spec);
        context.home.clone_from(&turn.home);
        context.channel.clone_from(&turn.channel);
        context.notifier = host.notifier();
        context
    }
}
