use cheliped::protocol::Timestamp;
use cheliped::wire::CronJob;
use clap::{CommandFactory, Parser};
use serde_json::{Value, json, to_value};

use super::{Action, Cron, show};

/// 2026-01-01 12:00 UTC.
const NOW: Timestamp = Timestamp::from_millis(1_767_268_800_000);

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    cron: Cron,
}

fn existing() -> CronJob {
    serde_json::from_value(json!({
        "id": "j", "name": "digest", "enabled": true, "createdAtMs": 1, "updatedAtMs": 1,
        "schedule": {"kind": "cron", "expr": "0 9 * * MON-FRI", "tz": "Asia/Tokyo"},
        "sessionTarget": "isolated", "wakeMode": "now", "configRevision": "3",
        "payload": {"kind": "agentTurn", "message": "Sum up"},
        "state": {"nextRunAtMs": 1_767_312_000_000_i64},
    }))
    .unwrap()
}

/// The parameters for a command line whose words are separated by `|`.
fn params(line: &str) -> anyhow::Result<Value> {
    let words = ["cron"].into_iter().chain(line.split('|'));
    Ok(match Line::try_parse_from(words)?.cron.action {
        Action::Add(add) => to_value(add.params(NOW)?)?,
        Action::Edit(edit) => to_value(edit.params(&existing(), NOW)?)?,
        Action::Runs(runs) => to_value(runs.params())?,
        _ => panic!("{line} has no mapping of its own"),
    })
}

#[test]
fn the_flags_are_consistent() {
    Line::command().debug_assert();
}

#[test]
fn add_maps_its_flags() {
    assert_eq!(
        params("add|--name|n|--every|1h30m|--system-event|wake up|--json").unwrap(),
        json!({"name": "n", "enabled": true, "schedule": {"kind": "every", "everyMs": 5_400_000},
            "sessionTarget": "main", "payload": {"kind": "systemEvent", "text": "wake up"}})
    );
    assert_eq!(
        params("create|@daily|Sum up|--name|n|--tz|Asia/Tokyo|--exact|--tools|read, exec|--to|-100|--max-lateness|5m|--no-failure-alert").unwrap(),
        json!({"name": "n", "enabled": true, "sessionTarget": "isolated", "maxLatenessMs": 300_000,
            "schedule": {"kind": "cron", "expr": "@daily", "tz": "Asia/Tokyo", "staggerMs": 0},
            "payload": {"kind": "agentTurn", "message": "Sum up", "toolsAllow": ["read", "exec"]},
            "delivery": {"mode": "announce", "to": "-100"}, "failureAlert": false})
    );
    assert_eq!(
        params("add|n|--at|2027-01-05 09:00|--tz|Europe/Berlin|--command|df|--command-env|A=b=c|--webhook|https://example.com|--disabled|--keep-after-run").unwrap(),
        json!({"name": "n", "enabled": false, "sessionTarget": "isolated", "deleteAfterRun": false,
            "schedule": {"kind": "at", "at": "2027-01-05T08:00:00.000Z"},
            "payload": {"kind": "command", "argv": ["sh", "-lc", "df"], "env": {"A": "b=c"}},
            "delivery": {"mode": "webhook", "to": "https://example.com"}})
    );
}

#[test]
fn edit_names_only_what_changes() {
    for (flags, patch) in [
        ("--disable|--clear-agent", json!({"enabled": false, "agentId": null})),
        (
            "--cron|0 8 * * *",
            json!({"schedule": {"kind": "cron", "expr": "0 8 * * *", "tz": "Asia/Tokyo"}}),
        ),
        ("--tz|UTC", json!({"schedule": {"kind": "cron", "expr": "0 9 * * MON-FRI", "tz": "UTC"}})),
        (
            "--timeout-seconds|20|--clear-model",
            json!({"payload": {"kind": "agentTurn", "timeoutSeconds": 20.0, "model": null}}),
        ),
        (
            "--system-event|hi",
            json!({"sessionTarget": "main", "payload": {"kind": "systemEvent", "text": "hi"}}),
        ),
        (
            "--clear-to|--failure-alert-after|3",
            json!({"delivery": {"to": null}, "failureAlert": {"after": 3}}),
        ),
    ] {
        let expected = json!({"id": "j", "patch": patch, "expectedConfigRevision": "3"});
        assert_eq!(params(&format!("edit|j|{flags}")).unwrap(), expected, "{flags}");
    }
}

#[test]
fn runs_takes_the_id_either_way() {
    for line in ["runs|j|--status|error", "runs|--id|j|--status|error"] {
        assert_eq!(params(line).unwrap(), json!({"id": "j", "status": "error"}));
    }
}

#[test]
fn flags_that_make_no_sense_are_refused_with_the_cause() {
    for (line, cause) in [
        ("add|--name|n|--message|m", "say when"),
        ("add|--name|n|--every|1h", "say what"),
        ("add|--every|1h|--message|m", "--name"),
        ("add|n|--every|10|--message|m", "with a unit"),
        ("add|n|--every|1h|--at|5m|--message|m", "cannot be used with"),
        ("add|n|--every|1h|--exact|--message|m", "need a cron expression"),
        ("add|n|--at|soon|--message|m", "is not a time"),
        ("add|n|--at|09:00|--tz|Mars/Olympus|--message|m", "unknown time zone"),
        ("add|n|--at|5m|--command|df|--model|x/y", "do not fit"),
        ("edit|j|--command-cwd|/srv", "do not fit"),
        ("edit|j", "what to change"),
    ] {
        let error = params(line).unwrap_err().to_string();
        assert!(error.contains(cause), "{line}: {error}");
    }
}

#[test]
fn a_job_is_shown_with_its_next_three_runs_in_its_zone() {
    assert_eq!(
        show::job("Added", &existing(), None),
        "Added \"digest\" (j), 0 9 * * MON-FRI in Asia/Tokyo.\nIt runs next at:\n  \
         Fri 2026-01-02 09:00:00 JST\n  Mon 2026-01-05 09:00:00 JST\n  Tue 2026-01-06 09:00:00 JST"
    );
}
