//! The owner's conversations, behind the same handles as a user's.

use std::fmt;
use std::sync::Arc;

use cheliped_agents::{Error, Missing};
use cheliped_sessions::{SessionKind, outside_id};
use cheliped_types::{Principal, RunKey, RunSource};

use crate::{Conversation, Node, RunHandle, scope};

/// The handle for the conversations of a gateway's owner. Clones are cheap.
///
/// Each is a session of an agent, with that agent's workspace and all of its tools. Every method
/// fails as [`Error::UnknownAgent`] if the agent is not configured.
#[derive(Clone)]
pub struct Owner {
    node: Arc<dyn Node>,
    agent: Option<String>,
}

impl Owner {
    /// The handle on `node`. An application gets one from its gateway.
    pub fn new(node: Arc<dyn Node>) -> Self {
        Self { node, agent: None }
    }

    /// The handle for the conversations with the agent `id`, in place of the default agent.
    #[must_use]
    pub fn agent(&self, id: &str) -> Self {
        Self { node: self.node.clone(), agent: Some(id.into()) }
    }

    /// The conversation that a client calls `id`, which is the session `<kind>:<id>`. Two ids that
    /// differ in any byte have two sessions.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::InvalidId`] if `id` is not one.
    pub async fn conversation(&self, kind: &str, id: &str) -> Result<Conversation, Error> {
        let id = scope::id("the conversation's id", id)?;
        let services = self.node.services();
        let key = |id: &str| {
            let found =
                services.settings.roster.key(&format!("{kind}:{id}"), self.agent.as_deref());
            found.map(|(_, key)| key)
        };
        let mut exact = key(&outside_id::key_part(id))?;
        if exact.kind() == SessionKind::Heartbeat {
            // Such a session would be pruned.
            exact = key("%68eartbeat")?;
        }
        let folded = key(id.trim()).map_or_else(|_| exact.clone(), |key| key.folded());
        let session = services.sessions.take(exact.clone(), folded).await?;
        // Only its own spelling may write in a session that an id has taken.
        let spelled = if session == exact.folded() { exact } else { session.clone() };
        Ok(Conversation::of_owner(self.node.clone(), id, session, spelled))
    }

    /// The conversation in the session `key`, such as `main` or `agent:ops:alerts`.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::Invalid`] if `key` is no key, or is that of a job or a sub-agent.
    pub async fn session(&self, key: &str) -> Result<Conversation, Error> {
        let (services, agent) = (self.node.services(), self.agent.as_deref());
        let (_, spelled) = services.settings.roster.key(key, agent)?;
        // Those belong to the gateway's own machinery, and `acp:` does in OpenClaw.
        let folded = spelled.folded();
        if matches!(folded.kind(), SessionKind::Job | SessionKind::Subagent)
            || folded.rest().starts_with("acp:")
        {
            return Err(Error::invalid("this kind of session is reserved"));
        }
        let (_, session) = services.sessions.find(key, agent).await?;
        Ok(Conversation::of_owner(self.node.clone(), key, session, spelled))
    }

    /// The run with this [`id`](RunHandle::id) that was sent to one of the owner's conversations.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if there is none, or it is no longer kept.
    pub async fn run(&self, id: &str) -> Result<RunHandle, Error> {
        let key = RunKey::new(RunSource::User, scope::id("the run's id", id)?);
        let run = self.node.services().sessions.store.run(&key).await?;
        let run = run.filter(|run| run.request.requester.principal == Some(Principal::Operator));
        Ok(RunHandle::new(self.node.clone(), &run.ok_or(Error::NotFound(Missing::Run))?))
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Owner").field(&self.agent).finish()
    }
}
