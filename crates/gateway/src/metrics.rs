//! What this node has done since it started. Counting takes no lock and allocates nothing, and
//! every label has a fixed set of values.

use std::fmt::{self, Display, Formatter};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cheliped_admission::Run;
use cheliped_delivery::DeliveryState;
use cheliped_types::{TurnEvent, Usage};
use tokio::runtime::Handle;

use crate::Gateway;
use crate::core::Core;
use crate::methods::runs::{SOURCES, standing};

const OUTCOMES: [&str; 5] = ["ok", "error", "aborted", "timeout", "dropped"];
const TOKENS: [&str; 4] = ["input", "output", "cache_read", "cache_write"];
const TOOL_OUTCOMES: [&str; 2] = ["ok", "error"];
const DELIVERIES: [&str; 4] = ["sent", "suppressed", "failed", "unknown"];
/// The upper bounds of a histogram's buckets. The last has none.
const BOUNDS_MS: [u64; 12] =
    [10, 100, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000, 1_800_000, u64::MAX];

#[derive(Default)]
pub(crate) struct Metrics {
    /// By source, and last those of any other.
    runs: [[AtomicU64; OUTCOMES.len()]; SOURCES.len() + 1],
    run_time: Histogram,
    queue_time: Histogram,
    running: AtomicU64,
    tokens: [AtomicU64; TOKENS.len()],
    cost_micros: AtomicU64,
    tool_calls: [AtomicU64; TOOL_OUTCOMES.len()],
    deliveries: [AtomicU64; DELIVERIES.len()],
}

#[derive(Default)]
struct Histogram {
    /// Each counts only what the one before does not.
    buckets: [AtomicU64; BOUNDS_MS.len()],
    sum_ms: AtomicU64,
}

/// Counts as one running run until it is dropped.
pub(crate) struct Running<'a>(&'a AtomicU64);

impl Metrics {
    pub(crate) fn running(&self) -> Running<'_> {
        self.running.fetch_add(1, Relaxed);
        Running(&self.running)
    }

    pub(crate) fn ended(&self, run: &Run) {
        let Some(ending) = run.ending() else { return };
        let source = SOURCES.iter().position(|source| *source == run.key().source());
        if let Some(outcomes) = self.runs.get(source.unwrap_or(SOURCES.len())) {
            count(outcomes, OUTCOMES, standing(run).as_str());
        }
        if let Some(started_at) = run.started_at.filter(|_| ending.merged_into.is_none()) {
            self.queue_time.observe(started_at.millis_since(run.accepted_at));
            self.run_time.observe(ending.at.millis_since(started_at));
        }
    }

    pub(crate) fn used(&self, used: Usage) {
        let amounts = [used.input, used.output, used.cache_read, used.cache_write];
        for (counter, amount) in self.tokens.iter().zip(amounts) {
            counter.fetch_add(amount, Relaxed);
        }
        self.cost_micros.fetch_add(used.cost_micros, Relaxed);
    }

    pub(crate) fn progress(&self, event: &TurnEvent) {
        if let TurnEvent::ToolFinished(result) = event {
            count(&self.tool_calls, TOOL_OUTCOMES, if result.is_error { "error" } else { "ok" });
        }
    }

    pub(crate) fn delivered(&self, state: DeliveryState) {
        count(&self.deliveries, DELIVERIES, state.as_str());
    }
}

fn count<const N: usize>(counters: &[AtomicU64; N], labels: [&str; N], label: &str) {
    if let Some((counter, _)) = counters.iter().zip(labels).find(|(_, own)| *own == label) {
        counter.fetch_add(1, Relaxed);
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Histogram {
    fn observe(&self, ms: u64) {
        if let Some(bucket) = self.buckets.get(BOUNDS_MS.partition_point(|&bound| bound < ms)) {
            bucket.fetch_add(1, Relaxed);
        }
        self.sum_ms.fetch_add(ms, Relaxed);
    }

    fn write(&self, f: &mut Formatter<'_>, name: &str, help: &str) -> fmt::Result {
        head(f, name, "histogram", help)?;
        let mut total = 0;
        for (bucket, bound) in self.buckets.iter().zip(BOUNDS_MS) {
            total += bucket.load(Relaxed);
            let bound: &dyn Display =
                if bound == u64::MAX { &"+Inf" } else { &(bound as f64 / 1e3) };
            writeln!(f, "cheliped_{name}_bucket{{le=\"{bound}\"}} {total}")?;
        }
        writeln!(f, "cheliped_{name}_sum {}", self.sum_ms.load(Relaxed) as f64 / 1e3)?;
        writeln!(f, "cheliped_{name}_count {total}")
    }
}

impl Gateway {
    /// What this gateway has done since it started, in Prometheus's text format. The server
    /// offers the same at `/metrics`.
    pub fn metrics(&self) -> String {
        Exposition(&self.core).to_string()
    }
}

/// The metrics in Prometheus's text format, version 0.0.4.
pub(crate) struct Exposition<'a>(pub(crate) &'a Core);

impl Display for Exposition<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let metrics = &self.0.metrics;
        head(f, "runs_total", "counter", "Runs that ended.")?;
        for (outcomes, source) in metrics.runs.iter().zip(SOURCES.into_iter().chain(["other"])) {
            for (counter, outcome) in outcomes.iter().zip(OUTCOMES) {
                let value = counter.load(Relaxed);
                writeln!(
                    f,
                    "cheliped_runs_total{{source=\"{source}\",outcome=\"{outcome}\"}} {value}"
                )?;
            }
        }
        metrics.run_time.write(f, "run_duration_seconds", "From a run's start to its end.")?;
        metrics.queue_time.write(f, "run_wait_seconds", "From a run's admission to its start.")?;

        for (name, help, label, values, counters) in [
            ("tokens_total", "Tokens of model calls.", "kind", &TOKENS[..], &metrics.tokens[..]),
            ("tool_calls_total", "Tool calls.", "outcome", &TOOL_OUTCOMES, &metrics.tool_calls),
            ("deliveries_total", "Closed deliveries.", "state", &DELIVERIES, &metrics.deliveries),
        ] {
            head(f, name, "counter", help)?;
            for (counter, value) in counters.iter().zip(values) {
                writeln!(f, "cheliped_{name}{{{label}=\"{value}\"}} {}", counter.load(Relaxed))?;
            }
        }

        let dollars = metrics.cost_micros.load(Relaxed) as f64 / 1e6;
        let (running, connections) = (metrics.running.load(Relaxed), self.0.connections.len());
        let tasks = Handle::try_current().map_or(0, |runtime| runtime.metrics().num_alive_tasks());
        for (name, kind, help, value) in [
            (
                "cost_usd_total",
                "counter",
                "The known cost of model calls.",
                &dollars as &dyn Display,
            ),
            ("runs_running", "gauge", "Runs that are being executed.", &running),
            ("connections", "gauge", "Open WebSocket connections.", &connections),
            ("runtime_tasks", "gauge", "Tasks on the async runtime.", &tasks),
        ] {
            head(f, name, kind, help)?;
            writeln!(f, "cheliped_{name} {value}")?;
        }
        Ok(())
    }
}

fn head(f: &mut Formatter<'_>, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(f, "# HELP cheliped_{name} {help}\n# TYPE cheliped_{name} {kind}")
}
