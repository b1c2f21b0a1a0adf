use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cheliped_sessions::SessionKey;
use cheliped_store::setback;
use cheliped_types::{
    Failure, Lease, ModelRef, ReplyPayload, RunKey, StopReason, Timestamp, ToolEffects, Usage,
    is_default, record, words,
};
use serde::{Deserialize, Serialize};

use crate::{ClosedCall, OpenCall, Pause, PauseCause, RunRequest};

const MAX_PAUSES: usize = 32;

record! {
    /// One row of the ledger.
    pub struct Run {
        /// What was asked for.
        request: Arc<RunRequest>,
        /// The session that the run belongs to.
        session: SessionKey,
        /// The run's position among the session's open runs.
        order: u64,
        /// When the run was admitted.
        accepted_at: Timestamp,
        /// How the run stands.
        state: RunState,
    } optional {
        /// When a node should next look at the run. Only the first open run of a session has this.
        due_at: Option<Timestamp>,
        /// When the run's input joined the transcript.
        started_at: Option<Timestamp>,
        /// When the latest attempt began.
        claimed_at: Option<Timestamp>,
        /// The conversation that the run joined.
        session_id: Option<String>,
        /// The fencing token of the latest lease.
        token: u64,
        /// How many times the run was started since it last finished a round of tool calls, apart
        /// from starts that a shutdown gave back.
        attempts: u32,
        /// The token of the attempt that has stored the latest response.
        responded_in: u64,
        /// When the open run's state last changed, unless it has not since the run was admitted.
        changed_at: Option<Timestamp>,
        /// How many steps the run has recorded.
        steps: u32,
        /// The part of the transcript that holds the run's input and its steps so far.
        positions: Range<u64>,
        /// The run's stored calls that have no result yet.
        open_calls: Vec<OpenCall>,
        /// The run's deferred calls that have a result.
        closed_calls: Vec<ClosedCall>,
        /// What the run's tool calls have done, in all of its attempts.
        effects: ToolEffects,
        /// Set when the run is told to stop, while its executor still holds it.
        stopping: Option<AbortReason>,
        /// The token of the latest attempt that left the run parked.
        parked_by: Option<u64>,
        /// How many milliseconds the run has waited for its model, if it has recorded no step since
        /// it was postponed.
        postponed_ms: Option<u64>,
        /// When the last attempt gave the run back, until the next one begins.
        paused_at: Option<Timestamp>,
        /// The latest times in which the run stood still between two attempts.
        pauses: Vec<Pause>,
        /// True if the run was woken while it was running, so that it must not stay parked.
        woken: bool,
        /// True if the run has ended and its source has yet to act on that.
        unsettled: bool,
        /// True if the run's session has been erased, so that its input and its reply are gone.
        is_erased: bool,
    }

    /// How a run ended.
    pub struct Ending {
        /// The run's one final state.
        outcome: Outcome,
        /// When the run ended.
        at: Timestamp,
    } optional {
        /// The run's answer, or as much of it as there was.
        reply: Vec<ReplyPayload>,
        /// The model that was asked last.
        model: Option<ModelRef>,
        /// The tokens and the money that the run used.
        usage: Usage,
        /// How many times the run compacted the conversation.
        compactions: u32,
        /// The run that took this one's input, whose outcome and reply these are.
        merged_into: Option<RunKey>,
    }
}

/// How a run stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum RunState {
    /// The run waits for its turn.
    #[non_exhaustive]
    Queued {
        /// The run does not start before this time.
        ready_at: Timestamp,
    },
    /// A node holds the run's lease.
    #[non_exhaustive]
    Running {
        /// The id of the node that holds the lease.
        node: i64,
        /// When any other node may take the run over.
        expires_at: Timestamp,
    },
    /// The run waits, without a lease or a place in a lane, to be woken.
    #[non_exhaustive]
    Parked {
        /// The run goes on at this time in any case.
        until: Timestamp,
    },
    /// Another run has taken this run's input, and the two will end together.
    #[non_exhaustive]
    Merged {
        /// The run that has taken the input.
        into: RunKey,
    },
    /// The run is over.
    Ended(Ending),
}

/// A run's final state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Outcome {
    /// The run has an answer.
    Ok,
    /// The run failed.
    Error(Failure),
    /// The run was told to stop.
    Aborted(AbortReason),
    /// The run reached its deadline.
    Timeout,
    /// The run gave way in a full queue.
    Dropped,
}

words! {
    /// What told a run to stop.
    pub enum AbortReason {
        /// A request to abort the run.
        Rpc = "rpc",
        /// A stop command in the chat.
        Stop = "stop",
        /// Newer input in interrupt mode.
        Interrupt = "interrupt",
        /// A reset of the run's session.
        Reset = "reset",
        /// The deletion of the run's session.
        Delete = "delete",
        /// The abort of the parent run.
        Parent = "parent",
    }
}

