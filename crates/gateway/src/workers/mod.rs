//! Turns that remote workers run.
//!
//! The node that has claimed a run keeps its lease, and offers the turn as a job. A worker may then
//! talk to any node: each request names the lease, and the store decides whether that still stands.
//! The job's record holds what must not be lost, and the bus carries the rest.

mod dispatch;
mod erase;
mod pass;
mod serve;

use std::collections::HashSet;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use cheliped_store::{Bus, Records, Table};
use cheliped_types::Token;
use cheliped_types::{Lease, TurnEvent, TurnOutcome, is_default, record};
use cheliped_worker::Turn;
use cheliped_worker::remote::wire::{Signal, line};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) use self::dispatch::dispatch;
pub(crate) use self::erase::erase;
#[cfg(feature = "server")]
pub(crate) use self::{pass::authorize, serve::answer};
use crate::StartError;

/// Every node passes what it hears here on to its workers.
const SIGNALS: &str = "workers";
/// Each status renews a job's token.
const TOKEN_LIFE: Duration = Duration::from_hours(2);
const JOBS: &str = "worker-jobs";
const HOMES: &str = "worker-homes";
const JOB_ID_BYTES: usize = 16;
const MIN_TOKEN_CHARS: usize = 16;

record! {
    /// The `workers` section of the configuration. With it, every turn goes to a remote worker.
    pub struct WorkersConfig {
        /// The secret that workers connect with.
        token: Token,
    } optional {
        /// How often a worker reports that it is alive. The default is 20. After five times that
        /// without a report, its run goes to another.
        status_seconds: Option<NonZeroU64>,
    }
}

pub(crate) struct Workers {
    token: Token,
    status_every: Duration,
    bus: Arc<dyn Bus>,
    jobs: Table<Job>,
    /// The worker that last had each session.
    homes: Table<String>,
    /// The jobs whose leases this gateway holds.
    held: Mutex<HashSet<String>>,
}

/// One attempt at a run.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Job {
    lease: Lease,
    turn: Turn,
    secret: Token,
    worker: Option<String>,
    /// How many it has sent.
    statuses: u64,
    /// What it has sent to the run's own chat.
    said: Vec<String>,
    end: Option<End>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum End {
    Outcome(Box<TurnOutcome>),
    GivenUp,
}

/// For the node that holds a job's lease.
#[derive(Serialize, Deserialize)]
enum News {
    Taken,
    Events(Vec<TurnEvent>),
    Ended,
}

impl Workers {
    pub(crate) fn new(
        config: &WorkersConfig,
        records: Arc<dyn Records>,
        bus: Arc<dyn Bus>,
    ) -> Result<Self, StartError> {
        if config.token.expose().trim().chars().count() < MIN_TOKEN_CHARS {
            return Err(StartError::config(
                "workers.token".into(),
                format!("expected a secret of at least {MIN_TOKEN_CHARS} characters"),
            ));
        }
        Ok(Self {
            token: Token::new(config.token.expose().trim()),
            status_every: Duration::from_secs(
                config.status_seconds.map_or(20, |seconds| seconds.get().min(600)),
            ),
            jobs: Table::new(records.clone(), JOBS).expiring(TOKEN_LIFE),
            homes: Table::new(records, HOMES).expiring(Duration::from_hours(90 * 24)),
            held: Mutex::default(),
            bus,
        })
    }

    fn signal(&self, signal: &Signal) {
        self.bus.publish(SIGNALS, line(signal));
    }

    fn tell(&self, job: &str, news: &News) {
        self.bus.publish(&topic(job), line(news));
    }
}

fn topic(job: &str) -> String {
    format!("job:{job}")
}
