//! A month of jobs and beats across the start of daylight saving time, on nodes that crash.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use cheliped::Gateway;
use cheliped::admission::MemoryStore;
use cheliped::delivery::{Account, ChannelInfo, Format, Markup};
use cheliped::protocol::Timestamp;
use cheliped::store::Clock;
use cheliped::wire::*;
use cheliped::worker::CancellationToken;
use cheliped_testkit::{
    Access, Fault, FaultyStore, RecordingChannel, Reply, ScriptedModel, TestClock,
};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::json;

use crate::automation::input;
use crate::world::{from, merged, pass, secs};

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
/// 2026-02-20 at midnight in New York.
const START: i64 = 1_771_563_600_000;
/// New York's clocks go from two to three on this day after the start.
const CHANGE: i64 = 16;
const DAYS: i64 = 30;

/// Each job's name and settings, and the times at which it must fall due.
fn jobs() -> Vec<(&'static str, serde_json::Value, Vec<i64>)> {
    let daily = |minutes: i64| {
        let shift =
            move |day| if day > CHANGE || (day == CHANGE && minutes >= 180) { HOUR } else { 0 };
        Vec::from_iter((0..DAYS).map(|day| START + day * DAY + minutes * 60_000 - shift(day)))
    };
    let cron = |expr: &str| json!({ "schedule": { "kind": "cron", "expr": expr, "tz": "America/New_York" } });
    let mut in_gap = daily(150);
    in_gap[CHANGE as usize] = START + CHANGE * DAY + 2 * HOUR;
    let reminder =
        json!({ "payload": { "kind": "systemEvent", "text": "[ferns]" }, "delivery": null });
    vec![
        ("gap", cron("30 2 * * *"), in_gap),
        (
            "prompt",
            merged(cron("15 9 * * *"), json!({ "maxLatenessMs": 600_000 })),
            daily(9 * 60 + 15),
        ),
        ("ferns", merged(cron("45 18 * * *"), reminder), daily(18 * 60 + 45)),
    ]
}

struct Month {
    clock: Arc<TestClock>,
    disk: Arc<MemoryStore>,
    channel: RecordingChannel,
    model: ScriptedModel,
    rng: Arc<Mutex<Rng>>,
    /// The time of the first try at each run, by its key.
    runs: Arc<Mutex<BTreeMap<String, i64>>>,
}

impl Month {
    /// A node that dies at one of its writes, by a chance of `risk` in a hundred.
    async fn boot(&self, risk: u8) -> (Gateway, CancellationToken) {
        let (died, rng, runs, clock) =
            (CancellationToken::new(), self.rng.clone(), self.runs.clone(), self.clock.clone());
        let dying = died.clone();
        let store = FaultyStore::new(self.disk.clone(), move |access| match access {
            _ if dying.is_cancelled() => Fault::Fail,
            Access::Read => Fault::None,
            _ => {
                if let Access::Commit(commit) = access {
                    commit.new_runs.iter().for_each(|run| {
                        _ = runs
                            .lock()
                            .entry(run.key().to_string())
                            .or_insert(clock.now().as_millis())
                    });
                }
                let roll = rng.lock().u8(..200);
                if roll < 2 * risk {
                    dying.cancel();
                    return if roll % 2 == 0 { Fault::Fail } else { Fault::FailAfter };
                }
                Fault::None
            }
        });
        let builder = Gateway::builder()
            .store(store)
            .clock(self.clock.clone())
            .model("mock", self.model.clone());
        let builder = builder.channel(Account::from(self.channel.clone())).configure(|config| {
            config.agents.defaults.heartbeat =
                from(json!({ "every": "6h", "prompt": "[beat]", "target": "chat", "to": "owner" }));
        });
        (builder.start().await.unwrap(), died)
    }

    /// Jumps to each time at which something is due, since the timers alone would poll for a month.
    async fn live(&self, nodes: &mut [(Gateway, CancellationToken)], until: i64) -> usize {
        self.clock.advance(Timestamp::from_millis(until).since(self.clock.now()));
        let mut crashes = 0;
        for _ in 0..42 {
            pass(10).await;
            for node in nodes.iter_mut().filter(|(_, died)| died.is_cancelled()) {
                (*node, crashes) = (self.boot(3).await, crashes + 1);
            }
        }
        crashes
    }
}

