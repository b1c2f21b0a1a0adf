//! When jobs are due.

use cheliped_cron::schedule::{local_time, parse_duration, parse_schedule, parse_time, upcoming};
use cheliped_cron::{CronExpression, CronSchedule};
use serde_json::json;

use crate::world::*;

fn check(expr: &str, zone: &str, after: &str, expected: &[&str]) {
    let schedule = CronExpression::new(expr).tz(zone.to_owned()).stagger_ms(0).into();
    let found = upcoming(&schedule, "job", utc(after), expected.len()).unwrap();
    let show = |time| local_time(time, Some("UTC")).unwrap();
    let expected: Vec<_> = expected.iter().map(|time| show(utc(time))).collect();
    assert_eq!(found.into_iter().map(show).collect::<Vec<_>>(), expected, "{expr}");
}

#[test]
fn expressions_read_as_in_cron() {
    let check = |expr, expected| check(expr, "UTC", "2026-01-01 12:00", expected);
    for weekdays in ["0 9 * * 1-5", "0 9 * * MON-FRI", "0 9 * * mon-fri"] {
        check(weekdays, &["2026-01-02 09:00", "2026-01-05 09:00"]);
    }
    for sundays in ["0 0 * * 0", "0 0 * * 7", "@weekly"] {
        check(sundays, &["2026-01-04", "2026-01-11"]);
    }
    check("@daily", &["2026-01-02", "2026-01-03"]);
    check("*/20 * * * * *", &["2026-01-01 12:00:20", "2026-01-01 12:00:40"]);
    check("0 0 13 * 5", &["2026-01-02", "2026-01-09", "2026-01-13"]);
    check("0 0 13 * +5", &["2026-02-13", "2026-03-13", "2026-11-13"]);
    check("0 0 29 2 *", &["2028-02-29", "2032-02-29"]);
}

#[test]
fn daylight_saving_neither_skips_nor_doubles_a_fixed_time() {
    let check = |expr, after, expected| check(expr, "America/New_York", after, expected);
    check("30 1 * * *", "2026-11-01", &["2026-11-01 05:30", "2026-11-02 06:30"]);
    check("30 1 * * *", "2026-11-01 06:10", &["2026-11-02 06:30"]);
    check("30 1,13 * * *", "2026-11-01", &["2026-11-01 05:30", "2026-11-01 18:30"]);
    check("30 2 * * *", "2026-03-08", &["2026-03-08 07:00", "2026-03-09 06:30"]);
    check(
        "30 * * * *",
        "2026-11-01 05:00",
        &["2026-11-01 05:30", "2026-11-01 06:30", "2026-11-01 07:30"],
    );
    check("30 * * * *", "2026-03-08 06:00", &["2026-03-08 06:30", "2026-03-08 07:30"]);
}

#[test]
fn the_top_of_the_hour_is_staggered_by_the_hash_of_the_id() {
    let first = |expr: &str, stagger: Option<u64>| {
        let schedule = CronExpression::new(expr).tz("UTC".to_owned()).stagger_ms(stagger).into();
        upcoming(&schedule, "abc", noon() - SECOND, 1).unwrap()[0].millis_since(noon())
    };
    // The SHA-256 of "abc" starts with these bytes.
    let hash = 0xba78_16bf;
    for expr in ["0 * * * *", "0 */2 * * *", "0 0 * * * *"] {
        assert_eq!(first(expr, None), hash % 300_000, "{expr}");
    }
    assert_eq!(first("0 * * * *", Some(0)), 0);
    assert_eq!(first("0 12 * * *", None), 0);
    assert_eq!(first("0 12 * * *", Some(7000)), hash % 7000);
}

