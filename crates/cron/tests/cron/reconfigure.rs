//! Changing and closing a scheduler that runs.

use cheliped_cron::Report;
use serde_json::json;

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn jobs_that_wait_for_their_turn_are_neither_missed_nor_paced() {
    let (world, scheduler) = World::started();
    let config = json!({"maxConcurrentRuns": 4, "skipMissedJobs": true});
    scheduler.reconfigure(world.settings(config.clone()));
    world.answer(2 * SECOND, Report::ok());
    for _ in 0..20 {
        add(&scheduler, json!({"schedule": cron("1 12 * * *")})).await;
    }
    pass(MINUTE + SECOND).await;
    scheduler.reconfigure(world.settings(config));
    pass(MINUTE).await;
    assert_eq!(world.starts(), [60, 62, 64, 66, 68].map(|second| [second; 4]).concat());
}

#[tokio::test(start_paused = true)]
async fn a_run_finishes_with_the_runner_that_it_began_with() {
    let (old, scheduler) = World::started();
    old.answer(MINUTE, Report::ok().summary("old"));
    let id = add(&scheduler, json!({})).await;
    pass(HOUR + SECOND).await;

    let new = World::new();
    new.answer(MINUTE, Report::ok().summary("new"));
    scheduler.clone().reconfigure(new.settings(json!({})));
    pass(HOUR + 2 * MINUTE).await;

    let runs = history(&scheduler, &id).await;
    let summaries: Vec<_> = runs.into_iter().filter_map(|run| run.summary).collect();
    assert_eq!(summaries, ["old", "new"]);
    assert_eq!(old.actions(), ["added", "started", "finished"]);
    assert_eq!(new.actions(), ["started", "finished"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_limit_applies_at_once_and_counts_the_runs_under_way() {
    let (world, scheduler) = World::started();
    let limit =
        |runs: usize| scheduler.reconfigure(world.settings(json!({"maxConcurrentRuns": runs})));
    limit(1);
    world.answer(MINUTE, Report::ok());
    for _ in 0..5 {
        add(&scheduler, json!({"schedule": once(MINUTE)})).await;
    }
    pass(70 * SECOND).await;
    limit(3);
    pass(SECOND).await;
    limit(1);
    pass(HOUR).await;
    assert_eq!(world.starts(), [60, 70, 70, 130, 190]);
}

#[tokio::test(start_paused = true)]
async fn the_time_for_which_it_was_switched_off_is_downtime() {
    for (skips, expected) in [(false, "ok"), (true, "skipped")] {
        let (world, scheduler) = World::started();
        let id = add(&scheduler, json!({})).await;
        scheduler.reconfigure(world.settings(json!({"enabled": false})));
        pass(90 * MINUTE).await;
        assert!(world.starts().is_empty());

        scheduler.reconfigure(world.settings(json!({"skipMissedJobs": skips})));
        pass(SECOND).await;
        assert_eq!(statuses(&scheduler, &id).await, [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_zone_applies_to_schedules_that_are_set_afterwards() {
    let (world, scheduler) = World::started();
    let before = add(&scheduler, json!({"schedule": cron("0 9 * * *")})).await;
    scheduler.reconfigure(world.settings(json!({})).time_zone("Asia/Tokyo"));
    let after = add(&scheduler, json!({"schedule": cron("0 9 * * *")})).await;
    assert_eq!(get(&scheduler, &before).await.next_run_at_ms, Some(utc("2026-01-02 09:00")));
    assert_eq!(get(&scheduler, &after).await.next_run_at_ms, Some(utc("2026-01-02 00:00")));
}

#[tokio::test(start_paused = true)]
async fn closing_lets_a_run_finish_and_starts_no_other() {
    let (world, scheduler) = World::started();
    world.answer(MINUTE, Report::ok());
    let id = add(&scheduler, json!({})).await;
    pass(HOUR + SECOND).await;
    scheduler.close();
    scheduler.reconfigure(world.settings(json!({})));
    pass(DAY).await;
    assert_eq!(statuses(&scheduler, &id).await, ["ok"]);
}

#[tokio::test(start_paused = true)]
async fn it_stops_with_its_last_clone() {
    let (world, scheduler) = World::started();
    add(&scheduler, json!({})).await;
    let clone = scheduler.clone();
    drop(scheduler);
    pass(HOUR).await;
    drop(clone);
    pass(DAY).await;
    assert_eq!(world.starts(), [3600]);
}
