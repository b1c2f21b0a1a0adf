//! Nodes on one store, and what goes wrong with them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use cheliped::admission::{Commit, MemoryStore};
use cheliped::protocol::FailureKind;
use cheliped::store::MemoryBus;
use cheliped::wire::{ChatState, Event};
use cheliped::worker::{CancellationToken, ModelError};
use cheliped::{Gateway, GatewayBuilder};
use cheliped_testkit::{
    Access, Fault, FaultyStore, RecordingChannel, Reply, ScriptedModel, TestClock,
};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::workload::{Act, answer};

/// After this nothing more goes wrong, so that every run can end.
const STORM: Duration = Duration::from_mins(10);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Weather {
    Calm,
    OneCrash {
        call: usize,
        took_effect: bool,
    },
    Stormy,
    /// Nodes restart and seldom crash, while the [machine suffers](super::rough).
    Rough,
}

/// One life of a node.
#[derive(Clone)]
pub(super) struct Process {
    pub(super) gateway: Gateway,
    pub(super) died: CancellationToken,
}

pub(super) struct Cluster {
    pub(super) disk: Arc<MemoryStore>,
    pub(super) nodes: Vec<watch::Sender<Option<Process>>>,
    pub(super) weather: Weather,
    pub(super) channel: RecordingChannel,
    /// Every commit that was tried, with the number of the process that tried it.
    pub(super) commits: Mutex<Vec<(usize, Commit)>>,
    /// The id in every ending event.
    pub(super) endings: Mutex<Vec<String>>,
    /// What the tool was asked to do.
    pub(super) deeds: Mutex<BTreeSet<String>>,
    pub(super) outside: super::tenants::Outside,
    /// Broken guarantees that were seen where a panic would be caught.
    pub(super) breaches: Mutex<Vec<String>>,
    pub(super) clock: Arc<TestClock>,
    pub(super) is_full: AtomicBool,
    pub(super) is_model_down: AtomicBool,
    bus: Option<Arc<MemoryBus>>,
    rng: Mutex<Rng>,
    /// Of a thousand store calls.
    fault_rate: u32,
    slots: usize,
    calm_at: Instant,
    calls: AtomicUsize,
    processes: AtomicUsize,
}

impl Cluster {
    pub(super) fn start(seed: u64, weather: Weather) -> Arc<Self> {
        let (mut rng, clock) = (Rng::with_seed(!seed), Arc::new(TestClock::default()));
        let count =
            if matches!(weather, Weather::Stormy | Weather::Rough) { rng.usize(1..=3) } else { 1 };
        let cluster = Arc::new(Self {
            disk: Arc::new(MemoryStore::new(clock.clone())),
            nodes: (0..count).map(|_| watch::Sender::new(None)).collect(),
            bus: rng.bool().then(Arc::default),
            fault_rate: rng.u32(20..300),
            slots: rng.usize(1..=3),
            calm_at: Instant::now() + STORM,
            channel: super::chats::platform(&mut rng),
            rng: Mutex::new(rng),
            commits: Mutex::default(),
            endings: Mutex::default(),
            deeds: Mutex::default(),
            outside: Default::default(),
            breaches: Mutex::default(),
            is_full: AtomicBool::new(false),
            is_model_down: AtomicBool::new(false),
            calls: AtomicUsize::new(0),
            processes: AtomicUsize::new(0),
            weather,
            clock,
        });
        (0..count).for_each(|node| drop(tokio::spawn(cluster.clone().keep_running(node))));
        cluster
    }

    pub(super) fn calls(&self) -> usize {
        self.calls.load(Ordering::SeqCst)
    }

