//! Adding, reading, editing and removing.

use std::sync::atomic::Ordering::SeqCst;

use cheliped_cron::{
    Authority, CronAddParams, CronConfig, CronError, CronGetParams, CronListParams,
    CronRemoveParams, CronRunParams, CronStatusParams, Report,
};
use cheliped_store::{RecordQuery, RecordWrite, Records};
use cheliped_types::{Route, ToolPolicy};
use serde_json::{Value, json};

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_new_job_has_its_defaults_spelled_out() {
    let (_world, scheduler) = World::started();
    let payload = json!({"kind": "agentTurn", "message": "Sum up"});
    let schedule = json!({"kind": "at", "at": "2026-01-01T14:00+01:00"});
    let params = from(json!({"name": " digest ", "schedule": schedule, "payload": payload}));
    let added = scheduler.add(params).await.unwrap();

    let now = noon();
    let due = noon() + HOUR;
    assert_eq!(
        json!(added),
        json!({"id": added.id, "name": "digest", "enabled": true, "deleteAfterRun": true,
            "createdAtMs": now, "updatedAtMs": now, "configRevision": "1",
            "schedule": {"kind": "at", "at": "2026-01-01T13:00:00.000Z"},
            "sessionTarget": "isolated", "wakeMode": "now", "payload": payload,
            "delivery": {"mode": "announce"}, "state": {"nextRunAtMs": due}, "nextRunAtMs": due})
    );
    assert_eq!(scheduler.get(from(json!({"jobId": added.id}))).await.unwrap(), added);
    let status = scheduler.status(CronStatusParams::new()).await.unwrap();
    assert_eq!(json!(status), json!({"enabled": true, "jobs": 1, "nextWakeAtMs": due}));
}

