//! Taking input in, and the queue that it waits in.

use std::sync::Arc;
use std::time::Duration;

use cheliped_sessions::{Audience, SystemEvent};
use cheliped_store::Unique;
use cheliped_types::{
    AssistantMessage, Message, Overflow, QueueMode, ReplyPayload, RunKey, Timestamp, text,
};

use super::{Draft, Intake};
use crate::{
    AbortReason, Conversation, Ending, LedgerError, MAX_QUEUE_CAP, Outcome, QueueSettings,
    Requester, Run, RunRequest, RunState, Visibility,
};

/// Bounds what no queue cap counts: runs without queue settings, and merged ones.
const MAX_OPEN_RUNS: usize = 2 * MAX_QUEUE_CAP;
/// A stream of messages holds the first of them back for at most this many debounce windows.
const MAX_DEBOUNCES: u32 = 5;

impl Draft {
    /// Adds a run for `request`, and creates the session if need be.
    ///
    /// # Errors
    ///
    /// Fails as [`QueueFull`](LedgerError::QueueFull), [`Overloaded`](LedgerError::Overloaded) or
    /// [`Draining`](LedgerError::Draining) if the run cannot be taken now, and as
    /// [`Taken`](LedgerError::Taken) if its key is in use. Only the commit finds a key that an
    /// ended run or another session has, and the transaction then fails as `Taken` too.
    pub fn admit(&mut self, request: RunRequest) -> Result<Run, LedgerError> {
        let has_room = match &self.intake {
            Intake::Open { crowding } => !crowding.iter().any(|tenant| tenant == request.tenant()),
            intake => *intake != Intake::Overloaded,
        };
        if !has_room {
            self.check_key(&request.key)?;
            return Err(LedgerError::Overloaded);
        }
        self.follow_up(request)
    }

    /// Adds a run as [`admit`](Self::admit) does, for work that was taken on before. A node that is
    /// overloaded takes the run too.
    pub fn follow_up(&mut self, request: RunRequest) -> Result<Run, LedgerError> {
        self.check_key(&request.key)?;
        if self.intake == Intake::Draining {
            return Err(LedgerError::Draining);
        }
        let mut wait_ms = request.hold_ms.unwrap_or(0);
        match request.queue {
            Some(queue) if queue.mode == QueueMode::Interrupt => {
                self.abort(AbortReason::Interrupt, |run| {
                    !run.request.automated && request.requester.may_abort(&run.request.requester)
                });
            }
            Some(queue) if self.open_runs().any(|run| run.stopping.is_none()) => {
                self.make_room(queue, &request.requester)?;
                // Among messages that only wait for their sender's next, the hold alone decides.
                if request.hold_ms.is_none() || !self.open_runs().all(Run::is_pending) {
                    wait_ms = wait_ms.max(queue.debounce_ms);
                }
            }
            _ => {}
        }
        if self.open_runs().count() >= MAX_OPEN_RUNS {
            return Err(LedgerError::QueueFull);
        }
        if request.visibility != Visibility::Internal {
            self.session.open(match &request.conversation {
                Conversation::Named(id) => Some(id),
                _ => None,
            });
        }
        let ready_at = self.now() + Duration::from_millis(wait_ms);
        Ok(self.add(request, RunState::Queued { ready_at }))
    }

    /// Adds a run that `reply` has already answered, such as a command's. Its input and the reply
    /// show in chat history, unless that would put them in the middle of another run.
    pub fn answer(&mut self, request: RunRequest, reply: &str) -> Result<Run, LedgerError> {
        self.check_key(&request.key)?;
        if request.visibility == Visibility::Full && self.open_runs().all(Run::is_pending) {
            self.session.entry_mut();
            let answer = Message::Assistant(AssistantMessage::from_text(reply));
            for message in [Message::User(request.input.clone()), answer] {
                self.session.append(Some(&request.key), Audience::People, message);
            }
        }
        let ending = Ending::new(Outcome::Ok, self.now()).reply([ReplyPayload::new(reply)]);
        self.deliver(&request, &ending);
        Ok(self.add(request, RunState::Ended(ending)))
    }