impl RunState {
    /// A run that waits for its turn, for a store's tests.
    pub fn queued(ready_at: Timestamp) -> Self {
        Self::Queued { ready_at }
    }

    /// A run whose lease `node` holds, for a store's tests.
    pub fn running(node: i64, expires_at: Timestamp) -> Self {
        Self::Running { node, expires_at }
    }
}

impl Run {
    /// The run's key.
    pub fn key(&self) -> &RunKey {
        &self.request.key
    }

    /// The session that the run works for: its home if it has one, and otherwise its own session.
    pub fn home(&self) -> &SessionKey {
        self.request.home.as_ref().map_or(&self.session, |home| &home.session)
    }

    /// How the run ended, or `None` while it is open.
    pub fn ending(&self) -> Option<&Ending> {
        match &self.state {
            RunState::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    /// Whether the run has not ended.
    pub fn is_open(&self) -> bool {
        self.ending().is_none()
    }

    /// Whether the run's input still waits outside the transcript.
    pub fn is_pending(&self) -> bool {
        self.is_open() && self.started_at.is_none()
    }

    /// Whether the run waits for an approval or for a deferred result.
    pub fn is_parked(&self) -> bool {
        matches!(self.state, RunState::Parked { .. })
    }

    /// Whether the attempt before the latest left the run parked.
    pub fn is_unparked(&self) -> bool {
        self.parked_by.is_some_and(|token| token + 1 == self.token)
    }

    /// Lets any node take the run over at once. For a store that knows the lease's holder is dead.
    pub fn expire_lease(&mut self) {
        if let RunState::Running { expires_at, .. } = &mut self.state {
            *expires_at = Timestamp::default();
            self.due_at = Some(*expires_at);
        }
    }

    /// By how much the clock, which reads `now`, has gone back since the run's state was set.
    pub(crate) fn setback(&self, now: Timestamp) -> Option<Duration> {
        setback(self.changed_at.unwrap_or(self.accepted_at), now)
    }

    /// Makes the run wait no longer than it was meant to, if the clock has gone back.
    pub(crate) fn follow_clock(&mut self, now: Timestamp) {
        if let Some(by) = self.setback(now)
            && let RunState::Queued { ready_at: time }
            | RunState::Running { expires_at: time, .. }
            | RunState::Parked { until: time } = &mut self.state
        {
            *time = *time - by;
        }
    }

    pub(crate) fn lease(&self) -> Lease {
        Lease::new(self.key().clone(), self.token)
    }
}

impl Run {
    /// The pause that the run is in, up to `now`, unless an attempt is at work or none has begun.
    pub fn current_pause(&self, now: Timestamp) -> Option<Pause> {
        let cause = match self.state {
            RunState::Parked { .. } if self.parked_by == Some(self.token) => PauseCause::Parked,
            RunState::Parked { .. } => PauseCause::Outage,
            RunState::Running { expires_at, .. } if expires_at <= now => PauseCause::Crash,
            RunState::Queued { .. } if self.token > 0 => PauseCause::Handover,
            _ => return None,
        };
        Some(Pause::new(cause, self.paused_at.or(self.changed_at).unwrap_or(self.accepted_at), now))
    }

    /// Leaves the run in `state` until its next attempt.
    pub(crate) fn pause(&mut self, state: RunState, now: Timestamp) {
        (self.state, self.paused_at) = (state, Some(now));
    }

    /// Notes the current pause as over.
    pub(crate) fn end_pause(&mut self, now: Timestamp) {
        self.pauses.extend(self.current_pause(now));
        self.paused_at = None;
        self.pauses.drain(..self.pauses.len().saturating_sub(MAX_PAUSES));
    }
}

impl Ending {
    /// What cut the reply short, if it is not whole.
    pub fn cut_by(&self) -> Option<StopReason> {
        self.reply.last()?.cut_by
    }

    /// The reply's texts, as paragraphs.
    pub fn text(&self) -> String {
        let texts = self.reply.iter().map(|payload| payload.text.as_str());
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}

impl Outcome {
    /// Why there is no answer, for people.
    pub fn problem(&self) -> Option<String> {
        match self {
            Self::Ok => None,
            Self::Error(failure) => Some(failure.message.clone()),
            Self::Aborted(_) => Some("aborted".into()),
            Self::Timeout => Some(
                "The run reached its time limit, which is the request's timeout or else \
                 agents.defaults.timeoutSeconds."
                    .into(),
            ),
            Self::Dropped => Some(
                "The message was dropped because the session's queue was full (messages.queue.cap)."
                    .into(),
            ),
        }
    }
}
