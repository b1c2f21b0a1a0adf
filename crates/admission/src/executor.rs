use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_sessions::{Log, SessionEntry, SessionKey, SessionState, TranscriptEntry};
use cheliped_store::StoreError;
use cheliped_types::{CallKey, CallState, CallStep, Lease, Message, RunKey, TurnOutcome};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::{Span, field};

use crate::node::{Slot, StoreRetry};
use crate::{LedgerError, Run};

/// What runs the turns that the ledger claims.
#[async_trait]
pub trait Executor: Send + Sync + 'static {
    /// Works on a run until it is done or [cancelled](Attempt::cancellation).
    ///
    /// The run may have been started before, so it continues from what the transcript holds. An
    /// error gives up this attempt and leaves the run for another. A panic fails the run.
    async fn execute(&self, attempt: &Attempt) -> Result<TurnOutcome, LedgerError>;

    /// Opens the span of an attempt at `run`. The ledger records how the attempt went in its field
    /// `outcome`.
    fn span(&self, run: &Run) -> Span {
        let (session, attempt) = (&run.session, run.token);
        tracing::debug_span!("run", run = %run.key(), %session, attempt, outcome = field::Empty)
    }

    /// Called when this node has committed the end of `run`, for any cause. Must not block.
    fn ended(&self, run: &Run) {
        let _ = run;
    }

    /// Called when this node has committed the entries at `positions` of a transcript. Must not
    /// block.
    fn appended(&self, session: &SessionKey, positions: Range<u64>) {
        let _ = (session, positions);
    }

    /// Called when this node's attempt at `run` is over, whether or not the run is. Must not block.
    fn released(&self, run: &RunKey) {
        let _ = run;
    }
}

/// One node's attempt at a run, under a lease.
///
/// An attempt's methods wait out a failing store for as long as a lease lasts. Once the run has
/// ended or been taken over, they fail as [`Fenced`](LedgerError::Fenced) and change nothing.
pub struct Attempt {
    pub(crate) slot: Arc<Slot>,
    run: Run,
    session: SessionState,
    cancellation: CancellationToken,
    /// The number of the last step. Held while a step is written, so that steps keep their order.
    steps: Mutex<u32>,
}

impl Attempt {
    pub(crate) fn new(slot: Arc<Slot>, run: Run, session: SessionState) -> Self {
        let steps = Mutex::new(run.steps);
        Self { slot, run, session, cancellation: CancellationToken::new(), steps }
    }

    /// The run, as it was claimed.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The run's session, as of the claim.
    pub fn session(&self) -> &SessionState {
        &self.session
    }

    /// The lease under which the attempt runs.
    pub fn lease(&self) -> Lease {
        self.run.lease()
    }

    /// Fires on an abort, at the deadline, on shutdown, and before the lease runs out. The executor
    /// then has a twelfth of a lease to return what it has, and is dropped after that.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// The transcript's entries in `range`. Those that this node has lately written or read come from
    /// its memory.
    pub async fn transcript(&self, range: Range<u64>) -> Result<Vec<TranscriptEntry>, LedgerError> {
        self.retrying(|| self.slot.transcript(range.clone())).await
    }

    /// Adds `messages` to the transcript durably, all or none, and returns its new extent.
    pub async fn record(&self, messages: &[Message]) -> Result<Log, LedgerError> {
        let lease = self.lease();
        let mut step = self.steps.lock().await;
        *step += 1;
        let step = *step;
        self.slot
            .persist(|draft| {
                draft.record(&lease, step, messages)?;
                Ok(draft.session().state().log)
            })
            .await
    }

    /// Takes `step` for each of the open `calls` durably, and returns how they stand. A call is given
    /// by its key and its id.
    pub async fn advance(
        &self,
        calls: &[(CallKey, String)],
        step: &CallStep,
    ) -> Result<Vec<CallState>, LedgerError> {
        let lease = self.lease();
        self.slot.persist(|draft| draft.advance(&lease, calls, step)).await
    }

    /// How many steps the run has recorded, in all of its attempts.
    pub async fn steps(&self) -> u32 {
        *self.steps.lock().await
    }

    /// The session's entry as this node last saw it, which may be newer than the claim.
    pub async fn current_entry(&self) -> Result<Option<SessionEntry>, LedgerError> {
        self.slot.persist(|draft| Ok(draft.session().entry().cloned())).await
    }

    /// Makes a store call that is safe to repeat and repeats it while the store fails, so that a
    /// short outage costs no attempt.
    pub async fn retrying<T, F>(&self, call: impl Fn() -> F) -> Result<T, LedgerError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut retry = StoreRetry::new(&self.slot.node.config());
        loop {
            match call().await {
                Ok(value) => return Ok(value),
                Err(error) => retry.wait_out(error).await?,
            }
        }
    }

    /// Whether input waits to join the turn.
    pub async fn has_steering(&self) -> Result<bool, LedgerError> {
        let lease = self.lease();
        self.slot.persist(|draft| draft.has_steering(&lease)).await
    }

    /// Moves the input that waits to join the turn into the transcript, and returns its extent.
    pub async fn take_steering(&self) -> Result<Log, LedgerError> {
        let lease = self.lease();
        self.slot
            .persist(|draft| {
                draft.steer(&lease)?;
                Ok(draft.session().state().log)
            })
            .await
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Attempt").field(&self.lease()).finish()
    }
}
