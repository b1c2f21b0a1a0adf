//! The one way by which a client's request becomes a run.

use std::sync::Arc;

use cheliped_admission::{Draft, Run, RunRequest, Visibility};
use cheliped_sessions::SessionKey;
use cheliped_store::StoreError;

use crate::error::Error;
use crate::events::{Event, SessionChange};
use crate::sessions::Sessions;
use crate::tasks::Tasks;
use crate::uploads::{self, Uploads};

/// Admits requests to the ledger, with their files.
#[derive(Debug)]
pub struct Submitter {
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) tasks: Arc<Tasks>,
}

/// What has become of a request.
#[derive(Debug)]
#[expect(clippy::exhaustive_enums, reason = "a key is free, or it is this request's, or another's")]
pub enum Submitted {
    /// The request has been stored as this run.
    New(Run),
    /// The key was taken by this run, which is the same request.
    Repeat(Run),
    /// The key was taken by another request.
    Conflict,
}

impl Submitted {
    /// The request's run, or [`Error::KeyConflict`].
    pub fn into_run(self) -> Result<Run, Error> {
        match self {
            Self::New(run) | Self::Repeat(run) => Ok(run),
            Self::Conflict => Err(Error::KeyConflict),
        }
    }
}

/// Whether `request`, for `session`, repeats the one that `stored` was admitted for.
pub fn is_repeat(stored: &Run, session: &SessionKey, request: &RunRequest) -> bool {
    if stored.is_erased {
        return stored.session == *session;
    }
    if !stored.request.fingerprint.is_empty() {
        return stored.request.fingerprint == request.fingerprint;
    }
    // In format 1 only `chat.send` has a fingerprint. A command's run may hold just the text's end.
    let is_same_place =
        stored.session == *session || stored.request.visibility == Visibility::Internal;
    is_same_place && request.input.text.ends_with(&stored.request.input.text)
}

impl Submitter {
    /// Stores the files, and then lets `decide` add the run for `request` to the fresh session,
    /// noting what else it changes. A refusal leaves nothing behind, and the key stays free.
    ///
    /// # Errors
    ///
    /// Fails with the error of `decide` or of the store. A key that is taken is no error.
    pub async fn submit(
        &self,
        session: &SessionKey,
        request: &RunRequest,
        uploads: &Uploads,
        mut decide: impl FnMut(&mut Draft, &mut Vec<SessionChange>) -> Result<Run, Error> + Send,
    ) -> Result<Submitted, Error> {
        if let Err(error) = uploads.store(&self.sessions, session).await {
            uploads::discard(&*self.sessions.store, &uploads.attachments).await;
            return Err(error.into());
        }
        let admitted = self.sessions.ledger.transact(session, |draft| {
            let existed = draft.session().entry().is_some();
            let mut changes = Vec::new();
            let run = decide(draft, &mut changes)?;
            if !existed && draft.session().entry().is_some() {
                changes.insert(0, SessionChange::Create);
            }
            Ok((run, changes, draft.open_runs().next().map(|first| first.key().clone())))
        });
        let refusal = match admitted.await {
            Ok((run, changes, first)) => {
                changes.iter().for_each(|&reason| self.sessions.changed(session, reason));
                if changes
                    .iter()
                    .any(|reason| matches!(reason, SessionChange::Reset | SessionChange::New))
                {
                    self.tasks.abandon(session).await;
                }
                if let Some((first, connection)) = first.zip(request.requester.connection.as_ref())
                {
                    self.sessions.observer.notify(Event::Watched(&first, connection));
                }
                return Ok(Submitted::New(run));
            }
            // The run may have been stored, and would then need its files.
            Err(Error::Store(StoreError::Unavailable(cause))) => {
                return Err(Error::Store(StoreError::Unavailable(cause)));
            }
            Err(refusal) => refusal,
        };
        uploads::discard(&*self.sessions.store, &uploads.attachments).await;
        // Whatever would refuse a new run now, one that was stored before has its answer.
        if matches!(refusal, Error::SendBlocked) {
            return Err(refusal);
        }
        match self.sessions.store.run(&request.key).await? {
            Some(stored) if is_repeat(&stored, session, request) => Ok(Submitted::Repeat(stored)),
            Some(_) => Ok(Submitted::Conflict),
            None => Err(refusal),
        }
    }
}
