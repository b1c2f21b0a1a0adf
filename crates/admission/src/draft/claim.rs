//! Starting a run, or starting it again.

use cheliped_sessions::{LastRun, SessionStatus};
use cheliped_types::{Failure, FailureKind, Message, QueueMode, RunKey};

use super::Draft;
use crate::{Conversation, Ending, Outcome, Run, RunRequest, RunState, Visibility};

impl Draft {
    /// Leases the first run to `node` if it is due, or ends it if it must not start again.
    pub(crate) fn claim(&mut self, node: i64) {
        let now = self.now();
        let Some(head) = self.head().filter(|_| self.due_at() <= Some(now)).cloned() else {
            return;
        };
        if let Some(outcome) = self.reason_not_to_start(&head) {
            return self.end(head.key(), Ending::new(outcome, now));
        }
        if head.is_pending() {
            self.choose_conversation(&head.request);
            self.take_input(head.key());
            self.merge(self.burst());
            if head.request.mode() == Some(QueueMode::Collect) {
                self.merge(self.joinable(QueueMode::Collect));
            }
        }
        let expires_at = now + self.config.lease;
        if let Some(head) = self.head_mut() {
            head.end_pause(now);
            head.state = RunState::Running { node, expires_at };
            head.claimed_at = Some(now);
            head.token += 1;
            head.woken = false;
            // Charged now, since a run that kills the process cannot be charged afterwards.
            head.attempts += 1;
        }
    }

    fn reason_not_to_start(&self, run: &Run) -> Option<Outcome> {
        let current = self.session.entry().map(|entry| &entry.session_id);
        let failed = |kind, message: String| Some(Outcome::Error(Failure::new(kind, message)));
        if let Some(reason) = run.stopping {
            Some(Outcome::Aborted(reason))
        } else if run.attempts >= self.config.max_attempts {
            let attempts = run.attempts;
            failed(
                FailureKind::Crashed,
                format!("The run was cut off {attempts} times, and will not be started again."),
            )
        } else if let Conversation::Exactly(id) = &run.request.conversation
            && current != Some(id)
        {
            failed(
                FailureKind::Unknown,
                format!("The conversation {id} ended before the run could start."),
            )
        } else {
            None
        }
    }

    fn choose_conversation(&mut self, request: &RunRequest) {
        if request.visibility == Visibility::Internal {
            return;
        }
        let now = self.now();
        if let Some(entry) = self.session.entry() {
            // Whoever returns to a run that went wrong wants its context, however late.
            let unfinished =
                entry.last_run.as_ref().is_some_and(|last| last.status != SessionStatus::Done);
            let stale = !request.automated
                && !unfinished
                && self.config.sessions.is_stale(self.session.key(), entry, now);
            match &request.conversation {
                Conversation::Exactly(_) => {}
                _ if stale => self.session.rotate(None),
                Conversation::Named(id) if *id != entry.session_id => self.session.rotate(Some(id)),
                _ => {}
            }
        }
        self.session.entry_mut().last_run = Some(LastRun::new(SessionStatus::Running, now));
    }

    /// Moves a pending run's input into the transcript, behind the events that waited for a turn.
    fn take_input(&mut self, key: &RunKey) {
        let now = self.now();
        let Some(run) = self.runs.iter_mut().find(|run| run.key() == key) else { return };
        let request = &run.request;
        let principal = request.requester.principal.as_ref();
        let mut input = request.input.clone();
        if request.visibility == Visibility::Full {
            let reader = principal.cloned().unwrap_or_default();
            let events = self.session.events_mut().consume(&reader, request.deliver_to.as_ref());
            input.preamble.splice(..0, events);
        }
        if request.visibility != Visibility::Internal && !request.automated {
            self.session.entry_mut().last_interaction_at = Some(now);
        }
        let audience = request.visibility.of_input();
        let position = self.session.state().log.end;
        self.session.append_for(principal, Some(key), audience, Message::User(input));
        run.positions = position..position + 1;
        run.started_at = Some(now);
        run.session_id = self.session.entry().map(|entry| entry.session_id.clone());
    }

    /// Gives the first run the input of the runs under `keys`.
    pub(super) fn merge(&mut self, keys: Vec<RunKey>) {
        let Some(into) = self.head().map(|head| head.key().clone()) else { return };
        for key in keys {
            self.take_input(&key);
            if let Some(run) = self.runs.iter_mut().find(|run| *run.key() == key) {
                run.state = RunState::Merged { into: into.clone() };
            }
        }
    }
}
