//! `sessions.*`, expiry, system events and maintenance.

use cheliped::gateway::StartError;
use cheliped::wire::ErrorCode::InvalidRequest;
use cheliped::wire::*;
use serde_json::{Value, json};

use crate::world::*;

async fn listed(world: &World, params: Value) -> Vec<String> {
    let list = world.call::<SessionsListParams>(params).await.unwrap();
    list.sessions.into_iter().map(|row| row.key.replace("agent:main:", "")).collect()
}

async fn patch(world: &World, key: &str, fields: Value) -> Result<SessionUpdated, Error> {
    world.call::<SessionsPatchParams>(merged(json!({ "key": key }), fields)).await
}

#[tokio::test(start_paused = true)]
async fn lists_filter_and_page() {
    let world = World::new(json!({})).await;
    for (key, fields) in [
        ("old", json!({ "label": "Garden" })),
        ("global", json!({})),
        ("shelved", json!({ "archived": true })),
        ("new", json!({})),
    ] {
        pass(120).await;
        patch(&world, key, fields).await.unwrap();
    }
    for (params, keys) in [
        (json!({}), &["new", "old"][..]),
        (json!({ "includeGlobal": true, "archived": "all" }), &["new", "shelved", "global", "old"]),
        (json!({ "archived": true }), &["shelved"]),
        (json!({ "activeMinutes": 1 }), &["new"]),
        (json!({ "search": "GARD" }), &["old"]),
        (json!({ "agentId": "other" }), &[]),
    ] {
        assert_eq!(listed(&world, params).await, keys);
    }
    let page = world.gateway.call(SessionsListParams::new().limit(1)).await.unwrap();
    assert_eq!(
        (page.count, page.total_count, page.has_more, page.next_offset),
        (1, 2, true, Some(1))
    );
}

#[tokio::test(start_paused = true)]
async fn a_bad_patch_changes_nothing() {
    let world = World::new(json!({})).await;
    patch(&world, "other", json!({ "label": "taken" })).await.unwrap();
    let before = patch(&world, "main", json!({ "label": "mine" })).await.unwrap().entry;
    for (fields, cause) in [
        (json!({ "label": " taken ", "pinned": true }), "in use"),
        (json!({ "label": "x".repeat(513) }), "512"),
        (json!({ "label": null, "model": "nowhere/x" }), "no provider"),
        (json!({ "verboseLevel": "loud" }), "off, on, full"),
        (json!({ "archived": true }), "main session"),
        (json!({ "label": null, "expectedSessionId": "other" }), "expectedSessionId"),
    ] {
        assert_has(refused(patch(&world, "main", fields).await, InvalidRequest), cause);
    }
    assert_eq!(world.entry("main").await, Some(before));
}

