//! Runs, their history, and what follows a failure.

use std::time::Duration;

use cheliped_cron::{
    CronConfig, CronDeliveryStatus, CronError, CronGetParams, CronRemoveParams, CronRunParams,
    CronRunsParams, Report, Scheduler, Slot, WebhookError,
};
use cheliped_types::{FailureKind, Usage};
use serde_json::json;

use crate::world::*;

const AT_ONCE: Duration = Duration::ZERO;

#[tokio::test(start_paused = true)]
async fn a_run_by_hand_is_recorded_and_keeps_the_next_slot() {
    let (world, scheduler) = World::started();
    let report = Report::ok().summary("Three invoices.".to_owned()).usage(Usage::new(10u64, 5u64));
    world.answer(3 * SECOND, report.delivery_status(CronDeliveryStatus::Delivered));
    let id = add(&scheduler, json!({})).await;
    let run =
        async |mode| json!(scheduler.run(from(json!({"id": id, "mode": mode}))).await.unwrap());
    let refusal = |reason| json!({"ok": true, "ran": false, "reason": reason});

    let run_id = format!("manual:{id}:{}:1", noon().as_millis());
    assert_eq!(run("due").await, refusal("not-due"));
    assert_eq!(run("force").await, json!({"ok": true, "enqueued": true, "runId": run_id}));
    assert_eq!(run("force").await, refusal("already-running"));
    pass(SECOND).await;
    assert_eq!(get(&scheduler, &id).await.state.running_at_ms, Some(noon()));
    pass(MINUTE).await;

    assert_eq!(
        json!(scheduler.runs(CronRunsParams::new().id(id.clone())).await.unwrap()),
        json!({"total": 1, "offset": 0, "limit": 50, "hasMore": false, "nextOffset": null,
            "entries": [{"ts": noon() + 3 * SECOND, "jobId": id, "jobName": "digest",
            "action": "finished", "runId": run_id, "status": "ok", "completionStatus": "succeeded",
            "summary": "Three invoices.", "delivered": true, "deliveryStatus": "delivered",
            "runAtMs": noon(), "durationMs": 3000, "nextRunAtMs": noon() + HOUR,
            "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}}]})
    );
    assert_eq!(world.actions(), ["added", "started", "finished"]);
    edit(&scheduler, &id, json!({"enabled": false})).await;
    assert_eq!(run("if-enabled").await, refusal("disabled"));
}

#[tokio::test(start_paused = true)]
async fn a_scheduler_that_is_off_runs_jobs_only_by_hand() {
    let world = World::new();
    let scheduler = world.node().config(CronConfig::new().enabled(false)).start();
    let id = add(&scheduler, json!({})).await;
    pass(90 * MINUTE).await;
    assert!(world.starts().is_empty());

    scheduler.run(from(json!({"id": id, "mode": "due"}))).await.unwrap();
    pass(SECOND).await;
    assert_eq!(world.offers.lock()[0].due_at, noon() + HOUR);
    assert!(get(&scheduler, &id).await.state.next_run_at_ms > Some(noon() + 90 * MINUTE));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_runs_once_is_removed_only_if_it_succeeds() {
    let undelivered = Report::ok().delivery_status(CronDeliveryStatus::NotDelivered);
    let best_effort = json!({"mode": "announce", "bestEffort": true});
    for (report, mut fields, is_removed) in [
        (Report::ok(), json!({}), true),
        (undelivered.clone().suppressed("silent".to_owned()), json!({}), true),
        (undelivered.clone(), json!({"delivery": best_effort}), true),
        (Report::ok(), json!({"deleteAfterRun": false}), false),
        (undelivered, json!({}), false),
        (Report::ok().incomplete(true), json!({}), false),
        (Report::skipped("busy"), json!({}), false),
        (Report::failed(FailureKind::Auth, "bad key"), json!({}), false),
    ] {
        let (world, scheduler) = World::started();
        world.answer(AT_ONCE, report.clone());
        fields["schedule"] = once(MINUTE);
        let id = add(&scheduler, fields).await;
        pass(2 * HOUR).await;

        assert_eq!(world.starts(), [60], "{report:?}");
        assert_eq!(world.actions().contains(&"removed"), is_removed, "{report:?}");
        match scheduler.get(CronGetParams::new(&id)).await {
            Ok(job) => assert!(!is_removed && !job.enabled && job.state.next_run_at_ms.is_none()),
            Err(error) => assert!(is_removed && matches!(error, CronError::NotFound(_))),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn errors_are_retried_or_backed_off_by_their_kind() {
    for (kind, schedule, expected) in [
        (FailureKind::RateLimit, once(MINUTE), &[60, 90, 150, 450][..]),
        (FailureKind::Unreachable, cron("1 12 * * *"), &[60, 90, 150, 450]),
        (FailureKind::Auth, cron("1 12 * * *"), &[60]),
        (FailureKind::Auth, every(10 * SECOND), &[10, 40, 100, 400, 1300, 4900, 8500]),
    ] {
        let (world, scheduler) = World::started();
        world.answer(AT_ONCE, Report::failed(kind, "no"));
        add(&scheduler, json!({"schedule": schedule})).await;
        pass(3 * HOUR).await;
        assert_eq!(world.starts(), expected, "{kind} {schedule}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_slots_that_a_backoff_passes_over_are_on_record() {
    let (world, scheduler) = World::started();
    world.answer(AT_ONCE, Report::failed(FailureKind::Auth, "no"));
    let id = add(&scheduler, json!({"schedule": cron("*/10 * * * * *")})).await;
    pass(10 * SECOND).await;

    let run = history(&scheduler, &id).await.remove(0);
    assert_eq!(run.next_run_at_ms, Some(noon() + 40 * SECOND));
    assert_eq!(run.diagnostics.unwrap().entries[0].message, "missed 2 later slots");
}

#[tokio::test(start_paused = true)]
async fn a_runner_that_hangs_or_panics_ends_as_an_error_and_the_next_slot_runs() {
    let (world, scheduler) = World::started();
    let id = add(&scheduler, json!({"schedule": every(DAY)})).await;
    world.answer(100 * DAY, Report::ok());
    pass(DAY + 2 * HOUR).await;
    assert_eq!(world.alive.lock().0, 0);
    world.script(|_| panic!("a bug in the runner"));
    pass(DAY).await;
    world.answer(AT_ONCE, Report::ok());
    pass(DAY).await;

    assert_eq!(statuses(&scheduler, &id).await, ["error", "error", "ok"]);
    assert_eq!(get(&scheduler, &id).await.state.consecutive_errors, Some(0));
}

#[tokio::test(start_paused = true)]
async fn a_job_never_overlaps_itself_and_others_wait_for_room() {
    let world = World::new();
    let scheduler = world.node().config(CronConfig::new().max_concurrent_runs(2)).start();
    world.answer(3 * MINUTE, Report::ok());
    let id = add(&scheduler, json!({"schedule": cron("* * * * *")})).await;
    add(&scheduler, json!({"schedule": once(70 * SECOND)})).await;
    add(&scheduler, json!({"schedule": once(80 * SECOND)})).await;
    pass(5 * MINUTE).await;

    assert_eq!(world.starts(), [60, 70, 240, 300]);
    assert_eq!(world.alive.lock().1, 2);
    let remarks = history(&scheduler, &id).await.remove(0).diagnostics.unwrap().entries;
    assert_eq!(
        (remarks[0].ts, &*remarks[0].message),
        (noon() + 2 * MINUTE, "missed 3 later slots")
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_outlives_the_removal_or_rescheduling_of_its_job() {
    let (world, scheduler) = World::started();
    world.answer(MINUTE, Report::ok());
    let removed = add(&scheduler, json!({"schedule": every(MINUTE)})).await;
    let moved = add(&scheduler, json!({"schedule": once(MINUTE)})).await;
    pass(90 * SECOND).await;
    scheduler.remove(CronRemoveParams::new(&removed)).await.unwrap();
    assert!(scheduler.run(CronRunParams::new(&removed)).await.is_err());
    edit(&scheduler, &moved, json!({"schedule": once(HOUR)})).await;
    pass(2 * HOUR).await;

    assert_eq!(statuses(&scheduler, &removed).await, ["ok"]);
    assert_eq!(statuses(&scheduler, &moved).await, ["ok", "ok"]);
    assert_eq!(scheduler.status(from(json!({}))).await.unwrap().jobs, 0);
}

#[tokio::test(start_paused = true)]
async fn history_is_bounded_in_count_length_and_age() {
    let (world, scheduler) = World::started();
    world.answer(AT_ONCE, Report::ok().summary("🦀".repeat(2500)));
    let id = add(&scheduler, json!({"schedule": every(SECOND)})).await;
    pass(SECOND).await;
    assert_eq!(history(&scheduler, &id).await[0].summary, Some("🦀".repeat(2000)));
    world.answer(AT_ONCE, Report::ok());
    pass(2008 * SECOND).await;
    world.answer(AT_ONCE, Report::skipped("Busy"));
    pass(SECOND).await;
    edit(&scheduler, &id, json!({"enabled": false})).await;

    let runs = async |params| scheduler.runs(from(params)).await.unwrap();
    let newest = runs(json!({"id": id, "limit": 1})).await;
    assert_eq!((newest.page.total, newest.entries[0].ts), (2000, noon() + 2010 * SECOND));
    assert_eq!(history(&scheduler, &id).await[0].run_at_ms, Some(noon() + 11 * SECOND));
    let run_id = &newest.entries[0].run.run_id;
    for filter in [json!({"status": "skipped"}), json!({"query": "busy"}), json!({"runId": run_id})]
    {
        assert_eq!(runs(filter).await.entries, newest.entries);
    }
    world.clock.set(noon() + 8 * DAY);
    assert_eq!(runs(json!({"id": id})).await.page.total, 0);
}

#[tokio::test(start_paused = true)]
async fn a_webhook_is_retried_without_running_the_job_again() {
    let busy = WebhookError::Unavailable("503".into());
    for (summary, failures, posts, outcome) in [
        ("Done.", vec![busy.clone(); 2], 3, ["delivered", "succeeded"]),
        ("Done.", vec![busy; 9], 3, ["not-delivered", "failed"]),
        ("Done.", vec![WebhookError::Refused("404".into())], 1, ["not-delivered", "failed"]),
        ("Done.", vec![WebhookError::Unknown("cut".into())], 1, ["unknown", "unknown"]),
        (" ", vec![], 0, ["not-delivered", "succeeded"]),
    ] {
        let (world, scheduler) = World::started();
        world.answer(AT_ONCE, Report::ok().summary(summary.to_owned()));
        *world.post_failures.lock() = failures;
        let hook = json!({"mode": "webhook", "to": "https://example.com/hook"});
        let id = add(&scheduler, json!({"delivery": hook})).await;
        pass(90 * MINUTE).await;

        let run = json!(history(&scheduler, &id).await[0]);
        assert_eq!([&run["deliveryStatus"], &run["completionStatus"]], outcome);
        assert_eq!(
            (&run["status"], &run["nextRunAtMs"]),
            (&json!("ok"), &json!(noon() + 2 * HOUR))
        );
        assert_eq!((world.starts().len(), world.posts.lock().len()), (1, posts));
        for (url, body) in world.posts.lock().iter() {
            assert_eq!(url, "https://example.com/hook");
            assert_eq!(
                [&body["action"], &body["jobId"], &body["summary"]],
                ["finished", &id, "Done."]
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_scheduler_without_webhooks_refuses_a_job_that_needs_one() {
    let records = World::new().records.clone();
    let scheduler = Scheduler::builder(records, async |_: Slot| Report::ok()).start();
    let hook = json!({"mode": "webhook", "to": "https://example.com/hook"});
    assert!(matches!(
        scheduler.add(job(json!({"delivery": hook}))).await,
        Err(CronError::Invalid(_))
    ));
}
