//! Erasing a session, with all that holds its words.
//!
//! One commit deletes the transcript and adds a run of the source `erase`, which has ended and is
//! unsettled. That run is settled once everything else is gone too. Every step can be redone, so
//! any node finishes an erase that a crash has interrupted. The session may be in use again by
//! then, so the steps leave alone what is younger than that run.

mod beats;
#[cfg(feature = "cron")]
mod jobs;
mod outbox;
mod runs;
mod scope;
mod users;

use std::collections::BTreeSet;
use std::sync::Arc;

use cheliped_admission::files::{self, Contents};
use cheliped_admission::{AbortReason, Draft, Run, RunRequest, Visibility};
use cheliped_budget::Meter;
use cheliped_delivery::{Courier, RoomHistory};
use cheliped_heartbeat::Heartbeats;
use cheliped_remote::Workers;
use cheliped_sessions::SessionKey;
use cheliped_store::{StoreError, Table, Version};
use cheliped_types::{RunKey, RunSource, UserMessage};

use self::scope::Scope;
use crate::approvals::Approvals;
use crate::error::Error;
use crate::events::SessionChange;
use crate::sessions::Sessions;
use crate::settings::Settings;
use crate::tasks::Tasks;
use crate::traces;

const BATCH: usize = 64;
/// The key of the one record in [`purges`].
const DUE: &str = "due";

/// Erases sessions from every place that holds their words.
#[derive(Debug)]
pub struct Eraser {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) courier: Courier,
    pub(crate) heartbeats: Heartbeats,
    pub(crate) workers: Workers,
    pub(crate) meter: Arc<Meter>,
    #[cfg(feature = "cron")]
    pub(crate) scheduler: cheliped_cron::Scheduler,
}

impl Eraser {
    /// Has a record for as long as the store's files may hold erased words.
    fn purges(&self) -> Table<Version> {
        Table::new(self.sessions.store.clone(), "purges")
    }

    /// Erases `session` unless `check` refuses, and returns whether the store had such a session.
    /// A [group key](SessionKey::members) erases all that its tenant or its user has.
    ///
    /// The work is done even if it had none, since runs and deliveries outlive a session. Fails as
    /// [`Error::TryAgain`] if the session is gone but the rest has to be finished later.
    pub async fn erase(
        &self,
        session: &SessionKey,
        check: impl Fn(&Draft) -> Result<(), Error> + Sync,
    ) -> Result<bool, Error> {
        let existed = self.sessions.store.session(session).await?.is_some();
        let mark = match self.begin(session, &check).await {
            Err(error) if self.make_room(&error).await => self.begin(session, &check).await?,
            begun => begun?,
        };
        if existed {
            self.sessions.changed(session, SessionChange::Delete);
        }
        let marks = [mark];
        let finished = match self.finish(&marks).await {
            Err(error) if self.make_room(&error).await => self.finish(&marks).await,
            finished => finished,
        };
        let problems = finished.map_err(|error| unfinished(&error))?;
        self.purge().await.map_err(|error| unfinished(&error.into()))?;
        if problems.is_empty() {
            return Ok(existed);
        }
        let problems = problems.join("; ");
        Err(Error::Unavailable(format!("the session is erased from the store, but {problems}")))
    }

    /// A full store frees its reserve when it is purged. Returns whether another try may succeed.
    async fn make_room(&self, error: &Error) -> bool {
        let is_retryable = error.is_retryable();
        if is_retryable && let Err(error) = self.sessions.store.purge().await {
            tracing::debug!(%error, "cannot purge the store before an erase");
        }
        is_retryable
    }

    /// Deletes the transcript, and returns the run that stands for the rest of the work.
    async fn begin(
        &self,
        session: &SessionKey,
        check: &(impl Fn(&Draft) -> Result<(), Error> + Sync),
    ) -> Result<Run, Error> {
        self.stop(session, check).await?;
        self.prepare(session).await?;
        self.mark(session, &|_| Ok(())).await
    }

