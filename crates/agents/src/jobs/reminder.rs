//! A job whose text goes to a session's heartbeat.

use std::time::Duration;

use cheliped_admission::Draft;
use cheliped_cron::{CronWakeMode, Report, Slot};
use cheliped_heartbeat::{Cause, HeartbeatOutcome, REMINDER};
use cheliped_sessions::{SessionState, SystemEvent};
use cheliped_types::FailureKind;

use super::{JobContext, Jobs, policy, request};
use crate::error::Error;

/// After this the job counts as done. Its event stays until a turn or a beat takes it.
const BEAT_TIMEOUT: Duration = Duration::from_mins(2);

impl Jobs {
    /// Leaves `text` as an event, and unless the job is content with the next beat, sees one
    /// through.
    pub(super) async fn remind(
        &self,
        context: &JobContext<'_>,
        slot: &Slot,
        text: &str,
    ) -> Result<Report, Error> {
        let session = context.session(self).await?;
        let subject = format!("{REMINDER}{}", context.job.id);
        let done = Report::ok().summary(text);
        let late = policy::lateness(slot, &self.settings.config.user_zone());
        let text = late.map_or_else(|| text.to_owned(), |late| format!("{text}\n{late} Say so."));
        let event = SystemEvent::new(text, slot.started_at).context_key(&subject);
        let event = event.route(context.authority.route.clone());
        self.sessions.leave_event_once(&session, event, request::key(slot)).await?;
        if context.job.wake_mode == CronWakeMode::NextHeartbeat {
            return Ok(done);
        }

        let ticket = self.heartbeats.wake(&session, Cause::Cron).await?;
        let is_own = |event: &SystemEvent| event.context_key.as_ref() == Some(&subject);
        let is_taken = |state: &SessionState| !state.events.as_slice().iter().any(is_own);
        let finished = tokio::select! {
            biased;
            taken = self.sessions.ledger.wait_until(&session, is_taken) => taken.map(|()| None)?,
            finished = self.heartbeats.outcome(&ticket) => finished?,
            () = tokio::time::sleep(BEAT_TIMEOUT) => None,
        };
        let Some(finished) = finished else { return Ok(done) };

        // A beat that has dealt with the event has removed it, so one that is left has failed.
        let withdraw = |draft: &mut Draft| {
            let was_taken = is_taken(draft.session().state());
            if !was_taken {
                draft.session_mut().events_mut().retain(|event| !is_own(event));
            }
            Ok::<_, Error>(was_taken)
        };
        if self.sessions.ledger.transact(&session, withdraw).await? {
            return Ok(done);
        }
        let reason = finished.event.reason.unwrap_or_default();
        Ok(match finished.event.status {
            HeartbeatOutcome::Failed => {
                Report::failed(finished.failure.unwrap_or(FailureKind::Unknown), reason)
            }
            _ => Report::skipped(reason),
        })
    }
}
