//! The driver, on a paused clock.
#![cfg(test)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_heartbeat::*;
use cheliped_sessions::{AgentId, SessionKey};
use cheliped_store::{
    BoxError, Clock, MemoryRecords, RecordQuery, RecordWrite, Records, StoreError, Versioned,
    WriteError,
};
use cheliped_types::Timestamp;
use jiff::tz::{self, TimeZone};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// Starts at midnight UTC, and follows tokio's clock.
#[derive(Debug)]
struct PausedClock(Instant);

impl Clock for PausedClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(1_767_225_600_000) + self.0.elapsed()
    }
}

/// Counts reads, and yields before each write so that nodes conflict.
#[derive(Default)]
struct SharedRecords {
    inner: MemoryRecords,
    reads: AtomicUsize,
}

#[async_trait]
impl Records for SharedRecords {
    async fn record(&self, space: &str, key: &str) -> Result<Option<Versioned<Bytes>>, StoreError> {
        self.reads.fetch_add(1, SeqCst);
        self.inner.record(space, key).await
    }

    async fn list_records(
        &self,
        query: RecordQuery,
    ) -> Result<Vec<(String, Versioned<Bytes>)>, StoreError> {
        self.inner.list_records(query).await
    }

    async fn write_records(&self, writes: Vec<RecordWrite>) -> Result<(), WriteError> {
        tokio::task::yield_now().await;
        self.inner.write_records(writes).await
    }

    async fn prune_records(&self) -> Result<(), StoreError> {
        self.inner.prune_records().await
    }
}

#[derive(Default)]
struct Runner {
    duration: Duration,
    is_busy: AtomicBool,
    is_failing: AtomicBool,
    is_panicking: AtomicBool,
    started: Mutex<Vec<Beat>>,
    completed: AtomicUsize,
    events: Mutex<Vec<HeartbeatEvent>>,
}

impl Runner {
    fn taking(seconds: u64) -> Arc<Self> {
        Arc::new(Self { duration: Duration::from_secs(seconds), ..Self::default() })
    }

    fn numbers(&self) -> Vec<u64> {
        self.started.lock().iter().map(|beat| beat.number).collect()
    }

    fn reports(&self) -> Vec<String> {
        let word =
            |event: &HeartbeatEvent| event.reason.clone().unwrap_or(event.status.to_string());
        self.events.lock().iter().map(word).collect()
    }
}

#[async_trait]
impl BeatRunner for Runner {
    async fn prepare(&self, _: &AgentHeartbeat, beat: Beat) -> Result<(Beat, Situation), BoxError> {
        let situation = Situation::new().has_events(beat.wake.cause != Cause::Tick);
        Ok((beat, situation.is_busy(self.is_busy.load(SeqCst))))
    }

    async fn run(
        &self,
        _: &AgentHeartbeat,
        beat: &Beat,
        _: &Schedule,
    ) -> Result<Conclusion, BoxError> {
        self.started.lock().push(beat.clone());
        assert!(!self.is_panicking.swap(false, SeqCst), "a bug in the runner");
        if self.is_failing.load(SeqCst) {
            return Err("the ledger is down".into());
        }
        sleep(self.duration).await;
        self.completed.fetch_add(1, SeqCst);
        let event = HeartbeatEvent::new(beat.started_at, HeartbeatOutcome::Sent);
        Ok(Conclusion::new(event.preview("Fire")))
    }

    fn reported(&self, event: &HeartbeatEvent) {
        self.events.lock().push(event.clone());
    }
}

struct Cluster {
    records: Arc<SharedRecords>,
    clock: Arc<PausedClock>,
}

impl Cluster {
    fn new() -> Self {
        Self { records: Arc::default(), clock: Arc::new(PausedClock(Instant::now())) }
    }

    fn node(&self, every: &str, runner: &Arc<Runner>) -> Heartbeats {
        let node = Heartbeats::start(self.records.clone(), self.clock.clone());
        node.configure(vec![agent("main", every)], runner.clone());
        node
    }
}

