//! Erasing a session, with all that holds its words.
//!
//! One commit deletes the transcript and adds a run of the source `erase`, which has ended and is
//! unsettled. That run is settled once everything else is gone too. Every step can be redone, so any
//! node finishes an erase that a crash has interrupted. The session may be in use again by then, so
//! the steps leave alone what is younger than that run.

mod outbox;
mod runs;
mod scope;
mod traces;

use std::collections::BTreeSet;

use cheliped_admission::{AbortReason, Draft, Run, RunRequest, Visibility};
use cheliped_protocol::wire::{ChangeReason, Error};
use cheliped_sessions::SessionKey;
use cheliped_store::{StoreError, Table, Version};
use cheliped_types::{RunKey, UserMessage};

pub(crate) use self::scope::Scope;
pub(crate) use self::traces::{note_grant, note_turn};
use crate::core::Core;
use crate::files::{self, Contents};
use crate::methods::{Refusal, abort, store_failed};
use crate::{beats, deleted, tasks, workers};

/// The source of the runs that stand for erases.
const ERASE: &str = "erase";
const BATCH: usize = 64;
/// The key of the one record in [`purges`].
const DUE: &str = "due";

/// Has a record for as long as the store's files may hold erased words.
fn purges(core: &Core) -> Table<Version> {
    Table::new(core.store.clone(), "purges")
}

/// Erases `session` unless `check` refuses, and returns whether the store had such a session.
///
/// The work is done even if it had none, since runs and deliveries outlive a session.
pub(crate) async fn erase(
    core: &Core,
    session: &SessionKey,
    check: impl Fn(&Draft) -> Result<(), Error> + Sync,
) -> Result<bool, Error> {
    let existed = core.store.session(session).await.map_err(store_failed)?.is_some();
    let mark = match begin(core, session, &check).await {
        Err(error) if make_room(core, &error).await => begin(core, session, &check).await?,
        begun => begun?,
    };
    if existed {
        core.session_changed(session, ChangeReason::Delete);
    }
    let finished = match finish(core, &mark).await {
        Err(error) if make_room(core, &error).await => finish(core, &mark).await,
        finished => finished,
    };
    let problems = finished.map_err(|error| unfinished(&error))?;
    purge(core).await.map_err(|error| unfinished(&store_failed(error)))?;
    if problems.is_empty() {
        return Ok(existed);
    }
    let problems = problems.join("; ");
    Err(Error::unavailable(format!("the session is erased from the store, but {problems}")))
}

/// A full store frees its reserve when it is purged. Returns whether another try may succeed.
async fn make_room(core: &Core, error: &Error) -> bool {
    let is_retryable = error.retryable == Some(true);
    if is_retryable && let Err(error) = core.store.purge().await {
        tracing::debug!(%error, "cannot purge the store before an erase");
    }
    is_retryable
}

fn unfinished(cause: &Error) -> Error {
    Error::try_again(format!(
        "the session is gone, but some of its words are still in the store's files ({}); the gateway will go on erasing them",
        cause.message
    ))
}

/// Deletes the transcript, and returns the run that stands for the rest of the work.
async fn begin(
    core: &Core,
    session: &SessionKey,
    check: &(impl Fn(&Draft) -> Result<(), Error> + Sync),
) -> Result<Run, Error> {
    stop(core, session, check).await?;
    prepare(core, session).await.map_err(store_failed)?;
    let key = RunKey::new(ERASE, &uuid::Uuid::new_v4().to_string());
    let mark = RunRequest::new(key, UserMessage::new(""))
        .visibility(Visibility::Internal)
        .needs_settling(true);
    let commit = |draft: &mut Draft| {
        draft.erase();
        Ok::<_, Refusal>(draft.answer(mark.clone(), "")?)
    };
    Ok(core.ledger.transact(session, commit).await?)
}

/// Ends the runs and the background work of `session`, so that nothing writes behind the erase.
async fn stop(
    core: &Core,
    session: &SessionKey,
    check: &(impl Fn(&Draft) -> Result<(), Error> + Sync),
) -> Result<(), Error> {
    let abort = |draft: &mut Draft| {
        check(draft)?;
        // A sub-agent would otherwise report what it has so far to its parent.
        if draft.session().entry().is_some_and(|entry| entry.task.is_some()) {
            draft.session_mut().entry_mut().task = None;
        }
        Ok::<_, Refusal>(draft.abort(AbortReason::Delete, |_| true))
    };
    let aborted = core.ledger.transact(session, abort).await?;
    abort::await_end(core, &aborted).await;
    core.worker.erase(session).await;
    Ok(())
}

/// Deals with what only the session's entry and transcript lead to, while those are still there.
async fn prepare(core: &Core, session: &SessionKey) -> Result<(), StoreError> {
    let contents = Contents::read(&*core.store, session).await?;
    files::release(core, session, &contents.files).await?;
    let current = core.store.session(session).await?.and_then(|state| state.value.entry);
    let entries = current.into_iter().chain(deleted::entry(core, session).await?);
    let routes: Vec<_> = entries.filter_map(|entry| entry.route).collect();
    for route in &routes {
        core.channels.erase(route).await?;
    }
    outbox::erase_unattributed(core, session, &contents.runs, &routes).await?;
    traces::doom_folders(core, session).await
}

