//! The stored JSON. Released versions have written these forms, so they must never change.

use cheliped_cron::{CronRunsParams, CronScratchGetParams, CronScratchSetParams, Report};
use cheliped_store::{RecordWrite, Records};
use cheliped_types::{FailureKind, Usage};
use serde_json::{Value, json};

use crate::world::*;

async fn write(world: &World, namespace: &str, key: &str, value: &Value) {
    let write = RecordWrite::new(namespace, key, None, Some(value.to_string().into()));
    world.records.write_records(vec![write]).await.unwrap();
}

async fn read(world: &World, namespace: &str, key: &str) -> Value {
    let record = world.records.record(namespace, key).await.unwrap().unwrap();
    serde_json::from_slice(&record.value).unwrap()
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

const JOB: &str = r#"{
    "id": "a", "name": "digest", "enabled": true, "createdAtMs": 1, "updatedAtMs": 2,
    "schedule": {"kind": "cron", "expr": "0 9 * * *", "tz": "UTC", "staggerMs": 0},
    "sessionTarget": "session:desk", "wakeMode": "next-heartbeat",
    "payload": {"kind": "agentTurn", "message": "Sum up", "model": "m", "fallbacks": [],
        "thinking": "low", "timeoutSeconds": 1.5, "lightContext": true, "toolsAllow": ["read"]},
    "state": {"nextRunAtMs": 3, "runningAtMs": 4, "lastRunAtMs": 5, "lastRunStatus": "error",
        "lastStatus": "error", "lastError": "e", "lastErrorReason": "rate_limit",
        "lastDurationMs": 6, "lastDelivered": false, "lastDeliveryStatus": "not-delivered",
        "lastDeliveryError": "d", "consecutiveErrors": 7, "consecutiveSkipped": 0,
        "lastFailureAlertAtMs": 8,
        "autoDisabled": {"reason": "consecutive-failures", "atMs": 9, "consecutiveErrors": 10}},
    "displayName": "Digest", "description": "Daily", "agentId": "main", "sessionKey": "k",
    "owner": {"agentId": "main", "sessionKey": "k", "accountId": "x"}, "deleteAfterRun": false,
    "delivery": {"mode": "announce", "channel": "c", "to": "42", "threadId": 7, "accountId": "x",
        "bestEffort": true,
        "failureDestination": {"mode": "announce", "channel": "c", "to": "43", "accountId": "x"},
        "completionDestination": {"mode": "webhook", "to": "https://example.com"}},
    "failureAlert": {"after": 3, "cooldownMs": 11, "includeSkipped": true, "mode": "announce",
        "channel": "c", "to": "44", "accountId": "x"},
    "maxLatenessMs": 1000, "configRevision": "2", "nextRunAtMs": 3, "lastRunAtMs": 5,
    "lastRunStatus": "error"
}"#;

/// Fields that replace those of [`JOB`].
const VARIANTS: [&str; 4] = [
    "{}",
    r#"{"schedule": {"kind": "at", "at": "2026-01-02T09:00:00.000Z"}, "sessionTarget": "main",
        "wakeMode": "now", "payload": {"kind": "systemEvent", "text": "t", "toolsAllow": []},
        "failureAlert": false, "delivery": {"mode": "none"}}"#,
    r#"{"schedule": {"kind": "every", "everyMs": 5, "anchorMs": 6}, "sessionTarget": "current",
        "payload": {"kind": "command", "argv": ["df"], "cwd": "/", "env": {"A": "b"}, "input": "i",
            "timeoutSeconds": 1.0, "noOutputTimeoutSeconds": 2.0, "outputMaxBytes": 3,
            "toolsAllow": []},
        "delivery": {"mode": "webhook", "threadId": "t"}}"#,
    r#"{"sessionTarget": "isolated",
        "payload": {"kind": "custom", "data": {"kind": [1]}, "timeoutSeconds": 1.0}}"#,
];

#[tokio::test(start_paused = true)]
async fn a_job_and_its_notes_are_read_and_written_back_as_they_were() {
    for variant in VARIANTS {
        let (world, scheduler) = World::started();
        scheduler.close();
        let mut job = parse(JOB);
        job.as_object_mut().unwrap().extend(parse(variant).as_object().unwrap().clone());
        let authority = json!({"sessionKey": "k", "route": {"channel": "c"}, "runtime": "r"});
        let slot =
            json!({"job": job, "authority": authority, "runId": "a:3", "dueAt": 3, "startedAt": 4});
        let claim = json!({"runId": "a:3", "dueAt": 3, "advances": true, "slot": slot,
            "offers": 1, "until": 12});
        let record = json!({"format": "1", "job": job, "authority": authority, "revision": 2,
            "runs": 1, "claim": claim, "lastSlot": null, "incident": "timeout", "removed": false});
        write(&world, "cron-jobs", "a", &record).await;
        assert_eq!(json!(get(&scheduler, "a").await), job);

        // Writing notes rewrites the job.
        scheduler.set_scratch(CronScratchSetParams::new("a", "n".to_owned())).await.unwrap();
        assert_eq!(read(&world, "cron-jobs", "a").await, record);
        let notes = json!({"currentRevision": 1, "maxBytes": 262_144,
            "scratch": {"content": "n", "revision": 1, "updatedAtMs": noon()}});
        assert_eq!(read(&world, "cron-scratch", "a").await, notes);
        assert_eq!(json!(scheduler.scratch(CronScratchGetParams::new("a")).await.unwrap()), notes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_is_written_and_read_in_its_stored_form() {
    let (world, scheduler) = World::started();
    let usage = Usage::new(1_u64, 2_u64).cache_read(3_u64).cache_write(4_u64);
    let report = (Report::failed(FailureKind::AuthPermanent, "e").summary("s").incomplete(true))
        .delivery_error("d")
        .suppressed("silent")
        .session_id("i")
        .session_key("r")
        .provider("p")
        .model("m")
        .usage(usage);
    world.answer(SECOND, report);
    let id = add(&scheduler, json!({"sessionKey": "k"})).await;
    pass(HOUR + MINUTE).await;

    let record = r#"{"number": 1, "agentId": null, "home": "k", "entry": {
        "ts": 1767272401000, "jobId": "ID", "action": "finished", "runId": "ID:1767272400000",
        "runAtMs": 1767272400000, "durationMs": 1000, "status": "error",
        "completionStatus": "failed", "error": "e", "errorReason": "auth_permanent", "summary": "s",
        "diagnostics": {"entries": [{"ts": 1767272401000, "source": "agent-run", "severity": "warn",
            "message": "the result is incomplete"}]},
        "delivered": false, "deliveryStatus": "not-requested", "deliveryError": "d",
        "deliverySuppressionReason": "silent", "sessionId": "i", "sessionKey": "r",
        "provider": "p", "model": "m",
        "usage": {"input_tokens": 1, "output_tokens": 2, "total_tokens": 10,
            "cache_read_tokens": 3, "cache_write_tokens": 4},
        "nextRunAtMs": 1767276000000, "jobName": "digest"}}"#;
    let record = parse(&record.replace("ID", &id));
    assert_eq!(read(&world, "cron-runs", &format!("{id}/0001")).await, record);
    let entries = scheduler.runs(CronRunsParams::new()).await.unwrap().entries;
    assert_eq!(json!(entries), json!([record["entry"]]));
}