fn agent(id: &str, every: &str) -> AgentHeartbeat {
    let id = AgentId::new(id);
    let session = SessionKey::new(&id, "main").unwrap();
    AgentHeartbeat::new(id, HeartbeatConfig::new().every(every), session)
}

fn session(name: &str) -> SessionKey {
    SessionKey::new(&AgentId::new("main"), name).unwrap()
}

async fn wake(node: &Heartbeats) -> WakeTicket {
    node.wake(&session("main"), Cause::Request).await.unwrap()
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

#[tokio::test(start_paused = true)]
async fn ticks_keep_their_interval_across_a_restart() {
    let cluster = Cluster::new();
    let runner = Runner::taking(1);
    let node = cluster.node("10m", &runner);
    pass(1300).await;
    drop(node);
    let _node = cluster.node("10m", &runner);
    pass(600).await;
    assert_eq!(runner.numbers(), [1, 2, 3]);
    for pair in runner.started.lock().windows(2) {
        assert_eq!(pair[1].started_at.since(pair[0].started_at), Duration::from_mins(10));
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_agent_costs_one_read_a_minute() {
    let cluster = Cluster::new();
    let _node = cluster.node("0", &Runner::taking(0));
    pass(599).await;
    assert_eq!(cluster.records.reads.load(SeqCst), 10);
}

#[tokio::test(start_paused = true)]
async fn wakes_merge_and_their_outcome_arrives_without_polling() {
    let runner = Runner::taking(1);
    let node = Cluster::new().node("0", &runner);
    let began = Instant::now();
    for ticket in [wake(&node).await, wake(&node).await] {
        assert_eq!(node.outcome(&ticket).await.unwrap().unwrap().number, 1);
    }
    assert_eq!(began.elapsed(), Duration::from_millis(1250));
    assert_eq!(node.last().await.unwrap().as_slice(), runner.events.lock().as_slice());
}

#[tokio::test(start_paused = true)]
async fn an_outcome_is_never_that_of_an_earlier_beat_or_another_session() {
    let node = Cluster::new().node("0", &Runner::taking(10));
    wake(&node).await;
    pass(1).await;
    let ticket = wake(&node).await;
    assert_eq!(node.outcome(&ticket).await.unwrap().unwrap().number, 2);
    node.wake(&session("other"), Cause::Request).await.unwrap();
    pass(20).await;
    assert_eq!(node.outcome(&ticket).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_wake_waits_for_a_busy_session_and_says_so_once() {
    let runner = Runner::taking(0);
    runner.is_busy.store(true, SeqCst);
    let node = Cluster::new().node("0", &runner);
    let ticket = wake(&node).await;
    pass(100).await;
    runner.is_busy.store(false, SeqCst);
    node.outcome(&ticket).await.unwrap();
    assert_eq!(runner.reports(), ["requests-in-flight", "sent"]);
}

#[tokio::test(start_paused = true)]
async fn the_driver_applies_the_switch_and_the_active_hours() {
    let runner = Runner::taking(0);
    let node = Cluster::new().node("0", &runner);
    node.set_enabled(false).await.unwrap();
    node.outcome(&wake(&node).await).await.unwrap();
    node.set_enabled(true).await.unwrap();
    for offset in [0, 9] {
        let mut agent =
            agent("main", "0").zones(TimeZone::fixed(tz::offset(offset)), TimeZone::UTC);
        agent.config.active_hours = Some(ActiveHours::new().start("08:00").end("22:00"));
        node.configure(vec![agent], runner.clone());
        node.outcome(&wake(&node).await).await.unwrap();
    }
    assert_eq!(runner.reports(), ["disabled", "quiet-hours", "sent"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_resumes_the_same_beat() {
    let cluster = Cluster::new();
    let runner = Runner::taking(10);
    let node = cluster.node("0", &runner);
    let ticket = wake(&node).await;
    pass(1).await;
    drop(node);
    pass(100).await;
    assert_eq!(runner.completed.load(SeqCst), 0);
    assert!(cluster.node("0", &runner).outcome(&ticket).await.unwrap().is_some());
    let started = runner.started.lock();
    assert_eq!(started[1..], started[..1]);
}

#[tokio::test(start_paused = true)]
async fn a_runner_that_panics_or_fails_is_retried_with_backoff() {
    let runner = Runner::taking(0);
    runner.is_panicking.store(true, SeqCst);
    runner.is_failing.store(true, SeqCst);
    let node = Cluster::new().node("0", &runner);
    let ticket = wake(&node).await;
    pass(10).await;
    runner.is_failing.store(false, SeqCst);
    assert!(node.outcome(&ticket).await.unwrap().is_some());
    assert_eq!(runner.numbers(), [1; 5]);
}

#[tokio::test(start_paused = true)]
async fn a_beat_keeps_its_runner_while_its_agent_is_removed_and_added_back() {
    let old = Runner::taking(10);
    let new = Runner::taking(10);
    let node = Cluster::new().node("0", &old);
    wake(&node).await;
    pass(1).await;
    node.configure(Vec::new(), new.clone());
    pass(1).await;
    node.configure(vec![agent("main", "0")], new.clone());
    node.outcome(&wake(&node).await).await.unwrap();
    assert_eq!([old.numbers(), new.numbers()], [[1], [2]]);
    assert_eq!([old.reports(), new.reports()], [["sent"], ["sent"]]);
    assert_eq!(Arc::strong_count(&old), 1);
}

#[tokio::test(start_paused = true)]
async fn configuring_starts_new_agents_and_stops_removed_ones() {
    let runner = Runner::taking(0);
    let node = Cluster::new().node("10m", &runner);
    pass(1).await;
    node.configure(vec![agent("ops", "10m")], runner.clone());
    pass(700).await;
    assert!(node.agent("main").is_none() && node.agent("ops").is_some());
    assert_eq!(node.schedule("main").await.unwrap().last(), None);
    assert_eq!(runner.numbers(), [1]);

    node.configure(vec![agent("main", "10m")], runner.clone());
    pass(1).await;
    assert!(node.schedule("main").await.unwrap().last().is_some());
}

#[tokio::test(start_paused = true)]
async fn closing_lets_a_beat_finish_and_starts_no_other() {
    let runner = Runner::taking(10);
    let node = Cluster::new().node("1m", &runner);
    wake(&node).await;
    pass(1).await;
    node.close();
    node.configure(vec![agent("main", "1m")], runner.clone());
    wake(&node).await;
    pass(600).await;
    assert_eq!(runner.reports(), ["sent"]);
    assert_eq!(Arc::strong_count(&runner), 1);
}

#[tokio::test(start_paused = true)]
async fn two_nodes_report_each_tick_once() {
    let cluster = Cluster::new();
    let runner = Runner::taking(1);
    let _nodes = [cluster.node("10m", &runner), cluster.node("10m", &runner)];
    pass(1900).await;
    assert_eq!(runner.reports(), ["sent"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_node_drops_a_beat_that_another_has_finished() {
    let cluster = Cluster::new();
    let slow = Runner::taking(100);
    let quick = Runner::taking(1);
    let node = cluster.node("0", &slow);
    let ticket = wake(&node).await;
    pass(1).await;
    let _other = cluster.node("0", &quick);
    let began = Instant::now();
    assert!(node.outcome(&ticket).await.unwrap().is_some());
    assert!(began.elapsed() < Duration::from_secs(5));
    pass(200).await;
    assert_eq!([slow.numbers(), quick.numbers()], [[1], [1]]);
    assert_eq!(slow.completed.load(SeqCst), 0);
    assert_eq!([slow.reports().len(), quick.reports().len()], [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn erasing_drops_the_beat_and_the_text_of_earlier_ones() {
    let runner = Runner::taking(10);
    let node = Cluster::new().node("0", &runner);
    assert_eq!(node.erase(&session("main"), |_| true).await.unwrap(), None);
    node.outcome(&wake(&node).await).await.unwrap();
    let ticket = wake(&node).await;
    pass(1).await;
    let schedule = node.erase(&session("main"), |_| true).await.unwrap().unwrap();
    assert_eq!(schedule.last().unwrap().event.preview, None);
    assert_eq!(node.outcome(&ticket).await.unwrap(), None);
    pass(20).await;
    assert_eq!(runner.completed.load(SeqCst), 1);
}
