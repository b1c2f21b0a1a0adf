//! Whose a conversation is.

use cheliped_admission::{Draft, Requester};
use cheliped_agents::{Error, Missing, Sessions, check_open, claim};
use cheliped_sessions::{SessionKey, SessionState, TranscriptEntry};
use cheliped_types::{Principal, TenantUser};

use crate::message::for_user;
use crate::scope::{self, Scope};

#[derive(Debug, Clone)]
pub(super) enum Party {
    User(Scope),
    Owner {
        session: SessionKey,
        /// The key as it was written, which may be that of a session from before keys had case.
        spelled: SessionKey,
    },
}

/// A conversation whose ids have been checked.
pub(super) struct Checked<'a> {
    id: &'a str,
    party: &'a Party,
    /// Absent in an owner's conversation.
    pub(super) user: Option<TenantUser>,
    pub(super) session: SessionKey,
}

impl Party {
    pub(super) fn check<'a>(&'a self, id: &'a str) -> Result<Checked<'a>, Error> {
        let (user, session) = match self {
            Self::Owner { session, .. } => (None, session.clone()),
            Self::User(scope) => {
                let (user, id) = (scope.user()?, scope::id("the conversation's id", id)?);
                let session = SessionKey::of_conversation(&user, id);
                (Some(user), session)
            }
        };
        Ok(Checked { id, party: self, user, session })
    }
}

impl Checked<'_> {
    pub(super) fn principal(&self) -> Principal {
        self.user.clone().map_or(Principal::Operator, |user| Principal::User(user.into()))
    }

    pub(super) fn requester(&self) -> Requester {
        Requester::of(self.principal()).admin(self.user.is_none())
    }

    /// `entry` as the conversation's party may see it.
    pub(super) fn shown(&self, entry: TranscriptEntry) -> Option<TranscriptEntry> {
        if self.user.is_some() { for_user(entry) } else { Some(entry) }
    }

    /// Begins the conversation if need be.
    pub(super) fn open(&self, draft: &mut Draft) -> Result<(), Error> {
        check_open(draft.session())?;
        if let Party::Owner { spelled, .. } = self.party {
            claim(draft.session_mut(), spelled)?;
            draft.session_mut().entry_mut();
        } else {
            let entry = draft.session_mut().entry_mut();
            entry.principal = Some(self.principal());
            entry.conversation = Some(self.id.into());
        }
        Ok(())
    }

    pub(super) async fn state(&self, sessions: &Sessions) -> Result<SessionState, Error> {
        let state = sessions.store.session(&self.session).await?.map(|state| state.value);
        state.filter(|state| state.entry.is_some()).ok_or(Error::NotFound(Missing::Conversation))
    }
}