/// Erases all else that the erase `mark` covers. Returns why each folder that is left could not be
/// removed. That is not tried again unasked, since the folder may hold newer files by then.
async fn finish(core: &Core, mark: &Run) -> Result<Vec<String>, Error> {
    let mut scope = Scope::new(core, mark);
    beats::erase(core, &scope).await?;
    // Until a sub-agent has been stopped, it can start another.
    loop {
        let found = scope.extend(core).await.map_err(store_failed)?;
        if found.is_empty() {
            break;
        }
        for session in &found {
            traces::note_origin(core, session, scope.root()).await.map_err(store_failed)?;
            stop(core, session, &|_| Ok(())).await?;
            delete_transcript(core, session, |_| true).await?;
        }
    }
    let problems = erase_remains(core, &scope).await.map_err(store_failed)?;
    // A job may be waiting for a run that has ended here.
    core.settling.notify_waiters();

    let due = Version::fresh();
    purges(core).update(DUE, |stored| *stored = Some(due)).await.map_err(store_failed)?;
    core.store.settle_run(mark.key()).await.map_err(store_failed)?;
    Ok(problems)
}

/// The runs and the traces go last, since they are the way to the rest after a crash.
async fn erase_remains(core: &Core, scope: &Scope) -> Result<Vec<String>, StoreError> {
    core.approvals.erase(core, scope).await?;
    workers::erase(core, scope).await?;
    #[cfg(feature = "cron")]
    crate::jobs::erase(core, scope).await?;
    outbox::erase(core, scope).await?;
    files::collect(&core.store, |file| {
        file.sessions.iter().any(|session| scope.covers(session, file.stored_at))
    })
    .await?;

    let mut problems = Vec::new();
    for session in scope.sessions() {
        deleted::forget(core, session).await?;
        problems.extend(traces::remove_folders(core, session, scope.workspaces(session)).await?);
    }
    runs::erase(core, scope).await?;
    Ok(problems)
}

/// Deletes an automation's session with its transcript, its files and its folders, if `is_spare`
/// holds of it. Its runs and the messages that it owes to chats take their own course.
pub(crate) async fn prune(
    core: &Core,
    session: &SessionKey,
    is_spare: impl Fn(&Draft) -> bool + Sync,
) -> Result<bool, Error> {
    if !delete_transcript(core, session, is_spare).await? {
        return Ok(false);
    }
    tasks::abandon(core, session).await;
    traces::doom_folders(core, session).await.map_err(store_failed)?;
    traces::remove_folders(core, session, BTreeSet::new()).await.map_err(store_failed)?;
    deleted::forget(core, session).await.map_err(store_failed)?;
    Ok(true)
}

/// Ends the runs of `session` and deletes its state and its transcript, if `condition` holds of it.
/// Its files are left to be collected.
pub(crate) async fn delete_transcript(
    core: &Core,
    session: &SessionKey,
    condition: impl Fn(&Draft) -> bool + Sync,
) -> Result<bool, Error> {
    let contents = Contents::read(&*core.store, session).await.map_err(store_failed)?;
    files::release(core, session, &contents.files).await.map_err(store_failed)?;
    let delete = |draft: &mut Draft| {
        let was_listed = draft.session().entry().is_some();
        Ok::<_, Refusal>(condition(draft).then(|| draft.erase()).map(|()| was_listed))
    };
    let was_listed = core.ledger.transact(session, delete).await?;
    if was_listed == Some(true) {
        core.session_changed(session, ChangeReason::Delete);
    }
    Ok(was_listed.is_some())
}

/// Finishes the erases that a crash or a failure has interrupted. Returns whether there were any.
pub(crate) async fn finish_interrupted(core: &Core) -> Result<bool, Error> {
    let mut is_any_finished = false;
    for mark in core.store.unsettled_runs(ERASE, BATCH).await.map_err(store_failed)? {
        match finish(core, &mark).await {
            Ok(_) => is_any_finished = true,
            Err(error) => {
                tracing::warn!(session = %mark.session, %error, "cannot finish an erase yet")
            }
        }
    }
    Ok(is_any_finished)
}

/// Has the store rid its files of what has been erased, if that has yet to be done.
pub(crate) async fn purge(core: &Core) -> Result<(), StoreError> {
    let purges = purges(core);
    let Some(due) = purges.get(DUE).await? else { return Ok(()) };
    // What has expired is absent to every search, and is in the files all the same.
    core.store.prune_records().await?;
    core.store.prune_blobs().await?;
    core.store.purge().await?;
    purges.update(DUE, |stored| _ = stored.take_if(|stored| *stored == due)).await
}
