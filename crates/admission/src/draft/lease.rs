//! What the holder of a lease may do.

use std::time::Duration;

use cheliped_types::{Lease, Message, QueueMode, ReplyPayload, RunKey, TurnOutcome, TurnStatus};

use super::Draft;
use crate::{Ending, LedgerError, Outcome, Run, RunState};

/// How long a run rests after its executor gave up on the store.
const PAUSE: Duration = Duration::from_secs(1);

/// Why a node stopped an executor.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    Abort,
    Deadline,
    Shutdown,
    LeaseLost,
}

impl Draft {
    /// The fence: every write of an attempt passes through here.
    pub(crate) fn held(&mut self, lease: &Lease) -> Result<&mut Run, LedgerError> {
        self.head_mut()
            .filter(|run| matches!(run.state, RunState::Running { .. }) && run.lease() == *lease)
            .ok_or(LedgerError::Fenced)
    }

    /// Returns for how long the holder may now rely on the lease.
    pub(crate) fn renew(&mut self, lease: &Lease) -> Result<Duration, LedgerError> {
        let renewed = self.now() + self.config.lease;
        if let RunState::Running { expires_at, .. } = &mut self.held(lease)?.state {
            *expires_at = renewed;
        }
        Ok(self.config.lease - self.config.grace())
    }

    /// Appends `messages` as step number `step`, unless an earlier try at that step landed.
    pub(crate) fn record(
        &mut self,
        lease: &Lease,
        step: u32,
        messages: &[Message],
    ) -> Result<(), LedgerError> {
        let next = self.session.state().log.end;
        let run = self.held(lease)?;
        if run.steps < step {
            run.steps = step;
            run.postponed_ms = None;
            for (position, message) in (next..).zip(messages) {
                run.positions.end = position + 1;
                run.track_calls(position, message);
                match message {
                    Message::Assistant(_) => run.responded_in = run.token,
                    Message::ToolResult(result) => {
                        run.effects.add(result);
                        // The result of an earlier attempt's call may only say that it was cut off.
                        if run.responded_in == run.token {
                            run.attempts = 1;
                        }
                    }
                    _ => {}
                }
            }
            let request = run.request.clone();
            for message in messages {
                self.session.append_for(
                    request.requester.principal.as_ref(),
                    Some(&lease.run),
                    request.visibility.of_output(message),
                    message.clone(),
                );
            }
        }
        Ok(())
    }

    pub(crate) fn has_steering(&mut self, lease: &Lease) -> Result<bool, LedgerError> {
        self.held(lease)?;
        Ok(!self.joinable(QueueMode::Steer).is_empty())
    }

    pub(crate) fn steer(&mut self, lease: &Lease) -> Result<(), LedgerError> {
        self.held(lease)?;
        self.merge(self.joinable(QueueMode::Steer));
        Ok(())
    }

    /// Lets the run `key` go on if it is parked, or about to be.
    pub fn wake(&mut self, key: &RunKey) {
        let now = self.now();
        let Some(run) = self.head_mut().filter(|run| run.key() == key) else { return };
        match &mut run.state {
            RunState::Parked { until } => *until = now.min(*until),
            _ => run.woken = true,
        }
    }

    /// Ends the run with what its executor reported, or puts it back for another attempt. The attempt
    /// has waited `took` since its last step.
    pub(crate) fn finish(
        &mut self,
        lease: &Lease,
        report: Option<&TurnOutcome>,
        stop: Option<Stop>,
        took: Duration,
    ) -> Result<(), LedgerError> {
        let now = self.now();
        let run = self.held(lease)?;
        // An abort was acknowledged, so it stands even if the answer came in the same moment.
        let outcome = match (run.stopping, report.map(|report| &report.status), stop) {
            (Some(reason), ..) => Outcome::Aborted(reason),
            (_, Some(TurnStatus::Completed), _) => Outcome::Ok,
            (_, Some(TurnStatus::Failed(failure)), _) => Outcome::Error(failure.clone()),
            (_, Some(&TurnStatus::Parked(until)), _) => {
                run.attempts = run.attempts.saturating_sub(1);
                run.parked_by = Some(run.token);
                run.pause(RunState::Parked { until: if run.woken { now } else { until } }, now);
                return Ok(());
            }
            (_, Some(&TurnStatus::Postponed(pause)), _) => {
                run.attempts = run.attempts.saturating_sub(1);
                let waited = u64::try_from((took + pause).as_millis()).unwrap_or(u64::MAX);
                run.postponed_ms = Some(waited.saturating_add(run.postponed_ms.unwrap_or(0)));
                run.pause(RunState::Parked { until: now + pause }, now);
                return Ok(());
            }
            (.., Some(Stop::Deadline)) => Outcome::Timeout,
            (.., Some(Stop::Shutdown)) => {
                run.attempts = run.attempts.saturating_sub(1);
                run.pause(RunState::Queued { ready_at: now }, now);
                return Ok(());
            }
            _ => {
                run.pause(RunState::Queued { ready_at: now + PAUSE }, now);
                return Ok(());
            }
        };
        let mut ending = Ending::new(outcome, now);
        if let Some(report) = report {
            let step = run.steps + 1;
            self.record(lease, step, &report.messages)?;
            let reply = with_effects(self.held(lease)?, &report.reply);
            ending = ending
                .reply(reply)
                .model(report.model.clone())
                .usage(report.usage)
                .compactions(report.compactions);
        }
        self.end(&lease.run, ending);
        Ok(())
    }
}

/// `reply`, with the buttons that a tool has offered, and with those parts marked that `run` has
/// already sent to its chat.
fn with_effects(run: &Run, reply: &[ReplyPayload]) -> Vec<ReplyPayload> {
    let complete = |part: &ReplyPayload| {
        let mut sent = run.effects.messages.iter();
        match part.is_tool_answer {
            true => part.clone().buttons(run.effects.buttons.clone()),
            false => part.clone().is_repeat(sent.any(|it| it.text.trim() == part.text.trim())),
        }
    };
    reply.iter().map(complete).collect()
}
