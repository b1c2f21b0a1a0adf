//! What this node has done since it started. Every label has a fixed set of values.

use std::sync::atomic::AtomicU64;

use cheliped_admission::Run;
use cheliped_agents::Event;
use cheliped_types::{RunSource, TurnEvent};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use tokio::runtime::Handle;

const OUTCOMES: [&str; 5] = ["ok", "error", "aborted", "timeout", "dropped"];
const TOKENS: [&str; 4] = ["input", "output", "cache_read", "cache_write"];
const DELIVERIES: [&str; 4] = ["sent", "suppressed", "failed", "unknown"];
const BUCKET_SECONDS: [f64; 11] = [0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0];

type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;

pub(crate) struct Metrics {
    registry: Registry,
    runs: Counters<2>,
    run_time: Histogram,
    queue_time: Histogram,
    tokens: Counters<1>,
    cost: Counter<f64, AtomicU64>,
    tool_calls: Counters<1>,
    deliveries: Counters<1>,
    running: Gauge,
    connections: Gauge,
    tasks: Gauge,
}

fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// Each series starts at zero, so that its first increase shows in a rate.
fn counters(label: &'static str, values: &[&'static str]) -> Counters<1> {
    let family = Counters::default();
    values.iter().for_each(|value| _ = family.get_or_create(&[(label, *value)]));
    family
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let runs = Counters::default();
        for source in RunSource::ALL.iter().map(|source| source.as_str()).chain(["other"]) {
            for outcome in OUTCOMES {
                _ = runs.get_or_create(&[("source", source), ("outcome", outcome)]);
            }
        }
        let times = || Histogram::new(BUCKET_SECONDS);
        let mut registry = Registry::with_prefix("cheliped");
        let to = &mut registry;
        Self {
            runs: register(to, "runs", "Runs that ended", runs),
            run_time: register(
                to,
                "run_duration_seconds",
                "From a run's start to its end",
                times(),
            ),
            queue_time: register(to, "run_wait_seconds", "From admission to start", times()),
            tokens: register(to, "tokens", "Tokens of model calls", counters("kind", &TOKENS)),
            cost: register(to, "cost_usd", "The known cost of model calls", Counter::default()),
            tool_calls: register(
                to,
                "tool_calls",
                "Tool calls",
                counters("outcome", &["ok", "error"]),
            ),
            deliveries: register(
                to,
                "deliveries",
                "Closed deliveries",
                counters("state", &DELIVERIES),
            ),
            running: register(to, "runs_running", "Runs that are being executed", Gauge::default()),
            connections: register(
                to,
                "connections",
                "Open WebSocket connections",
                Gauge::default(),
            ),
            tasks: register(to, "runtime_tasks", "Tasks on the async runtime", Gauge::default()),
            registry,
        }
    }

    pub(crate) fn count(&self, event: &Event<'_>) {
        match event {
            Event::RunEnded(run) => self.ended(run),
            Event::Used(used) => {
                let amounts = [used.input, used.output, used.cache_read, used.cache_write];
                for (kind, amount) in TOKENS.into_iter().zip(amounts) {
                    self.tokens.get_or_create(&[("kind", kind)]).inc_by(amount);
                }
                self.cost.inc_by(used.dollars());
            }
            Event::Progress(_, TurnEvent::ToolFinished(result)) => {
                let outcome = if result.is_error { "error" } else { "ok" };
                self.tool_calls.get_or_create(&[("outcome", outcome)]).inc();
            }
            Event::Delivered(state) => {
                self.deliveries.get_or_create(&[("state", state.as_str())]).inc();
            }
            _ => {}
        }
    }

    fn ended(&self, run: &Run) {
        let Some(ending) = run.ending() else { return };
        let source = run.key().kind().map_or("other", RunSource::as_str);
        let outcome = cheliped_inspect::standing(run).as_str();
        self.runs.get_or_create(&[("source", source), ("outcome", outcome)]).inc();
        if let Some(started_at) = run.started_at.filter(|_| ending.merged_into.is_none()) {
            self.queue_time.observe(started_at.since(run.accepted_at).as_secs_f64());
            self.run_time.observe(ending.at.since(started_at).as_secs_f64());
        }
    }

    /// All metrics in the OpenMetrics text format, with the counts that are read rather than kept.
    pub(crate) fn encode(&self, running: usize, connections: usize) -> String {
        let tasks = Handle::try_current().map_or(0, |runtime| runtime.metrics().num_alive_tasks());
        for (gauge, value) in
            [(&self.running, running), (&self.connections, connections), (&self.tasks, tasks)]
        {
            gauge.set(value.try_into().unwrap_or(i64::MAX));
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
