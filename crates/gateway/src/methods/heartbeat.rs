//! `wake`, `last-heartbeat`, `heartbeats.list` and `set-heartbeats`.

use async_trait::async_trait;
use cheliped_agents::Error;
use cheliped_agents::input::{self, given};
use cheliped_heartbeat::Cause;
use cheliped_protocol::wire::{
    CronWakeMode, Done, HeartbeatEvent, HeartbeatRow, HeartbeatsList, HeartbeatsListParams,
    HeartbeatsSet, LastHeartbeatParams, SetHeartbeatsParams, WakeParams,
};
use cheliped_sessions::SystemEvent;

use super::Handle;
use super::system::SystemMethods;
use crate::caller::Caller;
use crate::present;

#[async_trait]
impl Handle<WakeParams> for SystemMethods {
    async fn handle(&self, params: WakeParams, _: &Caller) -> Result<Done, Error> {
        let text = input::message(&params.text)?;
        if text.is_empty() {
            return Err(Error::invalid("text must not be empty"));
        }
        let session = match (given(&params.session_key), given(&params.agent_id)) {
            (Some(key), agent) => self.sessions.find(key, agent).await?.1,
            (None, agent) => {
                let agent = self.settings.roster.named_or_default(agent)?;
                self.sessions.of_heartbeat(agent.id.as_str()).await?
            }
        };
        if session.is_disposable() {
            return Err(Error::invalid(
                "the session of a job, a sub-agent or a heartbeat cannot be woken",
            ));
        }
        let event = SystemEvent::new(text, self.sessions.now());
        match given(&params.idempotency_key) {
            Some(key) => {
                self.sessions
                    .leave_event_once(&session, event, input::run_key("wake", key)?)
                    .await?
            }
            None => self.sessions.leave_event(&session, event).await?,
        }
        if params.mode == CronWakeMode::Now {
            self.heartbeats.wake(&session, Cause::Request).await?;
        }
        Ok(Done::new())
    }
}

#[async_trait]
impl Handle<LastHeartbeatParams> for SystemMethods {
    async fn handle(
        &self,
        _: LastHeartbeatParams,
        _: &Caller,
    ) -> Result<Option<HeartbeatEvent>, Error> {
        Ok(self.heartbeats.last().await?.as_ref().map(present::heartbeat))
    }
}

#[async_trait]
impl Handle<SetHeartbeatsParams> for SystemMethods {
    async fn handle(
        &self,
        params: SetHeartbeatsParams,
        _: &Caller,
    ) -> Result<HeartbeatsSet, Error> {
        self.heartbeats.set_enabled(params.enabled).await?;
        Ok(HeartbeatsSet::new().enabled(params.enabled))
    }
}

#[async_trait]
impl Handle<HeartbeatsListParams> for SystemMethods {
    async fn handle(&self, _: HeartbeatsListParams, _: &Caller) -> Result<HeartbeatsList, Error> {
        let mut rows = Vec::new();
        for agent in self.settings.roster.iter() {
            let Some(heartbeat) = self.heartbeats.agent(agent.id.as_str()) else { continue };
            let schedule = self.heartbeats.schedule(agent.id.as_str()).await?;
            let every: Option<u64> =
                heartbeat.config.interval().and_then(|it| it.as_millis().try_into().ok());
            let row = HeartbeatRow::new(agent.id.as_str())
                .every_ms(every)
                .next_at(schedule.next_tick())
                .last(schedule.last().map(|last| present::heartbeat(&last.event)));
            rows.push(row);
        }
        Ok(HeartbeatsList::new(self.heartbeats.is_enabled().await?, rows))
    }
}
