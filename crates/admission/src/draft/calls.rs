//! Moving a run's open calls on: by its worker, and from outside.

use cheliped_types::{CallKey, CallState, CallStep, Lease, Message, Resolution, ToolResult};

use super::Draft;
use crate::{LedgerError, OpenCall, ResolveError, Run};

impl Draft {
    /// Takes `step` for each of `calls`, which have a key and an id, and returns how they stand.
    pub(crate) fn advance(
        &mut self,
        lease: &Lease,
        calls: &[(CallKey, String)],
        step: &CallStep,
    ) -> Result<Vec<CallState>, LedgerError> {
        let now = self.now();
        let run = self.held(lease)?;
        let mut states = Vec::new();
        for (key, id) in calls {
            // A run of format 1 has not tracked its calls.
            if run.call(key).is_none() {
                run.open_calls.push(OpenCall::new(key.clone(), id));
            }
            for call in run.open_calls.iter_mut().filter(|call| call.key == *key) {
                call.state = std::mem::take(&mut call.state).after(step, now);
                states.push(call.state.clone());
            }
        }
        Ok(states)
    }

    /// Says of each call that `run` ends without having started that it was not run. A call without a
    /// result counts as one of unknown outcome.
    pub(super) fn answer_unstarted_calls(&mut self, run: &Run) {
        let log = self.session.state().log;
        if log.start > run.positions.start || log.end < run.positions.end {
            return;
        }
        // Only the first open call can have started without being stored as started.
        let unstarted = run.open_calls.iter().enumerate().filter(|(index, call)| {
            call.state == CallState::Held || (call.state == CallState::Stored && *index > 0)
        });
        for (_, call) in unstarted {
            let result = ToolResult::new(&call.id, &call.name, "not run: the run had ended");
            let message = Message::ToolResult(result.is_error(true));
            self.session.append_for(
                run.request.requester.principal.as_ref(),
                Some(run.key()),
                run.request.visibility.of_output(&message),
                message,
            );
            let end = self.session.state().log.end;
            let stored = self.runs.iter_mut().filter(|stored| stored.key() == run.key());
            stored.for_each(|stored| stored.positions.end = end);
        }
    }

    /// Gives the call with `key` its result, and wakes its run. The call's tool need not have
    /// returned yet. Giving the same result again changes nothing.
    ///
    /// # Errors
    ///
    /// Fails if no open run of the session has such a call, or the call can take no result.
    pub fn resolve(&mut self, key: &CallKey, resolution: &Resolution) -> Result<(), ResolveError> {
        let now = self.now();
        let run = self.head_mut().ok_or(ResolveError::Unknown)?;
        if run.is_resolved(key, resolution)? {
            return Ok(());
        }
        for call in run.open_calls.iter_mut().filter(|call| call.key == *key) {
            let decision = match &call.state {
                CallState::Deferred(_, until) if *until <= now => {
                    return Err(ResolveError::Expired);
                }
                CallState::Deferred(deferred, _) => deferred.decision.clone(),
                _ => None,
            };
            call.state = CallState::Resolved(resolution.clone(), decision);
        }
        let run = run.key().clone();
        self.wake(&run);
        Ok(())
    }
}