#[tokio::test(start_paused = true)]
async fn a_patch_made_during_a_run_survives_its_end() {
    let world = World::new(json!({})).await;
    world.send("a", "slow").await;
    patch(&world, "a", json!({ "label": "kept", "archived": true })).await.unwrap();
    world.wait("slow").await;
    let entry = world.entry("a").await.unwrap();
    assert_eq!(
        (entry.label.unwrap(), entry.status.unwrap(), entry.total_tokens),
        ("kept".into(), "done".into(), 15)
    );

    assert_has(refused(world.try_send("a", "/new", json!({})).await, InvalidRequest), "archived");
    assert_eq!(world.send("a", "slow").await, RunStatus::Ok);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_session_is_not_brought_back_by_its_running_turn() {
    for keep in [false, true] {
        let mut world = World::new(json!({})).await;
        world.send("a", "slow").await;
        assert!(
            world
                .call::<SessionsDeleteParams>(json!({ "key": "a", "deleteTranscript": !keep }))
                .await
                .unwrap()
                .deleted
        );
        pass(100).await;
        assert_eq!(world.ending("slow").await.stop_reason.unwrap(), "delete");
        assert_eq!(world.entry("a").await, None);
        let stored =
            world.parts.store.transcript(&"agent:main:a".parse().unwrap(), 0..9).await.unwrap();
        assert_eq!(stored.len(), usize::from(keep));
        world.chat("a", "again").await;
        assert_eq!(world.transcript("a").await, ["again", "re again"]);
    }
}

#[tokio::test(start_paused = true)]
async fn automation_neither_keeps_a_conversation_fresh_nor_ends_it() {
    let mut world =
        World::new(json!({ "session": { "reset": { "mode": "idle", "idleMinutes": 60 } } })).await;
    world.chat("main", "morning").await;
    let id = world.history("main").await.session_id;
    for beat in 0..6 {
        pass(1800).await;
        world
            .agent(&format!("beat {beat}"), json!({ "bootstrapContextRunKind": "heartbeat" }))
            .await
            .unwrap();
        assert_eq!(world.history("main").await.session_id, id);
    }
    world.call::<SystemEventParams>(json!({ "text": "stale news" })).await.unwrap();
    world.chat("main", "evening").await;
    assert_eq!(texts(&world.last_request()), ["evening"]);
    assert_eq!(world.entry("main").await.unwrap().previous_session_id, id);
    assert_eq!(
        world
            .parts
            .store
            .transcript(&"agent:main:main".parse().unwrap(), 0..99)
            .await
            .unwrap()
            .len(),
        16
    );
}

#[tokio::test(start_paused = true)]
async fn a_daily_reset_spares_a_conversation_whose_last_run_failed() {
    let mut world = World::new(json!({ "session": { "reset": { "atHour": 13 } } })).await;
    world.chat("fine", "hi").await;
    world.chat("failed", "fail").await;
    pass(7200).await;
    for (session, length) in [("fine", 1), ("failed", 2)] {
        world.chat(session, "later").await;
        assert_eq!(world.last_request().messages.len(), length);
    }
}

#[tokio::test(start_paused = true)]
async fn system_events_survive_a_crash_and_reach_the_next_turn_once() {
    let world = World::new(json!({})).await;
    for text in ["disk is full", "backup done"] {
        world.call::<SystemEventParams>(json!({ "text": text })).await.unwrap();
    }
    assert!(listed(&world, json!({})).await.is_empty());
    let mut world = world.crash().await;
    world.chat("main", "news?").await;
    world.chat("main", "more?").await;
    let at = "System: [2026-01-01T12:00:00Z]";
    assert_eq!(
        texts(&world.last_request()),
        [&format!("{at} disk is full\n\n{at} backup done\n\nnews?"), "re news?", "more?"]
    );
    assert_eq!(world.transcript("main").await[0], "news?");
}

#[tokio::test(start_paused = true)]
async fn each_change_is_announced() {
    let mut world = World::new(json!({})).await;
    world.chat("a", "hi").await;
    patch(&world, "a", json!({ "pinned": true })).await.unwrap();
    world.chat("a", "/new").await;
    world.call::<SessionsResetParams>(json!({ "key": "a" })).await.unwrap();
    world.call::<SessionsDeleteParams>(json!({ "key": "a" })).await.unwrap();
    let reason = |event: &std::sync::Arc<Event>| match &**event {
        Event::SessionChanged(change) => Some(change.reason.as_str()),
        _ => None,
    };
    let reasons: Vec<_> = world.events().iter().filter_map(reason).collect();
    assert_eq!(
        reasons,
        [
            "create",
            "send",
            "agent.run.started",
            "agent.input.settled",
            "patch",
            "new",
            "reset",
            "delete"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn maintenance_prunes_only_idle_unpinned_automation() {
    for (maintenance, left) in [
        (json!({ "pruneAfter": "1h" }), &["person", "cron:pinned", "cron:busy", "cron:recent"][..]),
        (
            json!({ "maxEntries": 5 }),
            &["person", "cron:pinned", "cron:busy", "subagent:done", "cron:recent"],
        ),
        (
            json!({ "pruneAfter": "1h", "mode": "warn" }),
            &["person", "cron:pinned", "cron:busy", "cron:done", "subagent:done", "cron:recent"],
        ),
    ] {
        let mut world = World::new(json!({ "session": { "maintenance": maintenance } })).await;
        world.chat("person", "hi").await;
        pass(1).await;
        patch(&world, "cron:pinned", json!({ "pinned": true })).await.unwrap();
        pass(1).await;
        world.send("cron:busy", "endless").await;
        for key in ["cron:done", "subagent:done"] {
            pass(1).await;
            world.chat(key, "hi").await;
        }
        pass(3600).await;
        world.chat("cron:recent", "hi").await;
        pass(1900).await;
        assert_eq!(listed(&world, json!({})).await.into_iter().rev().collect::<Vec<_>>(), left);
    }
}

#[tokio::test(start_paused = true)]
async fn agents_and_models_are_listed_with_their_defaults_filled_in() {
    let folder = tempfile::tempdir().unwrap();
    let workspace = folder.path().join("w");
    let entries = json!({ "home": { "default": true }, "work": { "name": "Work", "model": { "primary": "mock/wise" } } });
    let world = World::new(
        json!({ "agents": { "defaults": { "workspace": workspace }, "entries": entries } }),
    )
    .await;
    let agents = world.gateway.call(AgentsListParams::new()).await.unwrap().agents;
    assert_eq!(
        agents,
        from::<Vec<AgentSummary>>(json!([
            { "id": "home", "workspace": workspace, "model": { "primary": "mock/main" } },
            { "id": "work", "name": "Work", "workspace": folder.path().join("w-work"), "model": { "primary": "mock/wise" } },
        ]))
    );
    assert!(folder.path().join("w-work").is_dir());
    let models = world.gateway.call(ModelsListParams::new()).await.unwrap().models;
    let ModelChoice { id, name, provider, context_window, reasoning, .. } = &models[1];
    assert_eq!([id, name, provider], ["wise", "wise", "mock"]);
    assert_eq!((*context_window, *reasoning), (128_000, true));
}

#[tokio::test]
async fn a_config_that_contradicts_itself_does_not_start() {
    for (config, setting) in [
        (
            json!({ "bindings": [{ "agentId": "ghost", "match": { "channel": "irc" } }] }),
            "bindings[0].agentId",
        ),
        (
            json!({ "agents": { "entries": { "a": { "default": true }, "b": { "default": true } } } }),
            "agents.entries.b.default",
        ),
    ] {
        assert!(
            matches!(Parts::new(config).builder().start().await, Err(StartError::Config { path, .. }) if path == setting)
        );
    }
}
