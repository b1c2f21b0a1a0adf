//! The one way by which a client's request becomes a run.

use cheliped_admission::{Draft, LedgerError, Run, RunRequest, Visibility};
use cheliped_protocol::wire::{ChangeReason, Error, ErrorDetails};
use cheliped_sessions::{SessionDraft, SessionKey};
use cheliped_store::StoreError;

use super::refusal::{Refusal, store_failed};
use super::uploads::{self, Uploads};
use crate::caller::Caller;
use crate::core::Core;
use crate::tasks;

pub(crate) enum Submitted {
    New(Run),
    /// The key was taken by this run, which is the same request.
    Repeat(Run),
    /// The key was taken by another request.
    Conflict,
}

impl Submitted {
    pub(crate) fn into_run(self) -> Result<Run, Error> {
        match self {
            Self::New(run) | Self::Repeat(run) => Ok(run),
            Self::Conflict => Err(key_conflict()),
        }
    }
}

pub(crate) fn key_conflict() -> Error {
    Error::invalid("this idempotencyKey was used for another message or session")
        .with(ErrorDetails::new().reason("chat-request-conflict".to_owned()))
}

/// Whether `request`, for `session`, repeats the one that `stored` was admitted for.
pub(crate) fn is_repeat(stored: &Run, session: &SessionKey, request: &RunRequest) -> bool {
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

/// Stores the files, and then lets `decide` add the run for `request` to the fresh session, noting what
/// else it changes. A refusal leaves nothing behind, and the key stays free.
pub(crate) async fn submit(
    core: &Core,
    caller: &Caller,
    session: &SessionKey,
    request: &RunRequest,
    uploads: &Uploads,
    mut decide: impl FnMut(&mut Draft, &mut Vec<ChangeReason>) -> Result<Run, Refusal> + Send,
) -> Result<Submitted, Error> {
    if let Err(error) = uploads.store(core, session).await {
        uploads::discard(&*core.store, &uploads.attachments).await;
        return Err(store_failed(error));
    }
    let admitted = core.ledger.transact(session, |draft| {
        let (existed, mut changes) = (draft.session().entry().is_some(), Vec::new());
        let run = decide(draft, &mut changes)?;
        if !existed && draft.session().entry().is_some() {
            changes.insert(0, ChangeReason::Create);
        }
        Ok((run, changes, draft.open_runs().next().map(|first| first.key().clone())))
    });
    let refusal = match admitted.await {
        Ok((run, changes, first)) => {
            changes.iter().for_each(|&reason| core.session_changed(session, reason));
            if changes
                .iter()
                .any(|reason| matches!(reason, ChangeReason::Reset | ChangeReason::New))
            {
                tasks::abandon(core, session).await;
            }
            if let Some((first, connection)) = first.zip(caller.requester.connection.as_ref()) {
                core.live.watch(&first, connection);
            }
            return Ok(Submitted::New(run));
        }
        // The run may have been stored, and would then need its files.
        Err(Refusal::Ledger(LedgerError::Store(error @ StoreError::Unavailable(_)))) => {
            return Err(store_failed(error));
        }
        Err(refusal) => refusal,
    };
    uploads::discard(&*core.store, &uploads.attachments).await;
    // Whatever would refuse a new run now, one that was stored before has its answer.
    if matches!(refusal, Refusal::Blocked) {
        return Err(refusal.into());
    }
    match core.store.run(&request.key).await.map_err(store_failed)? {
        Some(stored) if is_repeat(&stored, session, request) => Ok(Submitted::Repeat(stored)),
        Some(_) => Ok(Submitted::Conflict),
        None => Err(refusal.into()),
    }
}

pub(crate) fn check_open(session: &SessionDraft) -> Result<(), Error> {
    match session.entry().and_then(|entry| entry.archived_at) {
        Some(_) => Err(Error::invalid(format!(
            "the session {} is archived; restore it with sessions.patch",
            session.key()
        ))),
        None => Ok(()),
    }
}

pub(crate) fn check_send_policy(core: &Core, session: &SessionDraft) -> Result<(), Refusal> {
    core.config
        .session
        .send_policy
        .allows(session.key(), session.entry())
        .then_some(())
        .ok_or(Refusal::Blocked)
}