    async fn keep_running(self: Arc<Self>, node: usize) {
        loop {
            let process = self.boot().await;
            let mut events = process.gateway.events();
            self.nodes[node].send_replace(Some(process.clone()));
            let listen = async {
                while let Some(event) = events.recv().await {
                    // Over a bus, one node hears the events of all.
                    if let Event::Chat(event) = &*event
                        && (self.bus.is_none() || node == 0)
                    {
                        self.endings.lock().extend(
                            (event.state != ChatState::Delta).then(|| event.run_id.clone()),
                        );
                    }
                }
            };
            let restart_in = Duration::from_secs(self.rng.lock().u64(10..900));
            let is_restarted = matches!(self.weather, Weather::Stormy | Weather::Rough)
                && Instant::now() + restart_in < self.calm_at;
            let restart = async {
                sleep(restart_in).await;
                process.gateway.shutdown(Duration::from_secs(3)).await;
            };
            tokio::select! {
                biased;
                () = process.died.cancelled() => {}
                () = listen => {}
                () = restart, if is_restarted => {}
            }
            process.died.cancel();
            self.nodes[node].send_replace(None);
            drop(process);
            let downtime = self.rng.lock().u64(1..20_000);
            sleep(Duration::from_millis(downtime)).await;
        }
    }

    async fn boot(self: &Arc<Self>) -> Process {
        let (died, number) =
            (CancellationToken::new(), self.processes.fetch_add(1, Ordering::SeqCst));
        let (cluster, dying) = (self.clone(), died.clone());
        let store = FaultyStore::new(self.disk.clone(), move |access| {
            if let Access::Commit(commit) = access {
                cluster.commits.lock().push((number, commit.clone()));
            }
            if cluster.is_full.load(Ordering::SeqCst) && !matches!(access, Access::Read) {
                return Fault::Full;
            }
            cluster.fault(&dying)
        });
        let mut builder = self.builder().store(store).clock(self.clock.clone());
        if let Some(bus) = &self.bus {
            builder = builder.bus(bus.clone());
        }
        Process { gateway: builder.start().await.unwrap(), died }
    }

    /// Gives every running node its configuration anew.
    pub(super) async fn reload(self: &Arc<Self>) {
        for process in Vec::from_iter(self.nodes.iter().filter_map(|node| node.borrow().clone())) {
            // A node that is shutting down refuses.
            let _ = process.gateway.reload(self.builder()).await;
        }
    }

    fn builder(self: &Arc<Self>) -> GatewayBuilder {
        let watcher = self.clone();
        let script = move |request: &_| {
            if watcher.is_model_down.load(Ordering::SeqCst) {
                return Reply::default().fail(ModelError::new(FailureKind::Overloaded, "down"));
            }
            if let Some(reply) = super::tenants::answer(&watcher, request) {
                return reply;
            }
            watcher.breaches.lock().extend(super::chats::leak(request));
            answer(request)
        };
        super::tenants::equip(self, Gateway::builder())
            .model("mock", ScriptedModel::new(script))
            .tool(Act(self.clone()))
            .channel(super::chats::account(&self.channel))
            .configure(|config| {
                config.agents.defaults.max_concurrent = self.slots.try_into().ok();
                config.messages.queue.cap = Some(3);
                config.messages.queue.overflow = cheliped::protocol::Overflow::Summarize;
            })
    }

    fn fault(&self, died: &CancellationToken) -> Fault {
        if died.is_cancelled() {
            return Fault::Fail;
        }
        let crash = |took_effect| {
            died.cancel();
            if took_effect { Fault::FailAfter } else { Fault::Fail }
        };
        let (this_call, mut rng) = (self.calls.fetch_add(1, Ordering::SeqCst), self.rng.lock());
        match self.weather {
            Weather::OneCrash { call, took_effect } if call == this_call => crash(took_effect),
            Weather::Rough if Instant::now() < self.calm_at && rng.u32(..500) == 0 => {
                crash(rng.bool())
            }
            Weather::Stormy
                if Instant::now() < self.calm_at && rng.u32(..1000) < self.fault_rate =>
            {
                // The long ones outlast a lease, as a paused process or a parted network would.
                let longest = if rng.u8(..6) == 0 { 150_000 } else { 2000 };
                let time = Duration::from_millis(rng.u64(..longest));
                match rng.u8(..21) {
                    0 => crash(rng.bool()),
                    1..6 => Fault::Fail,
                    6..11 => Fault::FailAfter,
                    11..16 => Fault::Delay(time),
                    _ => Fault::DelayAfter(time),
                }
            }
            _ => Fault::None,
        }
    }
}
