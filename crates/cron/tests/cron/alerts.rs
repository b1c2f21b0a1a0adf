//! Who hears of failures, and when.

use std::time::Duration;

use cheliped_cron::{CronConfig, CronDeliveryStatus, Report};
use cheliped_types::FailureKind;
use serde_json::{Value, json};

use crate::world::*;

fn failure(kind: FailureKind) -> Report {
    Report::failed(kind, "401: the key sk-secret is wrong")
}

fn chat() -> Value {
    json!({"mode": "announce", "channel": "telegram", "to": "7"})
}

fn kinds(world: &World) -> Vec<&'static str> {
    world.alerts.lock().iter().map(|alert| alert.kind.as_str()).collect()
}

#[tokio::test(start_paused = true)]
async fn each_cause_is_reported_once_and_so_is_the_recovery() {
    let (world, scheduler) = World::started();
    let settings = json!({"cooldownMs": 3 * 3_600_000});
    add(&scheduler, json!({"delivery": chat(), "failureAlert": settings})).await;
    let auth = failure(FailureKind::Auth);
    let billing = failure(FailureKind::Billing);
    for (report, expected) in [
        (&auth, &[][..]),
        (&auth, &["failing"]),
        (&billing, &[]),
        (&auth, &[]),
        (&auth, &[]),
        (&billing, &["failing"]),
        (&Report::skipped("busy"), &[]),
        (&Report::ok(), &["recovered"]),
        (&Report::ok(), &[]),
    ] {
        world.answer(Duration::ZERO, report.clone());
        pass(HOUR).await;
        assert_eq!(kinds(&world), expected, "after {:?}", world.starts());
        assert!(world.alerts.lock().drain(..).all(|alert| !alert.text.contains("sk-secret")));
    }
}

#[tokio::test(start_paused = true)]
async fn an_alert_takes_the_most_particular_route() {
    let with = |key: &str, value| {
        let mut delivery = chat();
        delivery[key] = value;
        delivery
    };
    let slack = json!({"channel": "slack", "to": "C1"});
    let to = |to| json!([{"channel": "slack", "to": to}]);
    for (fields, shared, expected) in [
        (json!({}), Value::Null, json!([])),
        (json!({"delivery": {"mode": "announce"}}), Value::Null, json!([null])),
        (json!({"delivery": chat()}), Value::Null, json!([{"channel": "telegram", "to": "7"}])),
        (json!({"delivery": chat()}), slack.clone(), to("C1")),
        (
            json!({"delivery": with("failureDestination", json!({"to": "C2"}))}),
            slack.clone(),
            to("C2"),
        ),
        (
            json!({"delivery": with("failureDestination", slack.clone()), "failureAlert": {"to": "C3"}}),
            Value::Null,
            to("C3"),
        ),
        (
            json!({"failureAlert": {"channel": "discord"}}),
            slack.clone(),
            json!([{"channel": "discord"}]),
        ),
        (json!({"delivery": chat(), "failureAlert": false}), slack.clone(), json!([])),
        (json!({"delivery": with("bestEffort", json!(true))}), slack.clone(), json!([])),
        (json!({"delivery": chat()}), json!({"enabled": false}), json!([])),
        (json!({"failureAlert": slack}), json!({"enabled": false}), to("C1")),
    ] {
        let world = World::new();
        let config: CronConfig = from(json!({"failureAlert": shared}));
        let scheduler = world.node().config(config).start();
        world.answer(Duration::ZERO, failure(FailureKind::Auth));
        add(&scheduler, fields.clone()).await;
        pass(3 * HOUR).await;

        let routes: Vec<_> = world.alerts.lock().drain(..).map(|alert| alert.destination).collect();
        assert_eq!(json!(routes), expected, "{fields} under {shared}");
    }
}

#[tokio::test(start_paused = true)]
async fn skips_and_failed_deliveries_can_be_reported_to_a_webhook() {
    let undelivered = Report::ok().delivery_status(CronDeliveryStatus::NotDelivered);
    for (report, says) in
        [(Report::skipped("busy"), "skipped 2 times"), (undelivered, "could not be delivered")]
    {
        let (world, scheduler) = World::started();
        world.answer(Duration::ZERO, report);
        let hook =
            json!({"mode": "webhook", "to": "https://example.com/a", "includeSkipped": true});
        let id = add(&scheduler, json!({"delivery": chat(), "failureAlert": hook})).await;
        pass(5 * HOUR).await;

        let posts = world.posts.lock();
        assert_eq!((posts.len(), kinds(&world).len()), (1, 0));
        assert_eq!(posts[0].1["jobId"], id);
        assert!(posts[0].1["message"].as_str().unwrap().contains(says), "{posts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reminder_that_fails_for_good_is_reported_at_once() {
    let (world, scheduler) = World::started();
    world.answer(Duration::ZERO, failure(FailureKind::Auth));
    add(&scheduler, json!({"schedule": once(MINUTE), "delivery": chat()})).await;
    pass(HOUR).await;
    assert_eq!(kinds(&world), ["failing"]);
}

#[tokio::test(start_paused = true)]
async fn ten_errors_in_a_row_disable_a_job_with_a_notice_until_it_is_enabled() {
    let (world, scheduler) = World::started();
    world.answer(Duration::ZERO, failure(FailureKind::Auth));
    let id = add(&scheduler, json!({"failureAlert": false})).await;
    pass(DAY).await;

    let job = get(&scheduler, &id).await;
    assert_eq!((job.enabled, world.starts().len(), kinds(&world)), (false, 10, vec!["disabled"]));
    assert_eq!(
        json!(job.state.auto_disabled),
        json!({"reason": "consecutive-failures", "atMs": noon() + 10 * HOUR, "consecutiveErrors": 10})
    );
    let state = edit(&scheduler, &id, json!({"enabled": true})).await.state;
    assert_eq!((state.auto_disabled, state.consecutive_errors), (None, Some(0)));
}

#[tokio::test(start_paused = true)]
async fn a_schedule_that_has_run_out_disables_its_job_with_a_notice() {
    let (world, scheduler) = World::started();
    let id = add(&scheduler, json!({"schedule": cron("0 0 13 1 1 * 2026")})).await;
    pass(DAY).await;

    assert_eq!(json!(get(&scheduler, &id).await.state.auto_disabled)["reason"], "schedule-errors");
    assert_eq!((world.starts(), kinds(&world)), (vec![3600], vec!["disabled"]));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_enabled_again_reports_the_same_cause_again() {
    let (world, scheduler) = World::started();
    let settings = json!({"after": 1, "cooldownMs": 0});
    let id = add(&scheduler, json!({"delivery": chat(), "failureAlert": settings})).await;
    world.answer(Duration::ZERO, failure(FailureKind::Auth));
    pass(HOUR).await;
    for enabled in [false, true] {
        edit(&scheduler, &id, json!({"enabled": enabled})).await;
    }
    pass(HOUR).await;
    assert_eq!(kinds(&world), ["failing", "failing"]);
}
