//! Where the session with a given id lies.
//!
//! A store of format 1, like OpenClaw's, has its session keys in lower case. Such a session stays
//! under its key, and goes to the first spelling of its id that comes back.

use cheliped_admission::Draft;
use cheliped_sessions::{KeyForm, Origin, SessionDraft, SessionKey};

use super::Sessions;
use crate::error::Error;
use crate::roster::Agent;

impl Sessions {
    /// Finds the session that a client means by `key`, which may be bare, and by its `agent`.
    /// Nothing is changed: a run takes a folded session for its spelling with [`claim`].
    pub async fn find(
        &self,
        key: &str,
        agent: Option<&str>,
    ) -> Result<(&Agent, SessionKey), Error> {
        let (agent, exact) = self.settings.roster.key(key, agent)?;
        let folded = exact.folded();
        if folded == exact {
            return Ok((agent, exact));
        }
        let is_there = match self.key_form(&folded).await? {
            Some(KeyForm::ClaimedBy(claimant)) => claimant == exact,
            form => form == Some(KeyForm::Folded),
        };
        Ok((agent, if is_there { folded } else { exact }))
    }

    /// The session that the heartbeat of `agent` is about, unless a wake names another.
    pub async fn of_heartbeat(&self, agent: &str) -> Result<SessionKey, Error> {
        let heartbeat = self.settings.heartbeats.iter().find(|it| it.id.as_str() == agent);
        let heartbeat = heartbeat.ok_or_else(|| Error::UnknownAgent(agent.into()))?;
        Ok(self.find(heartbeat.session.as_str(), None).await?.1)
    }

    /// The session of `agent` that a message from `origin` belongs to.
    pub async fn for_origin(&self, agent: &Agent, origin: &Origin) -> Result<SessionKey, Error> {
        match self.settings.roster.keys_for(agent, origin)? {
            (exact, Some(folded)) if !self.settings.roster.is_main(&exact) => {
                self.take(exact, folded).await
            }
            (exact, _) => Ok(exact),
        }
    }

    /// The session for a message of the outside id that has the keys `exact` and `folded`.
    pub async fn take(&self, exact: SessionKey, folded: SessionKey) -> Result<SessionKey, Error> {
        let mut form = self.key_form(&folded).await?;
        if form == Some(KeyForm::Folded) {
            let take = |draft: &mut Draft| Ok::<_, Error>(settle(draft.session_mut(), &exact));
            form = Box::pin(self.ledger.transact(&folded, take)).await?;
        }
        match form {
            Some(form) if form == form_for(&exact, &folded) => Ok(folded),
            // Another spelling has this one's key. No escaped id ends like this.
            Some(_) if exact == folded => {
                Ok(self.settings.roster.key(&format!("{exact}%"), None)?.1)
            }
            _ => Ok(exact),
        }
    }

    async fn key_form(&self, key: &SessionKey) -> Result<Option<KeyForm>, Error> {
        Ok(self.entry(key).await?.map(|entry| entry.key_form))
    }
}

/// Takes `session` for a run whose caller wrote its key as `spelled`, unless another spelling has
/// it.
pub fn claim(session: &mut SessionDraft, spelled: &SessionKey) -> Result<(), Error> {
    let key = session.key().clone();
    match settle(session, spelled) {
        Some(KeyForm::ClaimedBy(claimant)) if claimant != *spelled && claimant.folded() == key => {
            Err(Error::invalid(format!(
                "the session {key} is from before keys kept their case, and belongs to another spelling of that key; write it in its own case, or choose another key"
            )))
        }
        Some(KeyForm::Exact) if *spelled != key => {
            Err(Error::TryAgain("another spelling of the session's key has just taken it".into()))
        }
        _ => Ok(()),
    }
}

/// Gives `session` to the id with the key `exact` if no id has it yet, and returns its form.
fn settle(session: &mut SessionDraft, exact: &SessionKey) -> Option<KeyForm> {
    if session.entry()?.key_form == KeyForm::Folded {
        session.entry_mut().key_form = form_for(exact, session.key());
    }
    Some(session.entry()?.key_form.clone())
}

fn form_for(exact: &SessionKey, stored: &SessionKey) -> KeyForm {
    if exact == stored { KeyForm::Exact } else { KeyForm::ClaimedBy(exact.clone()) }
}
