//! Runs the heartbeat's beats as turns of the agents.

mod target;
mod turn;

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_delivery::Courier;
use cheliped_heartbeat::{
    AgentHeartbeat, Beat, BeatRunner, Checklist, Conclusion, HeartbeatEvent, Schedule, Situation,
    Wake, is_blank_checklist,
};
use cheliped_sessions::SessionKey;
use cheliped_store::BoxError;

use crate::access::Access;
use crate::events::Event;
use crate::sessions::Sessions;
use crate::settings::Settings;

pub(crate) struct Beats {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) access: Arc<Access>,
    pub(crate) courier: Courier,
}

impl Beats {
    fn checklist(&self, agent: &AgentHeartbeat) -> Option<Checklist> {
        let agent = self.settings.roster.get(agent.id.as_str()).ok()?;
        Some(Checklist::new(agent.workspace.as_ref()?))
    }

    async fn read_checklist(&self, agent: &AgentHeartbeat) -> Option<String> {
        self.checklist(agent)?.read().await
    }
}

#[async_trait]
impl BeatRunner for Beats {
    async fn session(&self, agent: &AgentHeartbeat) -> Result<SessionKey, BoxError> {
        Ok(self.sessions.of_heartbeat(agent.id.as_str()).await?)
    }

    async fn prepare(
        &self,
        agent: &AgentHeartbeat,
        beat: Beat,
    ) -> Result<(Beat, Situation), BoxError> {
        let state = self.sessions.store.session(&beat.wake.session).await?;
        let state = state.map(|state| state.value).unwrap_or_default();
        let (events, leaves_events) = Wake::choose_events(state.events.as_slice());
        let beat = beat.events(events).leaves_events(leaves_events);
        let beat = self.routed(&agent.config, beat, state.entry.as_ref()).await?;
        let checklist = self.read_checklist(agent).await;
        let situation = Situation::new()
            .is_checklist_blank(checklist.as_deref().is_some_and(is_blank_checklist))
            .is_busy(state.entry.is_some_and(|entry| entry.busy))
            .visibility(self.visibility(&beat));
        Ok((beat, situation))
    }

    async fn run(
        &self,
        agent: &AgentHeartbeat,
        beat: &Beat,
        schedule: &Schedule,
    ) -> Result<Conclusion, BoxError> {
        Ok(self.run_beat(agent, beat, schedule).await?)
    }

    fn reported(&self, event: &HeartbeatEvent) {
        self.sessions.observer.notify(Event::Heartbeat(event));
    }
}