#[test]
fn times_read_as_people_type_them() {
    for (typed, zone, expected) in [
        ("20m", None, "2026-01-01 12:20"),
        ("+1h30m", None, "2026-01-01 13:30"),
        ("in 2d", None, "2026-01-03 12:00"),
        ("2027-01-05 09:00", Some("Europe/Berlin"), "2027-01-05 08:00"),
        ("2027-01-05T09:00:00+09:00", Some("Europe/Berlin"), "2027-01-05 00:00"),
        ("9:30", None, "2026-01-02 09:30"),
        ("22:00", Some("Asia/Tokyo"), "2026-01-01 13:00"),
        ("2026-11-01 01:30", Some("America/New_York"), "2026-11-01 05:30"),
        ("2026-03-08 02:30", Some("America/New_York"), "2026-03-08 07:30"),
    ] {
        assert_eq!(parse_time(typed, zone, noon()), Ok(utc(expected)), "{typed}");
    }
    assert_eq!(utc("2026-01-01T12:00:00Z").as_millis(), 1_767_268_800_000);
    for bad in ["", "soon", "20", "2027-02-30 09:00", "25:00"] {
        assert!(parse_time(bad, None, noon()).is_err(), "{bad}");
    }
    assert!(parse_duration("90").is_err());
    let read = |typed| json!(parse_schedule(typed, None, noon()).unwrap());
    assert_eq!(read("every 1h"), every(HOUR));
    assert_eq!(read("1h"), once(HOUR));
    assert_eq!(read("@daily"), json!({"kind": "cron", "expr": "@daily"}));
}

#[tokio::test(start_paused = true)]
async fn a_job_without_a_zone_is_told_which_applies() {
    let scheduler = World::new().node().time_zone("Asia/Tokyo").start();
    let added = scheduler.add(job(json!({"schedule": cron("30 7 * * *")}))).await.unwrap();

    assert!(
        matches!(added.schedule, CronSchedule::Cron(it) if it.tz.as_deref() == Some("Asia/Tokyo"))
    );
    assert_eq!(added.state.next_run_at_ms, Some(utc("2026-01-01 22:30")));
}

#[tokio::test(start_paused = true)]
async fn a_job_runs_once_a_night_through_the_end_of_summer_time() {
    let (world, scheduler) = World::started();
    world.clock.set(utc("2026-10-31"));
    let nightly = json!({"kind": "cron", "expr": "30 1 * * *", "tz": "America/New_York"});
    add(&scheduler, json!({"schedule": nightly})).await;
    pass(3 * DAY).await;

    let starts: Vec<_> = world.offers.lock().iter().map(|slot| slot.started_at).collect();
    assert_eq!(starts, ["2026-10-31 05:30", "2026-11-01 05:30", "2026-11-02 06:30"].map(utc));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_ends_within_its_second_rests_before_the_next() {
    let (world, scheduler) = World::started();
    add(&scheduler, json!({"schedule": cron("* * * * * *")})).await;
    pass(6 * SECOND).await;
    assert_eq!(world.starts(), [1, 3, 5]);
}

#[tokio::test(start_paused = true)]
async fn an_interval_counts_from_the_last_start_or_else_from_its_anchor() {
    let (world, scheduler) = World::started();
    world.script(|slot| {
        let is_second = slot.due_at == noon() + 80 * SECOND;
        (if is_second { 70 * SECOND } else { 10 * SECOND }, Ok(cheliped_cron::Report::ok()))
    });
    let schedule = json!({"kind": "every", "everyMs": 60_000, "anchorMs": noon() + 20 * SECOND});
    add(&scheduler, json!({"schedule": schedule})).await;
    pass(270 * SECOND).await;
    assert_eq!(world.starts(), [20, 80, 200, 260]);
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_jumps_neither_repeats_a_slot_nor_loses_one() {
    let (world, scheduler) = World::started();
    let id = add(&scheduler, json!({"schedule": cron("0 13 * * *")})).await;
    world.answer(MINUTE, cheliped_cron::Report::ok());
    pass(HOUR + SECOND).await;
    world.clock.set(noon());
    pass(3 * HOUR).await;
    assert_eq!(statuses(&scheduler, &id).await, ["ok"]);

    world.clock.set(noon() + 2 * DAY);
    pass(2 * MINUTE).await;
    assert_eq!(statuses(&scheduler, &id).await, ["ok", "ok"]);
    assert_eq!(world.offers.lock()[1].due_at, utc("2026-01-02 13:00"));
}
