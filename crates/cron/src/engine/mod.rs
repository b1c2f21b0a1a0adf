//! The loop that finds what is due, and sleeps in between.

mod claim;
mod clock;
mod lease;
mod notify;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cheliped_store::{Bus, Clock, Jump, Reading, StoreError};
use cheliped_types::{Backoff, Timestamp};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::claim::Task;
use self::lease::Lease;
use crate::SchedulerSettings;
use crate::storage::{DUE, HELD, IndexKey, JobStore, timed_key};

const TOPIC: &str = "cron";
/// The longest sleep. It bounds the harm of a lost wake-up and of a clock that jumped.
const POLL: Duration = Duration::from_secs(60);
/// The wait after the store has failed.
const PAUSE: Duration = Duration::from_secs(1);
const STORE_BACKOFF: Backoff = Backoff::new(PAUSE, lease::RENEW_EVERY);
/// How long one step may wait for the store.
const STORE_TIMEOUT: Duration = Duration::from_secs(30);
const PRUNE_EVERY: Duration = Duration::from_hours(1);
const BATCH: usize = 64;

pub(crate) struct Engine {
    pub(crate) store: JobStore,
    pub(crate) clock: Arc<dyn Clock>,
    bus: Arc<dyn Bus>,
    current: Mutex<Snapshot>,
    pub(crate) activity: Activity,
}

/// The settings under which one pass over the due jobs, or one run, takes place.
#[derive(Debug, Clone)]
struct Snapshot {
    settings: Arc<SchedulerSettings>,
    /// When the scheduler started, or was last switched on. Earlier slots fell due in downtime.
    up_since: Timestamp,
}

/// What an engine is doing, and the signals that end it.
#[derive(Default)]
pub(crate) struct Activity {
    /// The runs under way here, by job.
    running: Mutex<BTreeMap<String, Lease>>,
    /// Those of them that only wait, and hold no place.
    waiting: Mutex<BTreeSet<String>>,
    wake: Notify,
    tasks: TaskTracker,
    /// Nothing further is claimed.
    closing: CancellationToken,
    /// Every task ends at once.
    pub(crate) stopped: CancellationToken,
}

/// Spreads out the jobs that fell due before the start, without holding up those that are on time.
#[derive(Debug)]
struct CatchUp {
    since: Instant,
    started: u32,
}

impl CatchUp {
    const BURST: u32 = 5;
    const GAP: Duration = Duration::from_secs(5);
    /// After this, only the limit on concurrent runs paces a backlog.
    const WINDOW: Duration = Duration::from_mins(5);

    fn new() -> Self {
        Self { since: Instant::now(), started: 0 }
    }

    fn wait(&self) -> Duration {
        let turn = Self::GAP * (self.started + 1).saturating_sub(Self::BURST);
        turn.saturating_sub(self.since.elapsed())
    }
}

impl Engine {
    pub(crate) fn start(
        store: JobStore,
        clock: Arc<dyn Clock>,
        bus: Arc<dyn Bus>,
        settings: SchedulerSettings,
    ) -> Arc<Self> {
        let current = Mutex::new(Snapshot { settings: Arc::new(settings), up_since: clock.now() });
        let engine = Arc::new(Self { store, clock, bus, current, activity: Activity::default() });
        engine.spawn(engine.clone().watch());
        engine
    }

    pub(crate) fn settings(&self) -> Arc<SchedulerSettings> {
        self.current.lock().settings.clone()
    }

    fn snapshot(&self) -> Snapshot {
        self.current.lock().clone()
    }

    pub(crate) fn reconfigure(&self, settings: SchedulerSettings) {
        let now = self.clock.now();
        let mut current = self.current.lock();
        if settings.config.is_enabled() && !current.settings.config.is_enabled() {
            current.up_since = now;
        }
        // Dropping the old runner runs the host's code, which must not find the lock held.
        let _old = std::mem::replace(&mut current.settings, Arc::new(settings));
        drop(current);
        self.activity.wake.notify_one();
    }

