//! Moving a run's open calls on: by its worker, and from outside.

use cheliped_types::{CallKey, CallState, CallStep, Lease, Resolution};

use super::Draft;
use crate::{LedgerError, OpenCall, ResolveError};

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
