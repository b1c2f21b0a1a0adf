//! `cheliped import openclaw`.

mod folder;

use cheliped::store::Records;
use serde_json::json;

use self::folder::{AGENT, Move, SHARED, snapshot};
use crate::setup::{assert_has, assert_lacks};

const BRIEF: &str = "45ff683d-5006-4b18-8e91-66f776b4c309";
const DEVICE: &str = "82ddbe4c6ed994b8f270f65726c07269ad52636c833c9308b39afd0ce535c5e4";

#[tokio::test]
async fn conversations_go_on_in_the_moved_workspace_once_the_source_is_gone() {
    let moving = Move::new().await;
    moving.sql(
        AGENT,
        "UPDATE session_nodes SET entry_json = json_remove(entry_json, '$.sendPolicy')",
    );
    let before = snapshot(moving.source.path());
    let report = moving.import(&[]).await;
    assert!(before == snapshot(moving.source.path()), "the source has changed");
    assert_has(
        &report,
        &["agent:main:main: 9 messages", "heartbeat-main: here", "pairing requests (1)"],
    );
    assert_lacks(&report, &["bot-secret", "model-secret", "device-token"]);
    std::fs::remove_dir_all(moving.source.path()).unwrap();

    let history = moving.history("main").await;
    assert_eq!(history.len(), 8);
    assert_has(&history[1], &["What is on my shopping list?", "1798211916154"]);
    assert_has(&history[3], &["toolResult", "apples"]);
    assert_has(&moving.history("long").await[1], &["The tide came in."]);
    assert_has(
        &moving.history("broken").await.concat(),
        &["Please break now.", "failed to answer"],
    );

    let prompt = moving.prompt("main").await;
    let picture = "data:image/png;base64,cGl4ZWxz";
    assert_has(
        &prompt,
        &["notes/shopping.txt", "apples", picture, "furlongs", "Petrel", "tides", "knots"],
    );
    assert_lacks(&prompt, &["my locker"]);
    let prompt = moving.prompt("long").await;
    assert_has(&prompt, &[r#""model":"spare""#, "a story about the sea", "Second question."]);
    assert_lacks(&prompt, &["Tell me a long story."]);
    assert_eq!(
        moving.machine.model.requests()[0].header("authorization"),
        Some("Bearer model-secret")
    );
}

#[tokio::test]
async fn the_paired_sender_is_let_in_and_the_jobs_run() {
    let mut moving = Move::new().await;
    moving.import(&[]).await;
    let store = cheliped::sqlite::Sqlite::open(moving.here("state.db")).await.unwrap();
    let record = async |table, key| {
        String::from_utf8(store.record(table, key).await.unwrap().unwrap().value.into()).unwrap()
    };
    let token_hash = "73fff793651a92729a8553521d5f1c55c9cb417046f1dc0f82b22fc4930b82b3";
    assert_has(&record("devices", DEVICE).await, &[token_hash, "operator.write"]);
    assert_has(&record("cron-scratch", BRIEF).await, &["Skip the weather."]);
    store.close().await;

    let _gateway = moving.machine.gateway().await;
    let mut replies = [moving.sent.recv().await.unwrap(), moving.sent.recv().await.unwrap()];
    replies.sort();
    assert!(replies[0].0 == "101" && replies[0].1.contains("2q "), "{replies:?}");
    assert!(replies[1].0 == "102" && replies[1].1.contains("pairing code"), "{replies:?}");

    let jobs = moving.machine.run(&["cron", "list", "--all"]).await.1;
    assert_has(&jobs, &[BRIEF, "Morning brief", "Water", "Passport", "Disk"]);
    assert_lacks(&jobs, &["Dreaming", "heartbeat-main"]);
    assert_eq!(moving.machine.run(&["cron", "run", BRIEF]).await.0, Some(0));
    assert_eq!(moving.sent.recv().await.unwrap().0, "101");
    assert_has(&moving.machine.model.requests().pop().unwrap().body, &["Write the brief."]);
}

#[tokio::test]
async fn a_dry_run_writes_nothing_and_reports_what_the_real_one_does() {
    let moving = Move::new().await;
    let dry = moving.import(&["--dry-run", "--json"]).await;
    assert!(snapshot(&moving.here("")).is_empty());
    assert_eq!(
        dry.replace(r#""dryRun": true"#, r#""dryRun": false"#),
        moving.import(&["--json"]).await
    );
}

#[tokio::test]
async fn a_second_run_adds_what_is_new_and_undoes_nothing() {
    let moving = Move::new().await;
    moving.import(&[]).await;
    moving.prompt("main").await;
    let mut gateway = moving.machine.gateway().await;
    for command in [["cron", "rm", BRIEF].as_slice(), &["pairing", "revoke", "telegram", "101"]] {
        assert_eq!(moving.machine.run(command).await.0, Some(0));
    }
    assert_has(&moving.run(&[]).await.1, &["in use by another gateway"]);
    gateway.kill().await.unwrap();
    let edited = std::fs::read_to_string(moving.here("cheliped.json")).unwrap() + "// mine";
    std::fs::write(moving.here("cheliped.json"), &edited).unwrap();
    std::fs::write(moving.here("workspace/MEMORY.md"), "Sold the boat.").unwrap();
    std::fs::remove_file(moving.here("workspace/AGENTS.md")).unwrap();
    moving.sql(
        SHARED,
        "INSERT INTO channel_pairing_allow_entries VALUES ('telegram', 'default', '103', 1, 1);
        UPDATE cron_jobs SET job_json = replace(job_json, 'the plants', 'the lawn')",
    );

    let report = moving.import(&[]).await;
    assert!(
        report.starts_with("Imported:\n  sender       103 on telegram/default\nImported earlier"),
        "{report}"
    );
    assert_has(
        &report,
        &["is there already and stays", "MEMORY.md: it differs", "Water: it was imported earlier"],
    );
    assert_eq!(std::fs::read_to_string(moving.here("cheliped.json")).unwrap(), edited);
    assert_eq!(
        std::fs::read_to_string(moving.here("workspace/MEMORY.md")).unwrap(),
        "Sold the boat."
    );
    assert!(
        moving.here("cheliped.openclaw-1.json").exists()
            && !moving.here("workspace/AGENTS.md").exists()
    );
    assert_eq!(moving.history("main").await.len(), 10);
    let _gateway = moving.machine.gateway().await;
    assert_lacks(&moving.machine.run(&["cron", "list", "--all"]).await.1, &[BRIEF]);
    assert_eq!(moving.machine.run(&["pairing", "revoke", "telegram", "101"]).await.0, Some(1));
}

#[tokio::test]
async fn a_conversation_that_began_here_keeps_its_key() {
    let moving = Move::new().await;
    let ours = format!(
        "{{ gateway: {{ port: 0 }}, models: {{ providers: {{ a: {{ baseUrl: '{}', models: [{{ id: 'm' }}] }} }} }} }}",
        moving.machine.model.url()
    );
    std::fs::write(moving.here("cheliped.json"), ours).unwrap();
    moving.prompt("main").await;
    assert_has(&moving.import(&[]).await, &["as agent:main:openclaw:main"]);
    assert_eq!(
        (moving.history("main").await.len(), moving.history("openclaw:main").await.len()),
        (2, 8)
    );
}

#[tokio::test]
async fn references_stay_references_and_what_is_invalid_is_named_and_set_aside() {
    let moving = Move::new().await;
    moving.sql(SHARED, r#"UPDATE cron_jobs SET job_json = '{' WHERE job_json LIKE '%"Water"%';
        UPDATE cron_jobs SET job_json = json_set(job_json, '$.trigger', json('{}')) WHERE job_json LIKE '%"Disk"%';
        UPDATE device_pairing_paired SET tokens_json = json_set(tokens_json, '$.operator.revokedAtMs', 1);
        INSERT INTO cron_job_scratch SELECT job_id, 'Check the moorings.', 1 FROM cron_jobs WHERE job_json LIKE '%heartbeat:main%'"#);
    moving.sql(
        AGENT,
        "UPDATE session_transcript_cold_archives SET archive_blob = X'00';
        UPDATE transcript_events SET event_zstd = X'00' WHERE event_zstd NOT NULL",
    );
    let report = moving.import(&[]).await;
    let (imported, left_out) = report.split_once("Left out:").unwrap();
    assert_has(imported, &["Morning brief", "Passport", "agent:main:long"]);
    assert_has(
        left_out,
        &[
            "f7eea3a1-2123-4ebf-8ab7-f445a2a1efae: it cannot be read",
            "Disk: it is not supported: trigger",
            DEVICE,
        ],
    );
    assert_has(
        left_out,
        &["broken: its archive is damaged", "long: events that cannot be read (2)"],
    );
    assert_eq!(
        std::fs::read(moving.here("workspace/HEARTBEAT.md")).unwrap(),
        b"Check the moorings."
    );

    let config = std::fs::read_to_string(moving.here("cheliped.json")).unwrap();
    assert_has(&config, &["${MODELS}", r#""id": "/key""#, "per-channel-peer"]);
    assert_lacks(&config, &["model-secret", "bot-secret"]);
    let mode =
        std::os::unix::fs::MetadataExt::mode(&moving.here("cheliped.json").metadata().unwrap());
    assert_eq!(mode & 0o777, 0o600);
}

#[tokio::test]
async fn the_files_of_earlier_releases_are_read_too() {
    let moving = Move::bare().await;
    moving.configure(json!({ "list": [{ "id": "main" }, { "id": "ops" }] }));
    moving.write("workspace-ops/AGENTS.md", "You keep the servers up.");
    let say = |id: &str, parent: Option<&str>, text: &str| json!({ "type": "message", "id": id, "parentId": parent, "message": { "role": "user", "content": text } });
    let events = [
        json!({ "type": "session", "version": 3, "id": "s" }),
        say("a", None, "forgotten"),
        say("b", Some("a"), "carried over"),
        json!({ "type": "reset", "id": "c", "parentId": "b", "firstKeptEntryId": "b" }),
        say("d", Some("c"), "taken back"),
        json!({ "type": "custom_message", "id": "e", "parentId": "c", "content": "for the model" }),
        say("f", Some("e"), "the last word"),
    ];
    let lines = events.map(|event| event.to_string()).join("\r\n") + "\n{\"cut";
    moving.write("agents/ops/sessions/s-topic.jsonl", &lines);
    let entry = json!({ "sessionId": "s", "updatedAt": 1, "sessionFile": "/gone/s-topic.jsonl", "lastChannel": "telegram", "lastTo": "101" });
    moving.write(
        "agents/ops/sessions/sessions.json",
        &json!({ "agent:ops:main": entry }).to_string(),
    );
    let job = json!({ "id": "j", "name": "Old", "schedule": { "kind": "every", "everyMs": 86_400_000 }, "payload": { "kind": "agentTurn", "message": "Go" }, "state": {} });
    moving.write("cron/jobs.json", &json!({ "version": 1, "jobs": [job] }).to_string());
    moving.write("credentials/telegram-allowFrom.json", r#"{ "allowFrom": ["101"] }"#);
    moving.write("credentials/whatsapp-work-allowFrom.json", r#"{ "allowFrom": ["5"] }"#);

    let report = moving.import(&[]).await;
    let (imported, left_out) = report.split_once("Left out:").unwrap();
    assert_has(imported, &["Old: j", "101 on telegram/default"]);
    assert_has(left_out, &["abandoned branches (1)", "cannot be read (1)", "5 on whatsapp/work"]);
    let prompt = moving.prompt("agent:ops:main").await;
    assert_has(&prompt, &["keep the servers up", "carried over", "for the model", "the last word"]);
    assert_lacks(&prompt, &["forgotten", "taken back", "furlongs"]);
}

#[tokio::test]
async fn what_stops_an_import_is_named() {
    let moving = Move::new().await;
    let stops = async |(code, output): (_, String), expected, cause| {
        assert!(code == Some(expected) && output.contains(cause), "{output}");
    };
    let other = moving.source.path().join("workspace");
    stops(
        moving.machine.run(&["import", "openclaw", other.to_str().unwrap()]).await,
        1,
        "no state folder of OpenClaw",
    )
    .await;
    let inside = moving.source.path().join("new/ours.json");
    stops(moving.run(&["--config", inside.to_str().unwrap()]).await, 1, "inside OpenClaw's folder")
        .await;

    moving.configure(json!({ "defaults": { "cwd": "/srv" } }));
    stops(moving.run(&[]).await, 78, "needs an edit").await;
    stops(moving.machine.run(&["config", "check"]).await, 78, "agents.defaults.cwd").await;
    assert_eq!(moving.history("main").await.len(), 8);

    moving.sql(AGENT, "PRAGMA user_version = 99");
    stops(moving.run(&[]).await, 1, "openclaw-agent.sqlite: it has schema version 99").await;
}

#[tokio::test]
async fn it_imports_into_postgresql() {
    let Ok(url) = std::env::var("CHELIPED_TEST_DATABASE_URL") else {
        let skipped = b"SKIPPED, NOT PASSED: there is no PostgreSQL; use `cargo xtask test`\n";
        return std::io::Write::write_all(&mut std::io::stderr(), skipped).unwrap();
    };
    let moving = Move::new().await;
    let store = json!({ "url": url, "schema": uuid::Uuid::new_v4().to_string() });
    let models = json!({ "providers": { "mock": { "baseUrl": moving.machine.model.url(), "models": [{ "id": "main" }] } } });
    let config = json!({ "store": store, "models": models, "gateway": { "port": 0 } });
    std::fs::write(moving.here("cheliped.json"), config.to_string()).unwrap();
    moving.import(&[]).await;
    assert!(moving.import(&[]).await.starts_with("Imported earlier"));
    assert_has(&moving.prompt("main").await, &["apples", "cGl4ZWxz", "furlongs"]);
    assert_has(&moving.machine.run(&["doctor"]).await.1, &["PostgreSQL opens, with 4 sessions"]);
    assert!(!moving.here("state.db").exists());
}