    /// Claims nothing further.
    pub(crate) fn close(&self) {
        self.activity.closing.cancel();
    }

    /// Has every scheduler on the store look at it now.
    pub(crate) fn wake_all(&self) {
        self.activity.wake.notify_one();
        self.bus.publish(TOPIC, Bytes::new());
    }

    /// Claims nothing further, and waits for the runs under way.
    pub(crate) async fn drain(&self) {
        self.close();
        self.activity.tasks.close();
        self.activity.tasks.wait().await;
    }

    /// Drops the runs under way, and gives up their leases so that a successor need not wait.
    pub(crate) async fn hand_over(&self) {
        self.activity.stopped.cancel();
        self.drain().await;
        let leases = std::mem::take(&mut *self.activity.running.lock());
        for lease in leases.values() {
            if let Err(error) = self.extend(lease, Timestamp::default()).await {
                tracing::warn!(job = lease.job_id, %error, "cannot give up a cron job's lease");
            }
        }
        self.wake_all();
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let stopped = self.activity.stopped.clone();
        self.activity.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = stopped.cancelled() => {}
                () = work => {}
            }
        });
    }

    async fn watch(self: Arc<Self>) {
        let mut wakes = self.bus.subscribe(TOPIC).chain(futures::stream::pending());
        let mut up_since = self.snapshot().up_since;
        let mut catch_up = Some(CatchUp::new());
        let mut prune_at = Instant::now() + PRUNE_EVERY;
        let mut failures = 0_u32;
        let mut reading = Reading::new(self.clock.now());
        // The clock may have gone back while no scheduler ran.
        self.spawn(self.clone().follow_clock());
        let engine = self.clone();
        self.spawn(async move {
            if let Err(error) = engine.store.make_searchable().await {
                tracing::warn!(%error, "until the next start, a search of jobs reads them all");
            }
        });
        while !self.activity.closing.is_cancelled() {
            let now = self.clock.now();
            if std::mem::replace(&mut reading, Reading::new(now)).jump(now) == Some(Jump::Back) {
                self.spawn(self.clone().follow_clock());
            }
            let snapshot = self.snapshot();
            if snapshot.up_since != up_since {
                up_since = snapshot.up_since;
                catch_up = Some(CatchUp::new());
            }
            let wait = match self.start_due_jobs(snapshot, &mut catch_up).await {
                Ok(wait) => {
                    failures = 0;
                    wait
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot start the cron jobs that are due");
                    let pause = STORE_BACKOFF.delay(failures);
                    failures = failures.saturating_add(1);
                    pause
                }
            };
            if prune_at <= Instant::now() {
                prune_at = Instant::now() + PRUNE_EVERY;
                self.spawn(self.clone().prune());
            }
            tokio::select! {
                () = sleep(wait) => {}
                () = self.activity.wake.notified() => {}
                () = self.activity.closing.cancelled() => {}
                _ = wakes.next() => {}
            }
            // One pass answers all the wake-ups so far.
            (0..1024).map_while(|_| wakes.next().now_or_never()).for_each(drop);
        }
    }

    /// Starts what is due, as far as there is room, and says how long to sleep.
    async fn start_due_jobs(
        self: &Arc<Self>,
        snapshot: Snapshot,
        catch_up: &mut Option<CatchUp>,
    ) -> Result<Duration, StoreError> {
        let mut alarm = Alarm::new(self.clock.now());
        let limit = BATCH.saturating_add(snapshot.settings.config.capacity());
        for key in with_store_timeout(self.store.index(HELD, None, limit)).await? {
            if self.activity.running.lock().contains_key(key.id()) {
                continue;
            }
            if lease::has_lapsed(key.time(), self.clock.now()) {
                self.begin(&key, &mut alarm).await;
            } else {
                alarm.wake_by(key.time());
            }
        }
        if snapshot.settings.config.is_enabled() {
            catch_up.take_if(|catch_up| catch_up.since.elapsed() >= CatchUp::WINDOW);
            let after = catch_up.as_ref().map(|_| timed_key(DUE, snapshot.up_since, ""));
            for key in with_store_timeout(self.store.index(DUE, after, BATCH)).await? {
                if key.time() > self.clock.now() {
                    alarm.wake_by(key.time());
                    break;
                }
                self.begin(&key, &mut alarm).await;
            }
            if let Some(pace) = catch_up
                && !self.catch_up(snapshot.up_since, pace, &mut alarm).await?
            {
                *catch_up = None;
            }
        }
        alarm.failure.map_or(Ok(alarm.at.since(self.clock.now()).min(POLL)), Err)
    }

    /// Starts the overdue jobs whose turn it is, and says whether there were any.
    async fn catch_up(
        self: &Arc<Self>,
        up_since: Timestamp,
        pace: &mut CatchUp,
        alarm: &mut Alarm,
    ) -> Result<bool, StoreError> {
        let mut overdue = with_store_timeout(self.store.index(DUE, None, BATCH)).await?;
        overdue.retain(|key| key.time() < up_since);
        for key in &overdue {
            let now = self.clock.now();
            if !pace.wait().is_zero() || key.time() > now {
                alarm.wake_by(key.time().max(now + pace.wait().max(Duration::from_millis(1))));
                break;
            }
            pace.started += u32::from(self.begin(key, alarm).await);
        }
        Ok(!overdue.is_empty())
    }

    /// Claims the job under `key` if there is room, and says whether a run has started. A run that
    /// ends wakes the loop, so a job that must wait needs no alarm.
    async fn begin(self: &Arc<Self>, key: &IndexKey, alarm: &mut Alarm) -> bool {
        let snapshot = self.snapshot();
        let has_room = {
            let running = self.activity.running.lock();
            let at_work = running.len().saturating_sub(self.activity.waiting.lock().len());
            at_work < snapshot.settings.config.capacity() && !running.contains_key(key.id())
        };
        if !has_room || self.activity.closing.is_cancelled() {
            return false;
        }
        let claimed = with_store_timeout(self.claim(key, &snapshot)).await;
        // The index has changed, on this node or another.
        alarm.wake_by(Timestamp::default());
        let Ok(Some(taken)) = claimed.map_err(|error| alarm.failure = Some(error)) else {
            return false;
        };
        let is_run = matches!(taken.task, Task::Run(..));
        let this = self.clone();
        let id = key.id().to_owned();
        self.activity.running.lock().insert(id.clone(), taken.lease.clone());
        self.spawn(async move {
            if AssertUnwindSafe(this.work(taken, &snapshot.settings)).catch_unwind().await.is_err()
            {
                tracing::error!(job = id, "a cron job's runner or webhook panicked");
            }
            this.activity.waiting.lock().remove(&id);
            this.activity.running.lock().remove(&id);
            this.activity.wake.notify_one();
        });
        is_run
    }

    async fn prune(self: Arc<Self>) {
        if let Err(error) = with_store_timeout(self.store.records().prune_records()).await {
            tracing::warn!(%error, "cannot prune the history of cron jobs");
        }
    }
}

/// When to look again.
#[derive(Debug)]
struct Alarm {
    at: Timestamp,
    /// A job that could not be claimed. It does not keep the others from being tried.
    failure: Option<StoreError>,
}

impl Alarm {
    fn new(now: Timestamp) -> Self {
        Self { at: now + POLL, failure: None }
    }

    fn wake_by(&mut self, time: Timestamp) {
        self.at = self.at.min(time);
    }
}

async fn with_store_timeout<T>(
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let silent = |_| Err(StoreError::Unavailable("it does not answer".into()));
    timeout(STORE_TIMEOUT, call).await.unwrap_or_else(silent)
}
