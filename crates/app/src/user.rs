use cheliped_agents::{Decision, Error, Missing, Reviewer, Spending};
use cheliped_sessions::{SessionKey, SessionQuery};
use cheliped_types::{Principal, Resolution, RunKey, RunSource, Timestamp};

use crate::message::page_size;
use crate::scope::{self, Scope};
use crate::{
    Approval, Conversation, ConversationInfo, Export, Page, RunHandle, calls, submissions,
};

/// The handle for one user of one tenant. Clones are cheap.
///
/// The conversations, idempotency keys, runs, files, memory, jobs, approvals and spending behind this
/// handle are that user's alone. An id of somebody else's gives [`Error::NotFound`], just as an
/// unknown one does, so you can pass on ids that a client has sent.
///
/// Every method fails as [`Error::InvalidId`] if the tenant's or the user's id is not one, and as
/// [`Error::Store`] if the store fails.
#[derive(Debug, Clone)]
pub struct User(pub(crate) Scope);

impl User {
    /// The handle for the user's conversation `id`, which begins with its first message.
    pub fn conversation(&self, id: &str) -> Conversation {
        Conversation::new(self.0.clone(), id)
    }

    /// Up to `limit` of the user's conversations, the most recently changed first. Pass `None` for the
    /// first page, and its [`next`](Page::next) for the one after. A conversation that changes
    /// meanwhile moves to the first page.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if `after` is not a page's `next`.
    pub async fn conversations(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<ConversationInfo, String>, Error> {
        let (user, group, limit) = (self.0.user()?, self.0.group()?, page_size(limit));
        let place = |cursor: &str| {
            let (millis, id) = cursor.split_once(':')?;
            let key = SessionKey::of_conversation(&user, scope::id("the cursor", id).ok()?);
            Some((Timestamp::from_millis(millis.parse().ok()?), key))
        };
        let after =
            after.map(|it| place(it).ok_or(Error::NotFound(Missing::Cursor))).transpose()?;
        let store = self.0.node.services().sessions.store.clone();
        let mut query = SessionQuery::first(limit + 1);
        query.keys = group.members();
        loop {
            let page = store.list_sessions(query.clone()).await?;
            // A store that does not know of ranges must not show another user's.
            let own = page.sessions.iter().filter(|(key, _)| group.includes(key));
            let later = own.filter(|(key, entry)| {
                after.as_ref().is_none_or(|(at, last)| (entry.updated_at, key) < (*at, last))
            });
            let mut items = Vec::from_iter(later.filter_map(|it| ConversationInfo::of(&it.1)));
            let has_more = items.len() > limit;
            if has_more || page.sessions.len() < query.limit {
                items.truncate(limit);
                let last = items.last().filter(|_| has_more);
                let next = last.map(|last| format!("{}:{}", last.updated_at.as_millis(), last.id));
                return Ok(Page { items, next });
            }
            query.limit = query.limit.saturating_mul(4);
        }
    }

    /// The user's run with this [`id`](RunHandle::id), on any node. A run is kept until 24 hours after
    /// its end.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if the user has no such run. For a message that was submitted in
    /// SQL, it fails as [`Error::Invalid`] if that has been refused, and with a retryable error while
    /// it has to wait.
    pub async fn run(&self, id: &str) -> Result<RunHandle, Error> {
        let user = Principal::User(self.0.user()?.into());
        let id = scope::id("the run's id", id)?;
        submissions::admit_now(&self.0, id).await?;
        let sessions = self.0.node.services().sessions.clone();
        // All but the first follow from a run of the user's, and write to its conversation.
        for source in [RunSource::User, RunSource::Announce, RunSource::Said] {
            let run = sessions.store.run(&RunKey::new(source, id)).await?;
            if let Some(run) =
                run.filter(|run| run.request.requester.principal.as_ref() == Some(&user))
            {
                return Ok(RunHandle::new(self.0.node.clone(), &run));
            }
        }
        Err(Error::NotFound(Missing::Run))
    }

    /// The user's calls that wait for a decision, oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>, Error> {
        self.0.approvals().await
    }

    /// Lets the call behind `approval` run once. Deciding the same again is harmless.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] if the user has no such approval or it has expired, and as
    /// [`Error::AlreadyResolved`] if it has been denied.
    pub async fn approve(&self, approval: &str, by: Reviewer) -> Result<(), Error> {
        self.0.decide(approval, Decision::AllowOnce, by).await
    }

    /// Refuses the call behind `approval`. The model is told the reviewer's reason, and the run goes on.
    ///
    /// # Errors
    ///
    /// As [`approve`](Self::approve).
    pub async fn deny(&self, approval: &str, by: Reviewer) -> Result<(), Error> {
        self.0.decide(approval, Decision::Deny, by).await
    }

    /// Gives a call that the user's client has executed its `result`, and wakes the run. `key` comes
    /// from a [`WaitingCall`](crate::WaitingCall). Giving the same result again is harmless.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::NotFound`] unless the call is the user's and is for a client to execute, as
    /// [`Error::CallExpired`] if it no longer waits, and as [`Error::AlreadyResolved`] if it has another
    /// result.
    pub async fn resolve(&self, key: &str, result: impl Into<Resolution>) -> Result<(), Error> {
        let user = Principal::User(self.0.user()?.into());
        calls::resolve_as(&*self.0.node, &user, key, result.into()).await
    }

    /// What the user has used.
    pub async fn spending(&self) -> Result<Spending, Error> {
        self.0.spending().await
    }

    /// All that is kept about the user, as a stream of items. Each can be serialized, as for one line
    /// of JSON.
    pub fn export(&self) -> Export {
        Export::of(self.0.clone())
    }

    /// Stops the user's runs, and erases all that an [export](Self::export) would give. Once this has
    /// begun it finishes, on any node, even after a crash.
    ///
    /// What the user sends while the erase is under way may be erased too. For 24 hours the store keeps
    /// each run's key, times and usage, and the ids in its session's key.
    ///
    /// # Errors
    ///
    /// Fails as [`Error::TryAgain`] if the erase has begun but is not finished yet.
    pub async fn erase(&self) -> Result<(), Error> {
        self.0.erase().await
    }
}