    fn check_key(&self, key: &RunKey) -> Result<(), LedgerError> {
        if self.runs.iter().any(|run| run.key() == key) {
            return Err(LedgerError::Taken(Unique::RunKey));
        }
        Ok(())
    }

    fn add(&mut self, request: RunRequest, state: RunState) -> Run {
        let order = self.runs.last().map_or(0, |run| run.order + 1);
        let mut run =
            Run::new(Arc::new(request), self.session.key().clone(), order, self.now(), state);
        run.session_id = self.session.entry().map(|entry| entry.session_id.clone());
        run.unsettled = run.request.needs_settling && !run.is_open();
        self.runs.push(run.clone());
        run
    }

    /// Drops the oldest queued input as `queue` says. Nobody pushes out input that they could not
    /// abort.
    fn make_room(&mut self, queue: QueueSettings, by: &Requester) -> Result<(), LedgerError> {
        let queued: Vec<_> = self.queued().map(|run| run.request.clone()).collect();
        for oldest in queued.iter().take((queued.len() + 1).saturating_sub(queue.cap)) {
            match queue.overflow {
                _ if !by.may_abort(&oldest.requester) => return Err(LedgerError::QueueFull),
                Overflow::New => return Err(LedgerError::QueueFull),
                Overflow::Summarize => {
                    let start = text::preview(&oldest.input.text, 160);
                    let digest =
                        format!("The queue was full, and dropped a message that began {start:?}");
                    let event = SystemEvent::new(digest, self.now());
                    self.session.events_mut().push(event);
                }
                _ => {}
            }
            self.end(&oldest.key, Ending::new(Outcome::Dropped, self.now()));
        }
        Ok(())
    }

    /// The pending runs that queue settings apply to.
    fn queued(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.is_pending() && run.request.queue.is_some())
    }

    /// When the queued run `head` may start: once no more input has come for a while.
    pub(super) fn quiet_at(&self, head: &Run, ready_at: Timestamp) -> Timestamp {
        if !head.is_pending() {
            return ready_at;
        }
        let latest = self.queued().filter_map(|run| match run.state {
            RunState::Queued { ready_at } => Some(ready_at),
            _ => None,
        });
        let window = ready_at.since(head.accepted_at);
        latest
            .last()
            .unwrap_or(ready_at)
            .min(head.accepted_at + window.saturating_mul(MAX_DEBOUNCES))
    }

    /// The queued runs in `mode` that could join the first run now.
    pub(super) fn joinable(&self, mode: QueueMode) -> Vec<RunKey> {
        self.joinable_if(|_, run| run.request.mode() == Some(mode))
    }

    /// The queued runs that came from the first run's sender, each within the hold of the one
    /// before.
    pub(super) fn burst(&self) -> Vec<RunKey> {
        self.joinable_if(|before, run| {
            let hold = Duration::from_millis(before.request.hold_ms.unwrap_or(0));
            run.request.requester == before.request.requester
                && run.accepted_at < before.accepted_at + hold
        })
    }

    /// The queued runs up to the first for which `fits` fails, so that no input overtakes another.
    fn joinable_if(&self, fits: impl Fn(&Run, &Run) -> bool) -> Vec<RunKey> {
        let Some(head) = self.head().filter(|head| head.stopping.is_none()) else {
            return Vec::new();
        };
        let queued = || self.open_runs().skip(1).filter(|run| run.is_pending());
        ([head].into_iter().chain(queued()).zip(queued()))
            .take_while(|(before, run)| {
                fits(before, run) && head.request.can_share_turn(&run.request)
            })
            .map(|(_, run)| run.key().clone())
            .collect()
    }
}