    /// Deletes the transcript and adds the run that stands for the rest, unless `check` refuses.
    async fn mark(
        &self,
        session: &SessionKey,
        check: &(impl Fn(&Draft) -> Result<(), Error> + Sync),
    ) -> Result<Run, Error> {
        let key = RunKey::new(RunSource::Erase, &uuid::Uuid::new_v4().to_string());
        let mark = RunRequest::new(key, UserMessage::new(""))
            .visibility(Visibility::Internal)
            .needs_settling(true);
        let commit = |draft: &mut Draft| {
            check(draft)?;
            draft.erase();
            Ok::<_, Error>(draft.answer(mark.clone(), "")?)
        };
        self.sessions.ledger.transact(session, commit).await
    }

    /// Ends the runs and the background work of `session`, so that nothing writes behind the erase.
    async fn stop(
        &self,
        session: &SessionKey,
        check: &(impl Fn(&Draft) -> Result<(), Error> + Sync),
    ) -> Result<(), Error> {
        let abort = |draft: &mut Draft| {
            check(draft)?;
            // A sub-agent would otherwise report what it has so far to its parent.
            if draft.session().entry().is_some_and(|entry| entry.task.is_some()) {
                draft.session_mut().entry_mut().task = None;
            }
            Ok::<_, Error>(draft.abort(AbortReason::Delete, |_| true))
        };
        let aborted = self.sessions.ledger.transact(session, abort).await?;
        self.sessions.await_end(&aborted).await;
        self.settings.worker.erase(session).await;
        Ok(())
    }

    /// Deals with what only the session's entry and transcript lead to, while those are still
    /// there.
    async fn prepare(&self, session: &SessionKey) -> Result<(), StoreError> {
        let contents = Contents::read(&*self.sessions.store, session).await?;
        files::release(&self.sessions.store, session, &contents.files, self.sessions.now()).await?;
        let current = self.sessions.entry(session).await?;
        let entries = current.into_iter().chain(self.sessions.deleted_entry(session).await?);
        let routes: Vec<_> = entries.filter_map(|entry| entry.route).collect();
        for route in &routes {
            RoomHistory::new(self.sessions.store.clone()).erase(route).await?;
        }
        // Format 1 has no tenants, and this reads the whole outbox.
        if !session.is_for_users() {
            outbox::erase_unattributed(&self.sessions, session, &contents.runs, &routes).await?;
        }
        self.courier.wake();
        traces::mark_folders_for_removal(&self.sessions, session).await
    }

    /// Erases all else that the erases `marks` cover. Returns why each folder that is left could not
    /// be removed. That is not tried again unasked, since the folder may hold newer files by then.
    async fn finish(&self, marks: &[Run]) -> Result<Vec<String>, Error> {
        let Some(first) = marks.first() else { return Ok(Vec::new()) };
        let mut scope = Scope::new(&self.sessions, marks);
        if first.session.is_for_users() {
            Box::pin(self.stop_users(&mut scope)).await?;
        } else {
            self.erase_beats(&scope, &first.session).await?;
        }
        // Until a sub-agent has been stopped, it can start another.
        loop {
            let found = scope.extend(&self.sessions).await?;
            if found.is_empty() {
                break;
            }
            for session in &found {
                traces::note_origin(&self.sessions, session, &first.session).await?;
                self.stop(session, &|_| Ok(())).await?;
                self.delete_transcript(session, |_| true).await?;
            }
        }
        let mut problems = self.erase_remains(&scope).await?;
        problems.extend(self.erase_user_data(&scope).await?);

        let due = Version::fresh();
        self.purges().update(DUE, |stored| *stored = Some(due)).await?;
        // The first goes last, since the traces of the others' descendants name it.
        for mark in marks.iter().rev() {
            self.sessions.store.settle_run(mark.key()).await?;
        }
        Ok(problems)
    }

