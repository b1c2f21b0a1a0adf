//! The agent that the application's source defines for one turn of a tenant's user.

use std::time::Duration;

use cheliped_plugin::{Part, guarded};
use cheliped_types::{ContextError, ModelRef, RunContext, TenantUser, ToolPolicy, text};
use cheliped_worker::Worker;

use super::{Agent, Roster};
use crate::config::{Caps, Spender};
use crate::error::Error;
use crate::{AgentDefinition, AgentSource};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct DefinedAgent {
    pub(crate) agent: Agent,
    /// The gateway's worker, with the agent's own providers and tools.
    pub(crate) worker: Worker,
    pub(crate) has_own_keys: bool,
    pub(crate) tenant_caps: Caps,
    pub(crate) user_caps: Caps,
}

impl Roster {
    /// Asks `source` for the agent of `user`. Only an error of the source itself is retryable.
    pub(crate) async fn look_up(
        &self,
        source: &AgentSource,
        worker: &Worker,
        user: &TenantUser,
        context: &RunContext,
    ) -> Result<DefinedAgent, Error> {
        let look_up = Box::pin(async {
            match source.agent(user, context).await {
                // The same context would fail again.
                Err(error) => Ok(Err(*error.downcast::<ContextError>()?)),
                Ok(found) => Ok(Ok(found)),
            }
        });
        let found = guarded("the agent source", "look up", LOOKUP_TIMEOUT, look_up).await;
        let found =
            found.ok_or_else(|| Error::TryAgain("the agent cannot be looked up".into()))??;
        let found = found.ok_or_else(|| Error::UnknownTenant(text::preview(&user.tenant, 64)))?;
        (found.tenant_caps.check(&Spender::Tenant(user.tenant.clone())))
            .and(found.user_caps.check(&Spender::User(user.clone())))
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        Ok(define(self.users.clone(), worker, found))
    }
}

fn define(mut agent: Agent, worker: &Worker, definition: AgentDefinition) -> DefinedAgent {
    let AgentDefinition { parts, tenant_caps, user_caps, .. } = definition;
    // The id `auto` stands for the first model that a provider lists.
    let own_model = parts.iter().find_map(|part| match part {
        Part::Model { provider, .. } => Some(ModelRef::new(provider, "auto")),
        _ => None,
    });
    let has_own_keys = own_model.is_some();
    if !definition.models.is_empty() {
        agent.models = definition.models;
    } else if let Some(own) = own_model {
        agent.models = vec![own];
    }
    if let Some(mut allowed) = definition.only_tools {
        allowed.extend(parts.iter().filter_map(|part| match part {
            Part::Tool(tool) => Some(tool.spec().name.to_string()),
            Part::ToolSource(source) => Some(format!("{}__*", source.name())),
            _ => None,
        }));
        agent.tools.push(ToolPolicy::new().strict_mode(true).allowed_tools(allowed));
    }
    agent.guests.mcp_servers.extend(definition.shared_sources);
    let config = &mut agent.config;
    config.instructions = definition.instructions.or(config.instructions.take());
    config.thinking_default = definition.thinking.or(config.thinking_default);
    config.params = definition.sampling.or(&config.params);
    DefinedAgent { agent, worker: worker.with_parts(parts), has_own_keys, tenant_caps, user_caps }
}
