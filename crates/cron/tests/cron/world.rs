//! A clock, a store that can fail, and a runner that remembers what it was asked.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_cron::{
    Alert, CronAddParams, CronEvent, CronGetParams, CronJob, CronPatch, CronRun, CronRunsParams,
    CronSortDirection, CronUpdateParams, JobRunner, Report, Scheduler, SchedulerBuilder,
    SchedulerSettings, Slot, WebhookError, Webhooks, schedule,
};
use cheliped_store::{
    Clock, MemoryBus, MemoryRecords, RecordQuery, RecordWrite, Records, StoreError, Versioned,
    WriteError,
};
use cheliped_types::Timestamp;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_mins(1);
pub(crate) const HOUR: Duration = Duration::from_hours(1);
pub(crate) const DAY: Duration = Duration::from_hours(24);

pub(crate) fn utc(text: &str) -> Timestamp {
    schedule::parse_time(text, None, Timestamp::default()).unwrap()
}

/// When every test begins, a Thursday.
pub(crate) fn noon() -> Timestamp {
    utc("2026-01-01 12:00")
}

/// Lets `time` pass on the paused clock, and the work at its very end be done.
pub(crate) async fn pass(time: Duration) {
    tokio::time::sleep(time + Duration::from_millis(1)).await;
}

pub(crate) fn from<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

/// An hourly turn with no delivery, but for `fields`.
pub(crate) fn job_json(fields: Value) -> Value {
    let mut job = json!({"name": "digest", "schedule": every(HOUR), "delivery": {"mode": "none"},
        "payload": {"kind": "agentTurn", "message": "Sum up"}});
    job.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    job
}

pub(crate) fn job(fields: Value) -> CronAddParams {
    from(job_json(fields))
}

pub(crate) fn every(interval: Duration) -> Value {
    json!(schedule::every(interval))
}

pub(crate) fn once(after_noon: Duration) -> Value {
    json!(schedule::at(noon() + after_noon))
}

pub(crate) fn cron(expr: &str) -> Value {
    json!({"kind": "cron", "expr": expr, "staggerMs": 0})
}

pub(crate) async fn add(scheduler: &Scheduler, fields: Value) -> String {
    scheduler.add(job(fields)).await.unwrap().id
}

pub(crate) async fn edit(scheduler: &Scheduler, id: &str, patch: Value) -> CronJob {
    scheduler.update(CronUpdateParams::new(id, from::<CronPatch>(patch))).await.unwrap()
}

pub(crate) async fn get(scheduler: &Scheduler, id: &str) -> CronJob {
    scheduler.get(CronGetParams::new(id)).await.unwrap()
}

/// The oldest first.
pub(crate) async fn history(scheduler: &Scheduler, id: &str) -> Vec<CronRun> {
    let params = CronRunsParams::new().id(id.to_owned()).sort_dir(CronSortDirection::Ascending);
    let entries = scheduler.runs(params.limit(200)).await.unwrap().entries;
    entries.into_iter().map(|entry| entry.run).collect()
}

pub(crate) async fn statuses(scheduler: &Scheduler, id: &str) -> Vec<&'static str> {
    history(scheduler, id).await.iter().map(|run| run.status.unwrap().as_str()).collect()
}

#[derive(Debug)]
pub(crate) struct TestClock {
    origin_ms: AtomicI64,
    started: Instant,
}

impl TestClock {
    /// Moves the time of day, and leaves the timers as they are.
    pub(crate) fn set(&self, now: Timestamp) {
        self.origin_ms.store((now - self.started.elapsed()).as_millis(), SeqCst);
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.origin_ms.load(SeqCst)) + self.started.elapsed()
    }
}

type Script = Box<dyn Fn(&Slot) -> (Duration, Result<Report, StoreError>) + Send>;

/// What outlives a scheduler.
pub(crate) struct World {
    pub(crate) clock: Arc<TestClock>,
    pub(crate) records: Arc<MemoryRecords>,
    bus: Arc<MemoryBus>,
    script: Mutex<Script>,
    pub(crate) offers: Mutex<Vec<Slot>>,
    /// How many runs are alive, and the most that ever were.
    pub(crate) alive: Mutex<(usize, usize)>,
    pub(crate) events: Mutex<Vec<CronEvent>>,
    pub(crate) alerts: Mutex<Vec<Alert>>,
    pub(crate) posts: Mutex<Vec<(String, Value)>>,
    /// What the next posts fail with, the last first.
    pub(crate) post_failures: Mutex<Vec<WebhookError>>,
}

impl World {
    pub(crate) fn new() -> Arc<Self> {
        let clock =
            Arc::new(TestClock { origin_ms: noon().as_millis().into(), started: Instant::now() });
        let (bus, offers, alive, events, alerts, posts, post_failures) = Default::default();
        let records = Arc::new(MemoryRecords::new(clock.clone()));
        let script = Mutex::<Script>::new(Box::new(|_| (Duration::ZERO, Ok(Report::ok()))));
        Arc::new(Self {
            clock,
            records,
            bus,
            script,
            offers,
            alive,
            events,
            alerts,
            posts,
            post_failures,
        })
    }

