//! `wake`, `last-heartbeat` and `set-heartbeats`.

use cheliped_heartbeat::Cause;
use cheliped_protocol::wire::{
    CronWakeMode, Done, Error, HeartbeatEvent, HeartbeatsSet, LastHeartbeatParams,
    SetHeartbeatsParams, WakeParams,
};
use cheliped_sessions::SystemEvent;

use super::input::given;
use super::{Handler, input};
use crate::beats;
use crate::caller::Caller;
use crate::core::Core;

impl Handler for WakeParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Done, Error> {
        let text = input::message(&self.text)?;
        if text.is_empty() {
            return Err(Error::invalid("text must not be empty"));
        }
        let session = match (given(&self.session_key), given(&self.agent_id)) {
            (Some(key), agent) => core.session(key, agent).await?.1,
            (None, agent) => {
                core.beats
                    .of(core.agents.named_or_default(agent)?.id.as_str())?
                    .session(core)
                    .await?
            }
        };
        if session.is_disposable() {
            return Err(Error::invalid(
                "the session of a job, a sub-agent or a heartbeat cannot be woken",
            ));
        }
        beats::leave(core, &session, SystemEvent::new(text, core.clock.now())).await?;
        if self.mode == CronWakeMode::Now {
            beats::wake(core, &session, Cause::Request).await?;
        }
        Ok(Done::new(true))
    }
}

impl Handler for LastHeartbeatParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<Option<HeartbeatEvent>, Error> {
        core.beats.last().await
    }
}

impl Handler for SetHeartbeatsParams {
    async fn handle(self, core: &Core, _: &Caller) -> Result<HeartbeatsSet, Error> {
        core.beats.set_enabled(self.enabled).await?;
        Ok(HeartbeatsSet::new(true, self.enabled))
    }
}
