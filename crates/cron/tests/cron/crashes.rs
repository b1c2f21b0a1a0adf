//! Downtime, crashes, a failing store and several schedulers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cheliped_cron::{CronConfig, CronRunParams, CronStatusParams, Report};
use cheliped_store::StoreError;
use cheliped_types::FailureKind;
use serde_json::json;

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn after_a_day_down_each_job_runs_once_and_they_are_spread_out() {
    let (world, scheduler) = World::started();
    for _ in 0..50 {
        add(&scheduler, json!({"schedule": every(5 * MINUTE)})).await;
    }
    add(&scheduler, json!({"name": "on time", "schedule": once(DAY + 12 * SECOND)})).await;
    drop(scheduler);
    world.clock.set(noon() + DAY);
    let _scheduler = world.node().start();
    pass(4 * MINUTE).await;

    let mut expected = vec![0, 0, 0, 0, 12];
    expected.extend((0..46).map(|turn| 5 * turn));
    expected.sort_unstable();
    assert_eq!(world.starts().iter().map(|start| start - 86_400).collect::<Vec<_>>(), expected);
    let ids: BTreeSet<_> = world.offers.lock().iter().map(|slot| slot.job.id.clone()).collect();
    assert_eq!(ids.len(), 51);
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_is_too_late_is_recorded_as_missed() {
    let daily = cron("30 12 * * *");
    let often = cron("*/10 * * * *");
    for (fields, skips_missed, expected) in [
        (json!({"schedule": daily}), false, &["ok"][..]),
        (json!({"schedule": daily, "maxLatenessMs": 120_000}), false, &["ok"]),
        (json!({"schedule": daily, "maxLatenessMs": 30_000}), false, &["skipped"]),
        (json!({"schedule": often, "maxLatenessMs": 120_000}), false, &["skipped", "ok"]),
        (json!({"schedule": once(MINUTE), "maxLatenessMs": 30_000}), false, &["skipped"]),
        (json!({"schedule": often}), true, &["skipped"]),
        (json!({"schedule": once(MINUTE)}), true, &["ok"]),
    ] {
        let (world, scheduler) = World::started();
        let id = add(&scheduler, fields.clone()).await;
        drop(scheduler);
        pass(31 * MINUTE).await;
        let scheduler =
            world.node().config(CronConfig::new().skip_missed_jobs(skips_missed)).start();
        pass(5 * MINUTE).await;

        assert_eq!(statuses(&scheduler, &id).await, expected, "{fields}");
        assert_eq!(world.starts().len(), usize::from(expected.contains(&"ok")), "{fields}");
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_very_same_slot_is_offered_again() {
    for clock_goes_back in [false, true] {
        let (world, scheduler) = World::started();
        world.answer(MINUTE, Report::ok());
        let id = add(&scheduler, json!({})).await;
        pass(HOUR + 10 * SECOND).await;
        edit(&scheduler, &id, json!({"name": "renamed"})).await;
        drop(scheduler);
        if clock_goes_back {
            world.clock.set(noon() - DAY);
        }
        let scheduler = world.node().start();
        pass(15 * SECOND + MINUTE).await;

        let offers = world.offers.lock().clone();
        assert_eq!((offers.len(), &offers[0]), (2, &offers[1]));
        assert_eq!(statuses(&scheduler, &id).await, ["ok"]);
        assert!(scheduler.run(CronRunParams::new(&id)).await.unwrap().enqueued);
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_restarts_its_process_does_not_loop() {
    let (world, mut scheduler) = World::started();
    world.answer(HOUR, Report::ok());
    let id = add(&scheduler, json!({"schedule": cron("1 12 * * *")})).await;
    for _ in 0..9 {
        pass(MINUTE).await;
        scheduler.shutdown(SECOND).await;
        scheduler = world.node().start();
    }
    assert_eq!((world.starts().len(), statuses(&scheduler, &id).await), (5, vec!["error"]));
    assert_eq!(get(&scheduler, &id).await.state.next_run_at_ms, Some(noon() + DAY + MINUTE));
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_short_runs_end_and_hands_over_the_rest_at_once() {
    let (world, first) = World::started();
    world.script(|slot| (if slot.job.name == "short" { SECOND } else { HOUR }, Ok(Report::ok())));
    let short = add(&first, json!({"name": "short"})).await;
    add(&first, json!({})).await;
    pass(HOUR).await;
    first.shutdown(2 * SECOND).await;
    assert_eq!((statuses(&first, &short).await, world.alive.lock().0), (vec!["ok"], 0));

    let _second = world.node().start();
    pass(SECOND).await;
    assert_eq!((world.starts().len(), world.alive.lock().0), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn a_runner_that_cannot_tell_is_asked_again_but_not_for_ever() {
    let (world, scheduler) = World::started();
    world.script(|_| (SECOND, Err(StoreError::Contended)));
    let id = add(&scheduler, json!({})).await;
    pass(HOUR + 5 * SECOND).await;
    world.answer(SECOND, Report::ok());
    pass(MINUTE).await;
    let offers = std::mem::take(&mut *world.offers.lock());
    assert!(offers.len() > 2 && offers.iter().all(|slot| *slot == offers[0]));

    world.script(|_| (SECOND, Err(StoreError::Contended)));
    pass(90 * MINUTE).await;
    assert_eq!((world.starts().len(), statuses(&scheduler, &id).await), (20, vec!["ok", "error"]));
}

#[tokio::test(start_paused = true)]
async fn schedulers_that_share_a_store_run_each_slot_once() {
    let world = World::new();
    let nodes = [0; 3].map(|_| world.node_on(Link::new(&world, |_| Fault::None)).start());
    world.answer(3 * MINUTE, Report::ok());
    pass(SECOND).await;
    for node in nodes.iter().cycle().take(20) {
        add(node, json!({"schedule": cron("*/5 * * * *")})).await;
    }
    pass(HOUR).await;

    let slots: BTreeSet<_> = world.offers.lock().iter().map(|slot| slot.run_id.clone()).collect();
    assert_eq!((slots.len(), world.starts().len()), (20 * 12, 20 * 12));
    assert!(world.starts().iter().all(|start| start % 300 == 0));
}

#[tokio::test(start_paused = true)]
async fn the_bus_wakes_another_scheduler_for_a_new_job() {
    let (world, _worker) = World::started();
    let front = world.node().config(CronConfig::new().enabled(false)).start();
    pass(SECOND).await;
    add(&front, json!({"schedule": once(3 * SECOND)})).await;
    pass(5 * SECOND).await;
    assert_eq!(world.starts(), [3]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_cut_off_drops_its_run_before_another_takes_it() {
    let world = World::new();
    let is_cut = Arc::new(AtomicBool::new(false));
    let cut = is_cut.clone();
    let link = Link::new(&world, move |_| if cut.load(SeqCst) { Fault::Fail } else { Fault::None });
    let first = world.node_on(link).start();
    world.answer(10 * MINUTE, Report::ok());
    let id = add(&first, json!({})).await;
    pass(HOUR + MINUTE).await;
    let second = world.node().start();
    pass(MINUTE).await;
    is_cut.store(true, SeqCst);
    pass(20 * MINUTE).await;

    assert_eq!((world.starts().len(), world.alive.lock().1), (2, 1));
    assert_eq!(statuses(&second, &id).await, ["ok"]);
}

/// A recurring job that fails with an alert, and a job that runs once, on a node whose store goes
/// wrong at its call number `at`. Says whether there was such a call.
async fn survive(at: usize, fault: Fault, is_fatal: bool) -> bool {
    let (world, setup) = World::started();
    world.script(|slot| match &*slot.job.name {
        "once" => (6 * SECOND, Ok(Report::ok())),
        _ => (6 * SECOND, Ok(Report::failed(FailureKind::Auth, "no"))),
    });
    let fields = json!({"schedule": cron("1 12 * * *"), "failureAlert": {"after": 1}});
    let ids = [
        add(&setup, fields).await,
        add(&setup, json!({"name": "once", "schedule": once(MINUTE)})).await,
    ];
    drop(setup);

    let link = Link::new(&world, move |call| match call {
        _ if call == at => fault,
        _ if call > at && is_fatal => Fault::Fail,
        _ => Fault::None,
    });
    let node = world.node_on(link.clone()).start();
    pass(110 * SECOND).await;
    let is_reached = link.calls.load(SeqCst) > at;
    let _survivor = (!is_fatal).then_some(node);
    let reader = world.node().start();
    if !is_fatal {
        reader.stop();
    }
    pass(2 * MINUTE).await;

    let case = format!("{fault:?} at call {at}, fatal: {is_fatal}");
    assert_eq!(statuses(&reader, &ids[0]).await, ["error"], "{case}");
    assert_eq!(statuses(&reader, &ids[1]).await, ["ok"], "{case}");
    let status = reader.status(CronStatusParams::new()).await.unwrap();
    assert_eq!((status.jobs, status.next_wake_at_ms), (1, Some(noon() + DAY + MINUTE)), "{case}");
    let slots: BTreeSet<_> =
        world.offers.lock().iter().map(|slot| json!(slot).to_string()).collect();
    let alerts: BTreeSet<_> = world.alerts.lock().iter().map(|alert| alert.key.clone()).collect();
    assert_eq!((slots.len(), alerts.len()), (2, 1), "{case}");
    assert!(is_fatal || world.starts().len() == 2, "one failed call costs no second offer: {case}");
    is_reached
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_a_crash_at_any_store_call_neither_skips_nor_doubles_a_slot() {
    for fault in [Fault::Fail, Fault::FailAfter] {
        for is_fatal in [false, true] {
            let mut at = 0;
            while survive(at, fault, is_fatal).await {
                at += 1;
            }
            assert!(at > 30, "only {at} calls were tried");
        }
    }
}
