//! Erasing what heartbeats have seen of a session, and said about it.

use cheliped_admission::Draft;
use cheliped_heartbeat::Beat;
use cheliped_sessions::{AgentId, SessionKey, SessionKind};

use super::{Eraser, Scope};
use crate::error::Error;

impl Eraser {
    /// A beat is never about a sub-agent's or a job's session, so only a root of `scope` matters.
    pub(super) async fn erase_beats(
        &self,
        scope: &Scope,
        erased: &SessionKey,
    ) -> Result<(), Error> {
        let is_erased = |beat: &Beat| scope.covers(&beat.wake.session, beat.started_at);
        let schedule = self.heartbeats.erase(erased, is_erased).await;
        // The transcript holds the latest beat alone, so one that is under way replaces it.
        let idle = schedule?.filter(|schedule| schedule.beat().is_none());
        let Some(schedule) = idle else { return Ok(()) };

        let agent = AgentId::new(erased.agent());
        let session = SessionKind::Heartbeat.key(&agent, "internal")?;
        let serves_no_other = |draft: &Draft| draft.open_runs().all(|run| run.home() == erased);
        if self.delete_transcript(&session, serves_no_other).await?
            && schedule.last().is_none_or(|last| last.session == *erased)
            && let Some(workspace) = self.settings.config.agents.workspace(&agent)
            && let Err(error) = cheliped_worker::remove_session_folder(&workspace, &session).await
        {
            tracing::warn!(%session, %error, "cannot remove the session's folder");
        }
        Ok(())
    }
}