async fn play(seed: u64) {
    let clock = Arc::new(TestClock::at(Timestamp::from_millis(START)));
    let mut info = ChannelInfo::new("chat", Format::new(Markup::Plain, 4000_usize));
    info.deduplicates_for = Duration::from_hours(24);
    let now = clock.clone();
    let model = ScriptedModel::new(move |request| {
        let subject = if input(request).contains("[ferns]") { "ferns" } else { "news" };
        Reply::default().pause(secs(3)).say(format!("{subject} {}", now.now().as_millis()))
    });
    let (disk, channel) =
        (Arc::new(MemoryStore::new(clock.clone())), RecordingChannel::with_info(info));
    let month = Month {
        clock,
        disk,
        channel,
        model,
        rng: Arc::new(Mutex::new(Rng::with_seed(seed))),
        runs: Arc::default(),
    };

    let (setup, mut ids) = (month.boot(0).await.0, Vec::new());
    for (name, settings, _) in jobs() {
        let usual = json!({ "name": name, "payload": { "kind": "agentTurn", "message": name }, "delivery": { "mode": "announce", "to": name }, "failureAlert": false });
        ids.push(setup.call(from::<CronAddParams>(merged(usual, settings))).await.unwrap().id);
    }
    pass(1).await;
    drop(setup);

    let mut nodes = vec![month.boot(3).await, month.boot(3).await];
    let slots = jobs().into_iter().flat_map(|(_, _, times)| times);
    let stops =
        BTreeSet::from_iter(slots.chain((1..4 * DAYS).map(|quarter| START + quarter * 6 * HOUR)));
    let (mut crashes, mut records) = (0, vec![BTreeMap::new(); ids.len()]);
    for stop in stops {
        // Now and then every node is down when something falls due.
        let late = if month.rng.lock().u8(..8) == 0 { HOUR / 3 } else { 0 };
        nodes.iter().filter(|_| late > 0).for_each(|(_, died)| died.cancel());
        crashes += month.live(&mut nodes, stop + late).await;
        // The history is kept for a week.
        let reader = &nodes[0].0;
        for (id, records) in ids.iter().zip(&mut records) {
            for entry in
                reader.call(CronRunsParams::new().id(id.clone()).limit(2)).await.unwrap().entries
            {
                let earlier = records.insert(entry.run.run_id.clone().unwrap(), entry.clone());
                assert!(
                    earlier.is_none_or(|earlier| earlier == entry),
                    "a slot is on record twice: {entry:?}"
                );
            }
        }
    }

    let mut missed = 0;
    for ((name, _, times), records) in jobs().into_iter().zip(records) {
        let mut records = Vec::from_iter(records.into_values().map(|entry| entry.run));
        records.sort_by_key(|run| run.run_at_ms);
        assert_eq!(records.len(), times.len(), "{name}");
        for (run, due) in records.iter().zip(times) {
            assert!(
                (due..due + HOUR / 2).contains(&run.run_at_ms.unwrap().as_millis()),
                "{name} was due at {due}: {run:?}"
            );
        }
        missed += records.iter().filter(|run| run.status == Some(CronRunStatus::Skipped)).count();
        let done = records.iter().filter(|run| run.status == Some(CronRunStatus::Ok)).count();
        let told = month.channel.texts(if name == "ferns" { "owner" } else { name });
        let told = told.iter().filter(|text| name != "ferns" || text.starts_with("ferns")).count();
        assert_eq!(told, done, "{name}: {records:?}");
        assert!(done > 20, "{name}: {records:?}");
    }
    let runs = month.runs.lock();
    let starts = Vec::from_iter(
        runs.iter().filter(|(key, _)| key.starts_with("heartbeat:")).map(|(_, at)| *at),
    );
    for tick in (1..4 * DAYS).map(|quarter| START + quarter * 6 * HOUR) {
        // An agent's ticks come early by up to a quarter of the interval.
        let has_beat = starts.iter().any(|at| (tick - 3 * HOUR / 2..tick + HOUR / 2).contains(at));
        assert!(has_beat, "no beat for the tick at {tick}");
    }
    let (beats, alerts) = (starts.len(), month.channel.texts("owner"));
    assert!(
        beats as i64 <= 5 * DAYS && alerts.len() == beats,
        "{beats} beats, {} alerts",
        alerts.len()
    );
    assert_eq!(BTreeSet::from_iter(&alerts).len(), alerts.len());
    assert!(crashes > 100 && missed > 0, "{crashes} crashes, {missed} missed");
    println!(
        "seed {seed}: {crashes} crashes, {missed} slots missed, {beats} beats, {} alerts",
        alerts.len()
    );
}

#[tokio::test(start_paused = true)]
async fn each_slot_runs_once_or_is_recorded_as_missed() {
    for seed in 0..2 {
        play(seed).await;
    }
}
