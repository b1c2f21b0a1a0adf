//! Finding sessions, and the small changes to them that every other service makes.

mod context;
mod deleted;
mod locate;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{
    Draft, Ledger, LedgerError, Requester, Run, RunRequest, Store, Visibility,
};
use cheliped_sessions::{SessionDraft, SessionEntry, SessionKey, SystemEvent};
use cheliped_store::{Clock, StoreError};
use cheliped_types::{RunKey, RunSource, Task, Timestamp, TurnSpec, UserMessage};

pub use self::locate::claim;
use crate::error::Error;
use crate::events::{Event, Observer, SessionChange};
use crate::settings::Settings;

/// How long an answer waits for a running turn to store its text so far. The abort stands anyway.
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

/// The agents' sessions, with the ledger that changes them and the store that holds them.
pub struct Sessions {
    /// The way to change a session, and to wait for a run.
    pub ledger: Ledger,
    /// The way to read sessions, transcripts and runs.
    pub store: Arc<dyn Store>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) observer: Arc<dyn Observer>,
}

impl Sessions {
    /// The time by this node's clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The entry of `session`. `None` if the session does not exist, or has been deleted.
    pub async fn entry(&self, session: &SessionKey) -> Result<Option<SessionEntry>, StoreError> {
        Ok(self.store.session(session).await?.and_then(|state| state.value.entry))
    }

    /// Tells the observer of a `change` that has been committed.
    pub fn changed(&self, session: &SessionKey, change: SessionChange) {
        self.observer.notify(Event::SessionChanged(session, change));
    }

    /// Queues `event` for the next turn or beat of `session`.
    pub async fn leave_event(&self, session: &SessionKey, event: SystemEvent) -> Result<(), Error> {
        let push = |draft: &mut Draft| {
            draft.session_mut().events_mut().push(event.clone());
            Ok(())
        };
        self.ledger.transact(session, push).await
    }

    /// Queues `event`, unless one has been queued under `key`.
    pub async fn leave_event_once(
        &self,
        session: &SessionKey,
        event: SystemEvent,
        key: RunKey,
    ) -> Result<(), Error> {
        // A run that has ended at once holds the key.
        let request = RunRequest::new(key, UserMessage::new(""))
            .visibility(cheliped_admission::Visibility::Internal);
        let push = |draft: &mut Draft| {
            draft.session_mut().events_mut().push(event.clone());
            draft.answer(request.clone(), "")
        };
        self.once(session, push).await
    }

    /// Makes `change`, unless the key of the run that it adds shows that it has been made. So a
    /// step can be taken again after a crash, or by several nodes at once.
    pub(crate) async fn once<T>(
        &self,
        session: &SessionKey,
        change: impl FnMut(&mut Draft) -> Result<T, LedgerError>,
    ) -> Result<(), Error> {
        match self.ledger.transact(session, change).await {
            Ok(_) | Err(LedgerError::Taken(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Makes `text` the agent's next message in `session`, once for each `cause`. It is a run, so
    /// that it never lands in the middle of another.
    pub(crate) async fn say(
        &self,
        session: &SessionKey,
        cause: &Run,
        text: &str,
    ) -> Result<(), Error> {
        let key = RunKey::new(RunSource::Said, &format!("said:{}", cause.key().id()));
        let request = RunRequest::new(key, UserMessage::new(""))
            .spec(
                TurnSpec::new()
                    .task(Task::Say(text.into()))
                    .context(cause.request.spec.context.clone()),
            )
            .requester(cause.request.requester.clone())
            .visibility(Visibility::AnswerOnly)
            .automated(true);
        self.once(session, |draft| draft.follow_up(request.clone())).await
    }

    /// Waits a moment for one session's `aborted` runs, of which only the last can still be
    /// running.
    pub(crate) async fn await_end(&self, aborted: &[RunKey]) {
        if let Some(last) = aborted.last() {
            let _ = tokio::time::timeout(ABORT_TIMEOUT, self.ledger.wait(last)).await;
        }
    }

    /// Resets the session, and if so configured queues a memory flush of the conversation that
    /// ends.
    pub fn start_anew(&self, draft: &mut Draft) {
        let earlier = draft.session().state().log.context();
        // Whoever resets a guest's session, its notes go into the guest's folder.
        let principal = draft.session().entry().and_then(|entry| entry.principal.clone());
        draft.reset();
        if self.settings.config.worker.compaction.memory_flush.on_reset && !earlier.is_empty() {
            let flush = RunRequest::new(
                RunKey::new(RunSource::Flush, &uuid::Uuid::new_v4().to_string()),
                UserMessage::new(""),
            )
            .spec(TurnSpec::new().task(Task::Flush(earlier)))
            .requester(Requester::of(principal.unwrap_or_default()))
            .timeout_ms(self.settings.timeout_ms(None))
            .visibility(Visibility::Internal)
            .automated(true);
            if let Err(error) = draft.follow_up(flush) {
                tracing::warn!(%error, "resetting without a memory flush");
            }
        }
    }
}

/// Fails as [`Error::Archived`] if `session` is archived.
pub fn check_open(session: &SessionDraft) -> Result<(), Error> {
    match session.entry().and_then(|entry| entry.archived_at) {
        Some(_) => Err(Error::Archived(session.key().clone())),
        None => Ok(()),
    }
}

impl fmt::Debug for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sessions").field("ledger", &self.ledger).finish_non_exhaustive()
    }
}
