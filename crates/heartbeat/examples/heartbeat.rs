//! A heartbeat without a gateway: wake an agent, and wait for what its check finds.

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_heartbeat::{
    AgentHeartbeat, Answer, Beat, BeatRunner, Cause, Conclusion, DeliveryContext, HeartbeatConfig,
    Heartbeats, Schedule, classify, finalize,
};
use cheliped_sessions::{AgentId, SessionKey};
use cheliped_store::{BoxError, Clock, MemoryRecords, SystemClock};
use cheliped_types::ReplyPayload;

struct DiskCheck;

#[async_trait]
impl BeatRunner for DiskCheck {
    async fn run(
        &self,
        _: &AgentHeartbeat,
        beat: &Beat,
        schedule: &Schedule,
    ) -> Result<Conclusion, BoxError> {
        // A real runner gives `beat.prompt(..)` to a model, and sends `plan.message` to a chat.
        let answer = Answer::new().reply(ReplyPayload::new("The disk is full."));
        let plan = finalize(classify(&answer), beat, schedule, &DeliveryContext::new());
        Ok(plan.conclude(None, SystemClock.now()))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let id = AgentId::new("ops");
    let session = SessionKey::new(&id, "main")?;
    let agent = AgentHeartbeat::new(id, HeartbeatConfig::new().every("1h"), session.clone());

    let heartbeats = Heartbeats::start(Arc::new(MemoryRecords::default()), Arc::new(SystemClock));
    heartbeats.configure(vec![agent], Arc::new(DiskCheck));

    let ticket = heartbeats.wake(&session, Cause::Request).await?;
    let finished = heartbeats.outcome(&ticket).await?.ok_or("the beat left no result")?;
    assert_eq!(finished.event.preview.as_deref(), Some("The disk is full."));
    Ok(())
}
