//! The port through which the driver runs beats.

use async_trait::async_trait;
use cheliped_sessions::SessionKey;
use cheliped_store::BoxError;

use crate::agent::AgentHeartbeat;
use crate::beat::{Beat, Cause};
use crate::conclusion::Conclusion;
use crate::event::HeartbeatEvent;
use crate::gate::Situation;
use crate::schedule::Schedule;

/// Runs the beats that [`Heartbeats`](crate::Heartbeats) starts. Only [`run`](Self::run) is
/// required; the [crate's documentation](crate) has an example.
///
/// # Errors
///
/// When a method fails or panics, the driver logs that and tries again, after a pause that grows
/// from one second to 30. The agent's other beats wait meanwhile, so report a failure that would
/// only repeat in the [`Conclusion`] instead.
#[async_trait]
pub trait BeatRunner: Send + Sync + 'static {
    /// Returns the session that ticks are about. Defaults to [`AgentHeartbeat::session`].
    async fn session(&self, agent: &AgentHeartbeat) -> Result<SessionKey, BoxError> {
        Ok(agent.session.clone())
    }

    /// Fills in the events and the route of a beat that may start, and gathers the facts that
    /// decide whether it does. The beat may never start, so this must have no side effect.
    ///
    /// The driver adds to the [`Situation`] whether heartbeats are disabled, the active hours, and
    /// what the beat itself says: that it has events, and why it has no route.
    ///
    /// By default the beat has no events and no route, and every wake is worth a beat.
    async fn prepare(
        &self,
        _agent: &AgentHeartbeat,
        beat: Beat,
    ) -> Result<(Beat, Situation), BoxError> {
        let situation = Situation::new().has_events(beat.wake.cause != Cause::Tick);
        Ok((beat, situation))
    }

    /// Runs `beat` to its end: takes the turn, delivers its alert, and returns what to store.
    ///
    /// This is called again for the same beat after a crash or an error, and may run on several
    /// nodes at once. Give each side effect a key made of the agent's id, `beat.started_at` and
    /// `beat.number`. The driver drops the future once `beat` is no longer the stored one, because
    /// it was erased or another node has finished it.
    async fn run(
        &self,
        agent: &AgentHeartbeat,
        beat: &Beat,
        schedule: &Schedule,
    ) -> Result<Conclusion, BoxError>;

    /// Receives the event of each beat that this node has finished, and of each wake that it has
    /// skipped or postponed for the first time. Must not block. Does nothing by default.
    fn reported(&self, _event: &HeartbeatEvent) {}
}