#[tokio::test(start_paused = true)]
async fn bad_input_is_refused_with_its_cause_and_nothing_is_stored() {
    let (world, scheduler) = World::started();
    let at = |at| json!({"schedule": {"kind": "at", "at": at}});
    let event = json!({"kind": "systemEvent", "text": "hi"});
    for (fields, cause) in [
        (json!({"schedule": cron("61 * * * *")}), "invalid cron expression \"61 * * * *\""),
        (json!({"schedule": cron("every morning")}), "five fields"),
        (json!({"schedule": cron("é ü 🦀 * *")}), "invalid cron expression"),
        (json!({"schedule": cron("*/0 * * * *")}), "invalid cron expression"),
        (json!({"schedule": cron("0 0 30 2 *"), "enabled": false}), "would never run"),
        (
            json!({"schedule": {"kind": "cron", "expr": "5 4 * * *", "tz": "Mars/Olympus"}}),
            "unknown time zone",
        ),
        (at("soon"), "not an ISO 8601 time"),
        (at("2026-02-30T09:00:00Z"), "not an ISO 8601 time"),
        (at("2026-01-01T11:58:00Z"), "in the past"),
        (at("2040-01-01"), "ten years"),
        (json!({"schedule": {"kind": "every", "everyMs": 0}}), "everyMs"),
        (json!({"schedule": {"kind": "every", "everyMs": u64::MAX}}), "everyMs"),
        (json!({"schedule": {"kind": "on-exit", "command": "x"}}), "unknown variant `on-exit`"),
        (json!({"trigger": {"script": "x"}}), "unknown field `trigger`"),
        (json!({"name": " "}), "name must not be blank"),
        (json!({"sessionTarget": "main"}), "needs a systemEvent"),
        (json!({"sessionTarget": "session:"}), "session:<key>"),
        (json!({"sessionTarget": "isolated", "payload": event}), "needs sessionTarget \"main\""),
        (json!({"payload": event, "delivery": {"mode": "announce"}}), "other than \"main\""),
        (json!({"payload": {"kind": "command", "argv": []}}), "a program"),
        (
            json!({"payload": {"kind": "agentTurn", "message": "x", "timeoutSeconds": -1}}),
            "timeoutSeconds",
        ),
        (json!({"payload": {"kind": "agentTurn", "message": "x".repeat(300_000)}}), "256 KiB"),
        (json!({"delivery": {"mode": "webhook", "to": "ftp://example.com"}}), "http or https"),
        (json!({"failureAlert": true}), "false or an object"),
        (json!({"agentId": "nobody"}), "no such agent"),
    ] {
        let error = match serde_json::from_value::<CronAddParams>(job_json(fields)) {
            Ok(params) => match scheduler.add(params).await {
                Err(CronError::Invalid(cause)) => cause,
                other => panic!("{cause}: {other:?}"),
            },
            Err(error) => error.to_string(),
        };
        assert!(error.contains(cause), "{cause}: {error}");
    }
    assert_eq!(scheduler.status(CronStatusParams::new()).await.unwrap().jobs, 0);
    assert!(world.actions().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_patch_keeps_what_it_does_not_name_and_null_clears() {
    let (_world, scheduler) = World::started();
    let payload =
        json!({"kind": "agentTurn", "message": "m", "model": "a/b", "toolsAllow": ["read"]});
    let delivery = json!({"mode": "announce", "channel": "telegram", "to": "7", "threadId": 3});
    let id =
        add(&scheduler, json!({"payload": payload, "delivery": delivery, "agentId": "ops"})).await;

    let patch = json!({"agentId": null, "payload": {"kind": "agentTurn", "model": null},
        "delivery": {"to": "8"}, "failureAlert": {"after": 3}});
    let edited = json!(edit(&scheduler, &id, patch).await);
    assert_eq!(edited["agentId"], Value::Null);
    assert_eq!(
        edited["payload"],
        json!({"kind": "agentTurn", "message": "m", "toolsAllow": ["read"]})
    );
    assert_eq!(
        edited["delivery"],
        json!({"mode": "announce", "channel": "telegram", "to": "8", "threadId": 3})
    );
    assert_eq!(edited["failureAlert"], json!({"after": 3}));

    let patch = json!({"sessionTarget": "main", "payload": {"kind": "systemEvent", "text": "t"}});
    let moved = json!(edit(&scheduler, &id, patch).await);
    assert_eq!(
        moved["payload"],
        json!({"kind": "systemEvent", "text": "t", "toolsAllow": ["read"]})
    );
    assert_eq!(moved["delivery"], Value::Null);

    let stale = json!({"id": id, "patch": {"name": "x"}, "expectedConfigRevision": "1"});
    assert!(matches!(scheduler.update(from(stale)).await, Err(CronError::Changed(_))));
}

#[tokio::test(start_paused = true)]
async fn a_job_follows_its_switch_and_its_new_schedule_until_it_is_removed() {
    let (world, scheduler) = World::started();
    let id = add(&scheduler, json!({})).await;
    assert_eq!(edit(&scheduler, &id, json!({"enabled": false})).await.state.next_run_at_ms, None);
    pass(90 * MINUTE).await;
    edit(&scheduler, &id, json!({"enabled": true})).await;
    pass(40 * MINUTE).await;
    edit(&scheduler, &id, json!({"schedule": every(MINUTE)})).await;
    pass(MINUTE).await;
    scheduler.remove(CronRemoveParams::new(&id)).await.unwrap();
    pass(DAY).await;

    assert_eq!(world.starts(), [7200, 7860]);
    assert_eq!(statuses(&scheduler, &id).await, ["ok", "ok"]);
    let error = scheduler.run(CronRunParams::new(&id)).await.unwrap_err();
    assert!(matches!(error, CronError::NotFound(missing) if missing == id));
}

#[tokio::test(start_paused = true)]
async fn reads_and_a_rename_do_not_skip_a_slot_that_is_due() {
    let world = World::new();
    let link = Link::new(&world, |_| Fault::None);
    let idle = world.node_on(link.clone()).config(CronConfig::new().enabled(false)).start();
    let id = add(&idle, json!({})).await;
    let moved = add(&idle, json!({})).await;
    pass(HOUR + SECOND).await;

    let writes = link.writes.load(SeqCst);
    idle.list(CronListParams::new()).await.unwrap();
    assert!(!idle.status(CronStatusParams::new()).await.unwrap().enabled);
    get(&idle, &id).await;
    assert_eq!(link.writes.load(SeqCst), writes);
    edit(&idle, &id, json!({"name": "renamed", "schedule": every(HOUR)})).await;
    edit(&idle, &moved, json!({"schedule": every(DAY)})).await;

    let scheduler = world.node().start();
    pass(MINUTE).await;
    assert_eq!(world.offers.lock().iter().map(|it| it.due_at).collect::<Vec<_>>(), [noon() + HOUR]);
    assert_eq!(statuses(&scheduler, &moved).await, ["skipped"]);
}

#[tokio::test(start_paused = true)]
async fn lists_are_filtered_sorted_and_paged() {
    let (_world, scheduler) = World::started();
    add(&scheduler, json!({"name": "b", "schedule": every(DAY), "agentId": "ops"})).await;
    add(&scheduler, json!({"name": "C", "description": "Invoices"})).await;
    add(&scheduler, json!({"name": "a", "enabled": false})).await;
    add(&scheduler, json!({"name": "d", "schedule": once(MINUTE)})).await;
    for (params, names, total, next) in [
        (json!({}), "dCb", 3, None),
        (json!({"includeDisabled": true, "limit": 2, "offset": 1}), "Cb", 4, Some(3)),
        (json!({"includeDisabled": true, "offset": 3}), "a", 4, None),
        (json!({"offset": 9}), "", 3, None),
        (json!({"enabled": "disabled"}), "a", 1, None),
        (json!({"enabled": "all", "sortDir": "desc"}), "bCda", 4, None),
        (json!({"enabled": "all", "sortBy": "name", "limit": 1, "offset": 2}), "C", 4, Some(3)),
        (json!({"query": "INVOICE"}), "C", 1, None),
        (json!({"agentId": "main"}), "dC", 2, None),
        (json!({"scheduleKind": "at"}), "d", 1, None),
        (json!({"lastRunStatus": "ok"}), "", 0, None),
    ] {
        let list = scheduler.list(from(params.clone())).await.unwrap();
        let found: String = list.jobs.iter().map(|job| job.name.as_str()).collect();
        assert_eq!(
            (&*found, list.page.total, list.page.next_offset),
            (names, total, next),
            "{params}"
        );
    }
    assert!(scheduler.list(CronListParams::new().limit(201)).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn authority_goes_to_the_runner_and_never_to_clients() {
    let (world, scheduler) = World::started();
    let authority = Authority::new()
        .tools([ToolPolicy::new().deny(["exec".to_owned()])])
        .route(Route::new("pigeon"))
        .session_key("agent:main:ada".to_owned());
    let added = scheduler.add_as(job(json!({})), authority.clone()).await.unwrap();
    add(&scheduler, json!({"schedule": every(DAY)})).await;
    edit(&scheduler, &added.id, json!({"name": "renamed"})).await;
    pass(HOUR).await;

    assert_eq!(world.offers.lock()[0].authority, authority);
    assert_eq!(scheduler.authority(&added.id).await.unwrap(), authority);
    assert!(!json!(*world.events.lock()).to_string().contains("pigeon"));
    let count =
        async |key| scheduler.list_for(key, CronListParams::new()).await.unwrap().jobs.len();
    assert_eq!((count("agent:main:ada").await, count("agent:main:bob").await), (1, 0));

    let bob = Authority::new().session_key("agent:main:bob".to_owned());
    scheduler.update_as(from(json!({"id": added.id, "patch": {}})), bob).await.unwrap();
    assert_eq!((count("agent:main:ada").await, count("agent:main:bob").await), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn notes_are_written_only_at_the_expected_revision_and_go_with_their_job() {
    let (world, scheduler) = World::started();
    let id = add(&scheduler, json!({})).await;
    let set = async |content: Value, expected: u64| {
        let params = json!({"id": id, "content": content, "expectedRevision": expected});
        scheduler.set_scratch(from(params)).await.map(|result| json!(result))
    };
    let notes = json!({"content": "seen 4", "revision": 1, "updatedAtMs": noon()});
    assert_eq!(
        set(json!("seen 4"), 0).await.unwrap(),
        json!({"ok": true, "scratch": notes, "currentRevision": 1, "maxBytes": 262_144})
    );
    assert_eq!(
        set(json!("stale"), 0).await.unwrap(),
        json!({"ok": false, "reason": "revision-conflict", "currentRevision": 1})
    );
    assert!(set(json!("é".repeat(140_000)), 1).await.is_err());
    assert_eq!(json!(scheduler.scratch(from(json!({"id": id}))).await.unwrap())["scratch"], notes);
    let cleared = set(Value::Null, 1).await.unwrap();
    assert_eq!((&cleared["scratch"], &cleared["currentRevision"]), (&Value::Null, &json!(2)));

    scheduler.remove(CronRemoveParams::new(&id)).await.unwrap();
    assert_eq!(world.records.record("cron-scratch", &id).await.unwrap(), None);
    assert!(matches!(set(json!("late"), 2).await, Err(CronError::NotFound(_))));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_job_is_named_and_set_aside_and_the_others_run() {
    let (world, scheduler) = World::started();
    let damaged = add(&scheduler, json!({"schedule": every(MINUTE)})).await;
    let sound = add(&scheduler, json!({})).await;
    let version = world.records.record("cron-jobs", &damaged).await.unwrap().map(|it| it.version);
    let write = RecordWrite::new("cron-jobs", &damaged, version, Some("{broken".into()));
    world.records.write_records(vec![write]).await.unwrap();
    assert_eq!(scheduler.list(CronListParams::new()).await.unwrap().page.total, 1);
    pass(HOUR).await;

    assert_eq!(statuses(&scheduler, &sound).await, ["ok"]);
    let status = scheduler.status(CronStatusParams::new()).await.unwrap();
    assert_eq!(
        (status.damaged, status.next_wake_at_ms),
        (vec![damaged.clone()], Some(noon() + 2 * HOUR))
    );
    let error = scheduler.get(CronGetParams::new(&damaged)).await.unwrap_err();
    assert!(error.to_string().contains(&damaged), "{error}");

    for id in [&damaged, &sound] {
        scheduler.remove(CronRemoveParams::new(id)).await.unwrap();
    }
    let status = scheduler.status(CronStatusParams::new()).await.unwrap();
    assert_eq!(json!(status), json!({"enabled": true, "jobs": 0, "nextWakeAtMs": null}));
    let index = world.records.list_records(RecordQuery::new("cron-index", "", 9)).await.unwrap();
    assert_eq!(index.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>(), ["counts"]);
}

#[tokio::test(start_paused = true)]
async fn starting_idling_and_listing_cost_the_same_however_many_jobs_there_are() {
    let cost = async |jobs: usize| {
        let (world, first) = World::started();
        for _ in 0..jobs {
            add(&first, json!({"schedule": every(90 * DAY)})).await;
        }
        drop(first);
        let link = Link::new(&world, |_| Fault::None);
        let scheduler = world.node_on(link.clone()).start();
        pass(30 * MINUTE).await;
        let idle_calls = link.calls.load(SeqCst);
        assert_eq!(scheduler.status(CronStatusParams::new()).await.unwrap().jobs, jobs);
        assert_eq!(scheduler.list(CronListParams::new().limit(50)).await.unwrap().page.total, jobs);
        (idle_calls, link.rows.load(SeqCst), link.writes.load(SeqCst))
    };
    let few = cost(100).await;
    let many = cost(5000).await;
    assert_eq!(few, many);
    assert!(many.0 <= 2 * 31 + 3 && many.2 == 0, "two reads a minute, and no write: {many:?}");
}

#[tokio::test(start_paused = true)]
async fn a_job_ninety_days_away_runs_then_and_not_before() {
    let (world, scheduler) = World::started();
    world.answer(SECOND, Report::ok());
    add(&scheduler, json!({"schedule": once(90 * DAY)})).await;
    pass(91 * DAY).await;
    assert_eq!(world.starts(), [90 * 86_400]);
}

#[test]
fn the_configuration_reads_as_openclaw_writes_it() {
    let config: CronConfig = from(json!({"sessionRetention": "7d", "webhookToken": "hush",
        "failureAlert": {"enabled": true, "after": 3}}));
    assert_eq!(config.session_retention.duration(), Some(7 * DAY));
    assert!(!format!("{config:?}").contains("hush"));
    assert_eq!(
        from::<CronConfig>(json!({"sessionRetention": false})).session_retention.duration(),
        None
    );
    assert!(serde_json::from_value::<CronConfig>(json!({"sessionRetention": "soon"})).is_err());
}

#[tokio::test(start_paused = true)]
async fn a_search_reads_only_its_matches_also_among_jobs_of_the_first_format() {
    let (world, scheduler) = World::started();
    for number in 0..200 {
        add(&scheduler, json!({"name": format!("job {number}."), "enabled": false})).await;
    }
    add(&scheduler, json!({"name": "long", "description": "a".repeat(2000) + " ÄRGER/x"})).await;
    let renamed = add(&scheduler, json!({"name": "before"})).await;
    pass(SECOND).await;
    scheduler.close();
    let write =
        |key: &str, version, value| RecordWrite::new("cron-index", key, Some(version), value);
    let index = world.records.list_records(RecordQuery::new("cron-index", "", 999)).await.unwrap();
    let as_before = index.into_iter().filter_map(|(key, record)| match key.as_str() {
        "counts" => {
            Some(write(&key, record.version, Some(r#"{"enabled":2,"disabled":200}"#.into())))
        }
        _ => key.starts_with("WORD").then(|| write(&key, record.version, None)),
    });
    world.records.write_records(as_before.collect()).await.unwrap();
    let search = |query: &str| from(json!({"query": query, "enabled": "all"}));
    assert_eq!(scheduler.list(search("job 77.")).await.unwrap().page.total, 1);

    let link = Link::new(&world, |_| Fault::None);
    let scheduler = world.node_on(link.clone()).start();
    pass(MINUTE).await;
    edit(&scheduler, &renamed, json!({"name": "Ärger/X"})).await;
    for (query, total) in
        [(" JOB 77.", 1), ("ärger/x", 2), ("before", 0), ("job 19", 11), (&renamed, 1)]
    {
        link.rows.store(0, SeqCst);
        assert_eq!(scheduler.list(search(query)).await.unwrap().page.total, total, "{query}");
        assert!(link.rows.load(SeqCst) < 40, "{query}");
    }
}
