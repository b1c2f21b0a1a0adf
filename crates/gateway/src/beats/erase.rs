//! Erasing what heartbeats have seen of a session, and said about it.

use cheliped_admission::Draft;
use cheliped_heartbeat::Schedule;
use cheliped_protocol::wire::Error;
use cheliped_sessions::{AgentId, SessionKey};

use super::SESSION;
use crate::core::Core;
use crate::erase::{self, Scope};
use crate::methods::store_failed;

/// A beat is never about a sub-agent's or a job's session, so only the root of `scope` matters.
pub(crate) async fn erase(core: &Core, scope: &Scope) -> Result<(), Error> {
    let erased = scope.root();
    let forget = |stored: &mut Option<Schedule>| {
        let schedule = stored.as_mut()?;
        if schedule.beat().is_some_and(|beat| scope.covers(&beat.wake.session, beat.started_at)) {
            schedule.drop_beat();
        }
        schedule.forget(erased);
        Some(schedule.clone())
    };
    let schedule = core.beats.schedules.update(erased.agent(), forget).await;
    // The transcript holds the latest beat alone, so one that is under way replaces it.
    let idle = schedule.map_err(store_failed)?.filter(|schedule| schedule.beat().is_none());
    let Some(schedule) = idle else { return Ok(()) };
    core.beats.stir(erased.agent());

    let agent = AgentId::new(erased.agent());
    let Ok(session) = SessionKey::new(&agent, SESSION) else { return Ok(()) };
    let serves_no_other = |draft: &Draft| draft.open_runs().all(|run| run.home() == erased);
    if erase::delete_transcript(core, &session, serves_no_other).await?
        && schedule.last().is_none_or(|last| last.session == *erased)
        && let Some(workspace) = core.config.agents.workspace(&agent)
        && let Err(error) = cheliped_worker::remove_session_folder(&workspace, &session).await
    {
        tracing::warn!(%session, %error, "cannot remove the session's folder");
    }
    Ok(())
}