    /// A world and a scheduler in it.
    pub(crate) fn started() -> (Arc<Self>, Scheduler) {
        let world = Self::new();
        let scheduler = world.node().start();
        (world, scheduler)
    }

    pub(crate) fn node(self: &Arc<Self>) -> SchedulerBuilder {
        self.node_on(self.records.clone())
    }

    pub(crate) fn node_on(self: &Arc<Self>, records: Arc<dyn Records>) -> SchedulerBuilder {
        (Scheduler::builder(records, Host(self.clone())).webhooks(Host(self.clone())))
            .clock(self.clock.clone())
            .bus(self.bus.clone())
            .time_zone("UTC")
    }

    /// The settings of [`node`](Self::node), with `config`.
    pub(crate) fn settings(self: &Arc<Self>, config: Value) -> SchedulerSettings {
        let host = Arc::new(Host(self.clone()));
        SchedulerSettings::new(host.clone())
            .webhooks(Some(host))
            .time_zone("UTC")
            .config(from(config))
    }

    /// Makes each run take `time` and end as `report`.
    pub(crate) fn answer(&self, time: Duration, report: Report) {
        self.script(move |_| (time, Ok(report.clone())));
    }

    pub(crate) fn script(
        &self,
        script: impl Fn(&Slot) -> (Duration, Result<Report, StoreError>) + Send + 'static,
    ) {
        *self.script.lock() = Box::new(script);
    }

    /// When each offered slot started, in seconds after noon.
    pub(crate) fn starts(&self) -> Vec<u64> {
        self.offers.lock().iter().map(|slot| slot.started_at.since(noon()).as_secs()).collect()
    }

    pub(crate) fn actions(&self) -> Vec<&'static str> {
        self.events.lock().iter().map(|event| event.action.as_str()).collect()
    }
}

struct Host(Arc<World>);

struct Alive<'a>(&'a World);

impl Drop for Alive<'_> {
    fn drop(&mut self) {
        self.0.alive.lock().0 -= 1;
    }
}

#[async_trait]
impl JobRunner for Host {
    async fn run(&self, slot: Slot) -> Result<Report, StoreError> {
        let (time, report) = (self.0.script.lock())(&slot);
        self.0.offers.lock().push(slot);
        let _alive = {
            let mut alive = self.0.alive.lock();
            *alive = (alive.0 + 1, alive.1.max(alive.0 + 1));
            Alive(&self.0)
        };
        if !time.is_zero() {
            tokio::time::sleep(time).await;
        }
        report
    }

    async fn vet(&self, job: &CronJob) -> Result<(), String> {
        if job.agent_id.as_deref() == Some("nobody") { Err("no such agent".into()) } else { Ok(()) }
    }

    async fn alert(&self, alert: Alert) -> Result<(), StoreError> {
        self.0.alerts.lock().push(alert);
        Ok(())
    }

    fn changed(&self, event: CronEvent) {
        self.0.events.lock().push(event);
    }
}

#[async_trait]
impl Webhooks for Host {
    async fn post(&self, url: &str, _key: &str, json: Bytes) -> Result<(), WebhookError> {
        self.0.posts.lock().push((url.into(), serde_json::from_slice(&json).unwrap()));
        self.0.post_failures.lock().pop().map_or(Ok(()), Err)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    None,
    Fail,
    /// The call takes effect, and then reports a failure.
    FailAfter,
}

/// One node's way to the store, which counts its calls and fails them by their number.
pub(crate) struct Link {
    records: Arc<MemoryRecords>,
    plan: Box<dyn Fn(usize) -> Fault + Send + Sync>,
    pub(crate) calls: AtomicUsize,
    pub(crate) writes: AtomicUsize,
    pub(crate) rows: AtomicUsize,
}

impl Link {
    pub(crate) fn new(
        world: &World,
        plan: impl Fn(usize) -> Fault + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (calls, writes, rows) = Default::default();
        Arc::new(Self { records: world.records.clone(), plan: Box::new(plan), calls, writes, rows })
    }

    async fn suffer<T, E: From<StoreError>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        // Lets other nodes come between a read and the write that follows it.
        tokio::task::yield_now().await;
        match (self.plan)(self.calls.fetch_add(1, SeqCst)) {
            Fault::None => return call.await,
            Fault::FailAfter => drop(call.await),
            Fault::Fail => {}
        }
        Err(StoreError::Unavailable("an injected fault".into()).into())
    }
}

#[async_trait]
impl Records for Link {
    async fn record(&self, space: &str, key: &str) -> Result<Option<Versioned<Bytes>>, StoreError> {
        self.rows.fetch_add(1, SeqCst);
        self.suffer(self.records.record(space, key)).await
    }

    async fn list_records(
        &self,
        query: RecordQuery,
    ) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError> {
        let rows = self.suffer(self.records.list_records(query)).await?;
        self.rows.fetch_add(rows.len(), SeqCst);
        Ok(rows)
    }

    async fn write_records(&self, writes: Vec<RecordWrite>) -> Result<(), WriteError> {
        self.writes.fetch_add(1, SeqCst);
        self.suffer(self.records.write_records(writes)).await
    }

    async fn prune_records(&self) -> Result<(), StoreError> {
        self.suffer(self.records.prune_records()).await
    }
}