    /// The runs and the traces go last, since they are the way to the rest after a crash.
    async fn erase_remains(&self, scope: &Scope) -> Result<Vec<String>, StoreError> {
        self.approvals.erase(scope.grants(), |session, time| scope.covers(session, time)).await?;
        let sessions: Vec<_> = scope.sessions().cloned().collect();
        self.workers.erase(|run| scope.has_run(run), &sessions).await?;
        #[cfg(feature = "cron")]
        self.erase_job_history(scope).await?;
        outbox::erase(&self.sessions, scope).await?;
        // A delivery that waited behind an erased one may be due.
        self.courier.wake();
        files::collect(&self.sessions.store, |file| {
            file.sessions.iter().any(|session| scope.covers(session, file.stored_at))
        })
        .await?;

        let mut problems = Vec::new();
        for session in scope.sessions() {
            self.sessions.forget_deleted(session).await?;
            problems.extend(
                traces::remove_folders(&self.sessions, session, scope.workspaces(session)).await?,
            );
        }
        runs::erase(&self.sessions, scope).await?;
        Ok(problems)
    }

    /// Deletes an automation's session with its transcript, its files and its folders, if
    /// `is_spare` holds of it. Its runs and the messages that it owes to chats take their own
    /// course.
    pub(crate) async fn prune(
        &self,
        session: &SessionKey,
        is_spare: impl Fn(&Draft) -> bool + Sync,
    ) -> Result<bool, Error> {
        if !self.delete_transcript(session, is_spare).await? {
            return Ok(false);
        }
        self.tasks.abandon(session).await;
        traces::mark_folders_for_removal(&self.sessions, session).await?;
        traces::remove_folders(&self.sessions, session, BTreeSet::new()).await?;
        self.sessions.forget_deleted(session).await?;
        Ok(true)
    }

    /// Ends the runs of `session` and deletes its state and its transcript, if `condition` holds of
    /// it. Its files are left to be collected.
    pub(crate) async fn delete_transcript(
        &self,
        session: &SessionKey,
        condition: impl Fn(&Draft) -> bool + Sync,
    ) -> Result<bool, Error> {
        let contents = Contents::read(&*self.sessions.store, session).await?;
        files::release(&self.sessions.store, session, &contents.files, self.sessions.now()).await?;
        let delete = |draft: &mut Draft| {
            let was_listed = draft.session().entry().is_some();
            Ok::<_, Error>(condition(draft).then(|| draft.erase()).map(|()| was_listed))
        };
        let was_listed = self.sessions.ledger.transact(session, delete).await?;
        if was_listed == Some(true) {
            self.sessions.changed(session, SessionChange::Delete);
        }
        Ok(was_listed.is_some())
    }

    /// Finishes the erases that a crash or a failure has interrupted. Returns whether there were
    /// any.
    pub(crate) async fn finish_interrupted(&self) -> Result<bool, Error> {
        let mut is_any_finished = false;
        for mark in self.sessions.store.unsettled_runs(RunSource::Erase.as_str(), BATCH).await? {
            match self.finish(std::slice::from_ref(&mark)).await {
                Ok(_) => is_any_finished = true,
                Err(error) => {
                    tracing::warn!(session = %mark.session, %error, "cannot finish an erase yet")
                }
            }
        }
        Ok(is_any_finished)
    }

    /// Has the store rid its files of what has been erased, if that has yet to be done.
    pub(crate) async fn purge(&self) -> Result<(), StoreError> {
        let purges = self.purges();
        let Some(due) = purges.get(DUE).await? else { return Ok(()) };
        // What has expired is absent to every search, and is in the files all the same.
        self.sessions.store.prune_records().await?;
        self.sessions.store.prune_blobs().await?;
        self.sessions.store.purge().await?;
        purges.update(DUE, |stored| _ = stored.take_if(|stored| *stored == due)).await
    }
}

fn unfinished(cause: &Error) -> Error {
    Error::TryAgain(format!(
        "the session is gone, but some of its words are still in the store's files ({cause}); the gateway will go on erasing them"
    ))
}
