//! Runs the scheduler's jobs in the gateway.
//!
//! A slot may be offered again at any point, on any node. So the runner keeps no state: each look
//! reads how far the slot has come, and takes the next step under a key that derives from the slot.

mod erase;
mod place;
mod policy;
mod reminder;
mod report;
mod request;
mod turn;

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use cheliped_cron::{
    Alert, Authority, CronError, JobRunner, Report, Scheduler, SchedulerBuilder, Slot,
};
use cheliped_protocol::wire::{
    CronAgentTurn, CronDelivery, CronDeliveryMode, CronEvent, CronJob, CronPatch, CronPayload,
    CronSessionTarget, CronUpdateParams, Error, ErrorCode, Event,
};
use cheliped_sessions::SystemEvent;
use cheliped_store::{Bus, StoreError};
use cheliped_types::{FailureKind, ReplyPayload};
use tokio::sync::{Notify, SetOnce};
use tokio::time::{Instant, timeout};

pub(crate) use self::erase::erase;
use self::place::Place;
pub(crate) use self::place::principal;
use crate::core::{Core, Shared};
use crate::events::Hub;
use crate::methods::cron::refused;
use crate::methods::store_failed;
use crate::{access, beats};

/// The source of jobs' runs, and their lane.
const CRON: &str = "cron";
/// How soon what another node has done is seen.
const POLL: Duration = Duration::from_secs(2);

pub(crate) type SetWebhooks = Box<dyn FnOnce(SchedulerBuilder) -> SchedulerBuilder + Send>;

struct Runner {
    core: Arc<SetOnce<Weak<Core>>>,
    settling: Arc<Notify>,
    hub: Arc<Hub>,
}

/// What this node knows of one offer of a slot. Losing it costs only time.
struct Offer<'a> {
    slot: &'a Slot,
    /// Time limits count from here, so that downtime never does.
    since: Instant,
    /// When the result was first found waiting in the outbox.
    sending_since: Option<Instant>,
    /// The number that the heartbeat gave to a reminder's wake.
    woken: Option<u64>,
}

pub(crate) fn start(
    shared: &Shared,
    bus: Arc<dyn Bus>,
    webhooks: Option<SetWebhooks>,
) -> Scheduler {
    let runner = Runner {
        core: shared.core.clone(),
        settling: shared.settling.clone(),
        hub: shared.hub.clone(),
    };
    let builder = Scheduler::builder(shared.store.clone(), runner)
        .clock(shared.clock.clone())
        .bus(bus)
        .config(shared.config.cron.clone())
        .time_zone(shared.config.session.time_zone.iana_name().unwrap_or("UTC"))
        .default_agent(shared.agents.first().as_str());
    webhooks.into_iter().fold(builder, |builder, set| set(builder)).start()
}

impl Runner {
    async fn core(&self) -> Result<Arc<Core>, Error> {
        self.core
            .wait()
            .await
            .upgrade()
            .ok_or_else(|| Error::unavailable("the gateway has stopped"))
    }

    async fn look(&self, offer: &mut Offer<'_>) -> Result<Option<Report>, Error> {
        let (core, slot) = (self.core().await?, offer.slot);
        let place = Place::of(&core, &slot.job, &slot.authority).await?;
        if !access::stands(&core, place.agent, &place.principal).await.map_err(store_failed)? {
            turn::abandon(&core, slot).await?;
            switch_off(&core, slot.job.id.clone()).await?;
            return Ok(Some(Report::skipped(access::REVOKED)));
        }
        match &slot.job.payload {
            CronPayload::SystemEvent(event) if place.principal.is_owner() => {
                reminder::look(&core, &place, offer, &event.text).await
            }
            // A heartbeat has the owner's authority, so a guest's reminder gets a turn of its own.
            CronPayload::SystemEvent(event) => {
                let mut job = slot.job.clone();
                job.payload = reminder_turn(&event.text).into();
                job.session_target = CronSessionTarget::Current;
                job.delivery = Some(CronDelivery::new(CronDeliveryMode::Announce));
                turn::look(&core, &Place { job: &job, ..place }, offer).await
            }
            _ => turn::look(&core, &place, offer).await,
        }
    }

