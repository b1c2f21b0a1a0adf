//! The wall clock jumps, and the process freezes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cheliped::delivery::{InboundError, SendError};
use cheliped::store::Clock;
use cheliped::wire::{CronAddParams, RunStatus};
use cheliped_testkit::{Fate, RecordingChannel, Reply};
use serde_json::{Value, json};
use tokio::time::advance as freeze;

use crate::channels::{say, start};
use crate::world::*;

const HOUR: Duration = Duration::from_hours(1);
const WEEKEND: Duration = Duration::from_hours(48);

#[derive(Debug, Clone, Copy)]
enum Upset {
    Back,
    Ahead,
    Freeze,
    BackWhileDown,
}

const UPSETS: [Upset; 4] = [Upset::Back, Upset::Ahead, Upset::Freeze, Upset::BackWhileDown];

impl Upset {
    async fn strike(self, world: World, channel: &RecordingChannel) -> World {
        match self {
            Self::Back | Self::BackWhileDown => world.parts.clock.set_back(WEEKEND),
            Self::Ahead => world.parts.clock.advance(WEEKEND),
            Self::Freeze => freeze(WEEKEND).await,
        }
        let Self::BackWhileDown = self else { return world };
        let parts = world.parts.clone();
        drop(world);
        start(parts, channel, json!({})).await
    }
}

#[tokio::test(start_paused = true)]
async fn runs_and_replies_that_wait_neither_stall_nor_expire() {
    for upset in UPSETS {
        let (channel, failures) = (RecordingChannel::new("chat"), AtomicUsize::new(0));
        let script = move |request: &_| match texts(request).last().unwrap().ends_with("outage") {
            true if failures.fetch_add(1, Ordering::SeqCst) < 3 => rate_limit(60),
            _ => obey(request),
        };
        let mut world = start(Parts::new(json!({})).script(script), &channel, json!({})).await;
        channel.plan([Fate::Refused(SendError::RateLimited(secs(120)))]);
        say(&channel, "ada", "limited").await;
        say(&channel, "ben", "outage").await;
        world.send("agent:main:a", "slow").await;
        world.send_with("agent:main:a", "behind", json!({ "queueMode": "followup" })).await;
        world = upset.strike(world, &channel).await;

        // The network takes a while to come back.
        channel.set_outage(Some(InboundError::Failed("offline".into())));
        pass(150).await;
        channel.set_outage(None);
        pass(150).await;
        assert_eq!(
            [channel.texts("ada"), channel.texts("ben")],
            [["re limited"], ["re outage"]],
            "{upset:?}"
        );
        assert_eq!(
            world.transcript("agent:main:a").await,
            ["slow", "re slow", "behind", "re behind"],
            "{upset:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_freeze_costs_a_lone_gateway_no_tool_call_and_no_time_limit() {
    let world = World::new(json!({})).await;
    world.send_with("main", "naps", json!({ "timeoutMs": 60_000 })).await;
    for _ in 0..2 {
        pass(3).await;
        freeze(HOUR).await;
    }
    assert_eq!(
        (world.wait("naps").await.status, world.parts.nap.counts()),
        (RunStatus::Ok, [2, 2])
    );
}

fn job(schedule: Value) -> Value {
    let payload = json!({ "kind": "agentTurn", "message": "slow", "timeoutSeconds": 100 });
    json!({ "name": "job", "sessionTarget": "isolated", "schedule": schedule, "payload": payload, "delivery": { "mode": "announce", "channel": "chat", "to": "ada" } })
}

#[tokio::test(start_paused = true)]
async fn jobs_and_beats_keep_their_rhythm() {
    let schedules = [
        json!({ "kind": "every", "everyMs": 600_000 }),
        json!({ "kind": "cron", "expr": "*/10 * * * *", "staggerMs": 0 }),
    ];
    for (upset, schedule) in
        UPSETS.into_iter().flat_map(|upset| schedules.clone().map(|it| (upset, it)))
    {
        let channel = RecordingChannel::new("chat");
        let heartbeat =
            json!({ "every": "10m", "target": "none", "prompt": "beat", "isolatedSession": true });
        let parts = Parts::new(json!({ "agents": { "defaults": { "heartbeat": heartbeat } } }))
            .script(|request| match texts(request).concat().contains("slow") {
                true => Reply::default().pause(secs(30)).say("The report is complete."),
                false => Reply::text("HEARTBEAT_OK"),
            });
        let mut world = start(parts, &channel, json!({})).await;
        world.call::<CronAddParams>(job(schedule)).await.unwrap();
        // Into the second run.
        pass(1210).await;
        world = upset.strike(world, &channel).await;
        pass(200).await;
        assert!(channel.texts("ada").len() >= 2, "{upset:?}: the run under way is lost");

        let counts = || {
            (
                channel.texts("ada").len(),
                world
                    .parts
                    .model
                    .requests()
                    .iter()
                    .filter(|it| !texts(it).concat().contains("slow"))
                    .count(),
            )
        };
        let before = counts();
        pass(3600).await;
        let (runs, beats) = (counts().0 - before.0, counts().1 - before.1);
        assert!(
            (5..=7).contains(&runs) && (5..=7).contains(&beats),
            "{upset:?}: {runs} runs and {beats} beats in an hour"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_of_day_comes_again_only_after_a_correction() {
    for (setback, runs) in [(HOUR, 1), (5 * HOUR, 2)] {
        let channel = RecordingChannel::new("chat");
        let world = start(
            Parts::new(json!({})).script(|_| Reply::text("The report is complete.")),
            &channel,
            json!({}),
        )
        .await;
        world
            .call::<CronAddParams>(job(
                json!({ "kind": "cron", "expr": "5 12 * * *", "tz": "UTC" }),
            ))
            .await
            .unwrap();
        pass(600).await;
        world.parts.clock.set_back(setback);
        pass(6 * 3600).await;
        assert_eq!(channel.texts("ada").len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_beats_inside_its_active_hours_whatever_its_interval() {
    for (every, days) in [("24h", 3), ("12h", 3), ("5h", 3), ("7d", 15)] {
        let hours = json!({ "start": "03:00", "end": "03:30", "timezone": "UTC" });
        let heartbeat =
            json!({ "every": every, "target": "none", "prompt": "beat", "activeHours": hours });
        let parts = Parts::new(json!({ "agents": { "defaults": { "heartbeat": heartbeat } } }));
        let (clock, minutes) =
            (parts.clock.clone(), std::sync::Arc::new(parking_lot::Mutex::new(Vec::new())));
        let seen = minutes.clone();
        let script = move |_: &_| {
            seen.lock().push(clock.now().as_millis() / 60_000 % (24 * 60));
            Reply::text("HEARTBEAT_OK")
        };
        let world = parts.script(script).start().await;
        // The machine sleeps for most of each day.
        for _ in 0..days {
            world.parts.clock.advance(14 * HOUR);
            pass(2 * 3600).await;
            world.parts.clock.advance(8 * HOUR);
            pass(120).await;
        }
        let minutes = minutes.lock();
        assert!(
            minutes.len() >= 2 && minutes.iter().all(|minute| (180..210).contains(minute)),
            "{every}: {minutes:?}"
        );
    }
}
