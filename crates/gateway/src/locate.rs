//! Where the session with a given id lies.
//!
//! A store of format 1, like OpenClaw's, has its session keys in lower case. Such a session stays
//! under its key, and goes to the first spelling of its id that comes back.

use cheliped_admission::Draft;
use cheliped_protocol::wire::Error;
use cheliped_sessions::{KeyForm, Origin, SessionKey};

use crate::agents::Agent;
use crate::core::Core;
use crate::methods::{Refusal, store_failed};

impl Core {
    /// The session that a client means by `key`, which may be bare, and by its choice of `agent`.
    pub(crate) async fn session(
        &self,
        key: &str,
        agent: Option<&str>,
    ) -> Result<(&Agent, SessionKey), Error> {
        let (agent, exact) = self.agents.key(key, agent)?;
        let folded = exact.folded();
        // A key in lower case may come from a list of sessions, so it always names what lies there.
        if folded == exact {
            return Ok((agent, exact));
        }
        Ok((agent, self.locate(exact, folded).await?))
    }

    /// The session of `agent` that messages from `origin` belong to.
    pub(crate) async fn session_for(
        &self,
        agent: &Agent,
        origin: &Origin,
    ) -> Result<SessionKey, Error> {
        match self.agents.keys_for(agent, origin)? {
            (exact, Some(folded)) if !self.agents.is_main(&exact) => {
                self.locate(exact, folded).await
            }
            (exact, _) => Ok(exact),
        }
    }

    /// The session of the id that has the keys `exact` and `folded`.
    pub(crate) async fn locate(
        &self,
        exact: SessionKey,
        folded: SessionKey,
    ) -> Result<SessionKey, Error> {
        let own = if exact == folded { KeyForm::Exact } else { KeyForm::ClaimedBy(exact.clone()) };
        let state = self.store.session(&folded).await.map_err(store_failed)?;
        let mut form = state.and_then(|state| state.value.entry).map(|entry| entry.key_form);
        if form == Some(KeyForm::Folded) {
            let claim = |draft: &mut Draft| {
                if draft.session().entry().is_some_and(|entry| entry.key_form == KeyForm::Folded) {
                    draft.session_mut().entry_mut().key_form = own.clone();
                }
                Ok::<_, Refusal>(draft.session().entry().map(|entry| entry.key_form.clone()))
            };
            form = Box::pin(self.ledger.transact(&folded, claim)).await?;
        }
        match form {
            Some(form) if form == own => Ok(folded),
            // Another spelling has this one's key. No escaped id ends like this.
            Some(_) if exact == folded => Ok(self.agents.key(&format!("{exact}%"), None)?.1),
            _ => Ok(exact),
        }
    }
}