    /// An alert with no chat to go to waits for the session's next turn.
    async fn tell(&self, alert: Alert) -> Result<(), Error> {
        let core = self.core().await?;
        let place = Place::of(&core, &alert.job, &alert.authority).await?;
        if !access::stands(&core, place.agent, &place.principal).await.map_err(store_failed)? {
            return Ok(());
        }
        match place.alert_route(&core, alert.destination.as_ref()).await? {
            Some(route) => {
                let key = format!("{CRON}-alert:{}", alert.key);
                core.courier
                    .send(&key, route, ReplyPayload::new(alert.text))
                    .await
                    .map_err(store_failed)
            }
            None => {
                let event = SystemEvent::new(alert.text, core.clock.now())
                    .context_key(format!("{CRON}-alert"))
                    .private(place.principal.is_owner());
                beats::leave(&core, &place.session(&core).await?, event).await
            }
        }
    }
}

#[async_trait]
impl JobRunner for Runner {
    async fn run(&self, slot: Slot) -> Result<Report, StoreError> {
        let mut offer =
            Offer { slot: &slot, since: Instant::now(), sending_since: None, woken: None };
        loop {
            let mut settling = pin!(self.settling.notified());
            settling.as_mut().enable();
            match self.look(&mut offer).await {
                Ok(Some(report)) => return Ok(report),
                Ok(None) => {}
                Err(error) if error.code == ErrorCode::InvalidRequest => {
                    return Ok(Report::failed(FailureKind::Format, error.message));
                }
                // The scheduler bounds the whole, and drops this if the store stays down.
                Err(error) => tracing::debug!(job = slot.job.id, %error, "a job is held up"),
            }
            let _ = timeout(POLL, settling).await;
        }
    }

    async fn vet(&self, job: &CronJob) -> Result<(), String> {
        let vet = async {
            let (core, authority) = (self.core().await?, Default::default());
            let place = Place::of(&core, job, &authority).await?;
            place.vet_delivery(&core)?;
            request::vet(&core, &place).await
        };
        vet.await.map_err(|error| error.message)
    }

    async fn alert(&self, alert: Alert) -> Result<(), StoreError> {
        self.tell(alert).await.map_err(|error| StoreError::Unavailable(error.into()))
    }

    fn changed(&self, event: CronEvent) {
        self.hub.publish(Event::Cron(event), &[]);
    }
}

/// The turn that stands in for a reminder whose creator may not wake the heartbeat.
pub(crate) fn reminder_turn(text: &str) -> CronAgentTurn {
    CronAgentTurn::new(format!("Pass this reminder on: {text}"))
}

/// Switches off the jobs whose authority `is_meant` picks.
pub(crate) async fn disable(
    core: &Core,
    is_meant: impl Fn(&Authority) -> bool,
) -> Result<(), Error> {
    for id in core.scheduler.enabled_with(is_meant).await.map_err(refused)? {
        switch_off(core, id).await?;
    }
    Ok(())
}

async fn switch_off(core: &Core, id: String) -> Result<(), Error> {
    let update = CronUpdateParams::new(id, CronPatch::new().enabled(false));
    match core.scheduler.update(update).await {
        Ok(_) | Err(CronError::NotFound(_)) => Ok(()),
        Err(error) => Err(refused(error)),
    }
}

/// Lets go of the runs whose slots were never offered again, as those of a job that was damaged.
pub(crate) async fn settle_forgotten(core: &Core) -> Result<(), Error> {
    let cutoff = core.clock.now() - Duration::from_hours(8 * 24);
    for run in core.store.unsettled_runs(CRON, 256).await.map_err(store_failed)? {
        if run.ending().is_some_and(|ending| ending.at < cutoff) {
            core.store.settle_run(run.key()).await.map_err(store_failed)?;
        }
    }
    Ok(())
}
