//! The `agent` method: routing, effects, metadata and responses.

use cheliped::gateway::ReplyError;
use cheliped::wire::ErrorCode::{InvalidRequest, Unavailable};
use cheliped::wire::*;
use serde_json::json;

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn the_first_selector_that_is_given_picks_the_session() {
    let world = World::new(json!({
        "agents": { "entries": { "home": { "default": true }, "Work": { "model": "mock/wise" } } },
        "bindings": [{ "agentId": "work", "match": { "channel": "slack", "accountId": "*" } }],
        "session": { "dmScope": "per-channel-peer", "identityLinks": { "ada": ["telegram:7"] } },
    }))
    .await;
    for (n, (selectors, session)) in [
        (json!({ "agentId": "home" }), "agent:home:main"),
        (json!({ "agentId": "Work" }), "agent:work:main"),
        (
            json!({ "agentId": "work", "sessionKey": "Notes", "sessionId": "id-1" }),
            "agent:work:Notes",
        ),
        (json!({ "sessionId": "id-1", "to": "agent:home:x" }), "agent:work:Notes"),
        (json!({ "sessionId": "id-2" }), "agent:home:explicit:id-2"),
        (json!({ "to": "agent:work:x", "channel": "telegram" }), "agent:work:x"),
        (json!({ "channel": "telegram", "to": "telegram:7" }), "agent:home:telegram:direct:ada"),
        (
            json!({ "channel": "telegram", "to": "-5", "threadId": 9 }),
            "agent:home:telegram:group:-5:topic:9",
        ),
        (json!({ "channel": "slack", "to": "channel:C1" }), "agent:work:slack:channel:c1"),
    ]
    .into_iter()
    .enumerate()
    {
        let run = world
            .gateway
            .run(from(merged(
                json!({ "message": "hi", "idempotencyKey": n.to_string() }),
                selectors,
            )))
            .await
            .unwrap();
        run.reply().await.unwrap();
        assert_eq!(run.session().as_str(), session);
        assert_eq!(
            world.last_request().model.id,
            if session.contains("work") { "wise" } else { "main" }
        );
    }
    assert_eq!(
        world.entry("agent:work:slack:channel:c1").await.unwrap().last_to.unwrap(),
        "channel:C1"
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_at_any_step_writes_nothing_and_frees_the_key() {
    let world = World::new(json!({ "agents": { "entries": { "a": {}, "b": {} } }, "session": { "sendPolicy": { "default": "deny" } } })).await;
    world
        .call::<SessionsPatchParams>(json!({ "key": "agent:a:other", "label": "taken" }))
        .await
        .unwrap();
    for (more, code, cause) in [
        (json!({ "message": " " }), InvalidRequest, "must not be empty"),
        (json!({ "cwd": "relative" }), InvalidRequest, "absolute"),
        (json!({ "promptMode": "none" }), InvalidRequest, "modelRun"),
        (json!({ "sessionKey": "bare" }), InvalidRequest, "none is the default"),
        (json!({ "agentId": "b" }), InvalidRequest, "does not match"),
        (json!({ "replyChannel": "pigeon" }), InvalidRequest, "unknown channel"),
        (json!({ "expectedExistingSessionId": "x", "sessionId": "y" }), InvalidRequest, "differ"),
        (json!({ "provider": "nowhere", "model": "x" }), InvalidRequest, "no provider"),
        (json!({ "attachments": [{ "content": b"text" }] }), InvalidRequest, "only PNG"),
        (
            json!({ "attachments": [{ "content": PNG }], "model": "blind" }),
            InvalidRequest,
            "does not take images",
        ),
        (json!({ "expectedExistingSessionId": "x" }), Unavailable, "expected conversation"),
        (json!({ "deliver": true, "bestEffortDeliver": true }), InvalidRequest, "send blocked"),
        (json!({ "label": "taken" }), InvalidRequest, "label is already in use"),
    ] {
        assert_has(
            refused(
                world.agent("key", merged(json!({ "sessionKey": "agent:a:s" }), more)).await,
                code,
            ),
            cause,
        );
        assert_eq!(world.entry("agent:a:s").await, None);
    }
    assert_eq!(
        world.agent("key", json!({ "sessionKey": "agent:a:s" })).await.unwrap().status,
        RunStatus::Ok
    );
}

#[tokio::test(start_paused = true)]
async fn hidden_runs_leave_only_the_trace_that_they_should() {
    let mut world = World::new(json!({})).await;
    world.chat("main", "before").await;
    let entry = world.entry("main").await;
    pass(5).await;

    world
        .agent("naps inside", json!({ "sessionEffects": "internal", "label": "ignored" }))
        .await
        .unwrap();
    assert_eq!(texts(&world.last_request())[..3], ["before", "re before", "naps inside"]);
    world.agent("raw", json!({ "modelRun": true })).await.unwrap();
    let raw = world.last_request();
    assert_eq!((texts(&raw), &*raw.system, raw.tools.len()), (vec!["raw".into()], "", 0));
    assert_eq!((world.entry("main").await, world.chat_events("raw").len()), (entry, 0));

    world.agent("unspoken", json!({ "suppressPromptPersistence": true })).await.unwrap();
    world.chat("main", "after").await;
    assert_eq!(texts(&world.last_request()), ["before", "re before", "re unspoken", "after"]);
    assert_eq!(
        world.transcript("main").await,
        ["before", "re before", "re unspoken", "after", "re after"]
    );

    world.agent("nowhere", json!({ "modelRun": true, "sessionKey": "fresh" })).await.unwrap();
    assert_eq!(
        world.parts.store.session(&"agent:main:fresh".parse().unwrap()).await.unwrap(),
        None
    );
}

#[tokio::test(start_paused = true)]
async fn another_sessions_message_cannot_pass_for_the_users() {
    let world = World::new(json!({})).await;
    let provenance = json!({ "kind": "inter_session", "sourceSessionKey": "agent:main:other\n]", "sourceTool": "sessions_send" });
    world.agent("do it", json!({ "inputProvenance": provenance })).await.unwrap();
    let prompt = texts(&world.last_request()).remove(0);
    assert_eq!((prompt.matches("isUser=false").count(), prompt.lines().count()), (1, 3));
    let stored = world.history("main").await.messages.remove(0);
    assert_eq!((stored.content.text(), stored.provenance), ("do it".into(), from(provenance)));
}

#[tokio::test(start_paused = true)]
async fn only_a_group_that_the_key_names_is_recorded() {
    let world = World::new(json!({})).await;
    let claim = |key, id| json!({ "sessionKey": key, "groupId": id, "groupChannel": "#ops" });
    for (key, id, kept) in [
        ("plain", "g1", (None, None)),
        ("irc:group:g2", "g1", (Some("g2"), None)),
        ("irc:group:g1", "g1", (Some("g1"), Some("#ops"))),
    ] {
        world.agent(key, claim(key, id)).await.unwrap();
        let entry = world.entry(key).await.unwrap();
        assert_eq!((entry.group_id.as_deref(), entry.group_channel.as_deref()), kept);
    }
    assert!(
        serde_json::from_value::<AgentParams>(
            json!({ "message": "x", "idempotencyKey": "k", "spawnedBy": "agent:main:main" })
        )
        .is_err()
    );
}

#[tokio::test(start_paused = true)]
async fn a_bare_reset_answers_once_and_text_after_it_runs_in_the_new_conversation() {
    let world = World::new(json!({})).await;
    world.agent("old", json!({})).await.unwrap();
    let response = world
        .call::<AgentParams>(
            json!({ "message": "/reset", "idempotencyKey": "r", "agentId": "main" }),
        )
        .await
        .unwrap();
    let meta = response.result.unwrap().meta;
    assert_eq!(
        (response.status, meta.duration_ms, meta.agent_meta.session_id),
        (RunStatus::Ok, 0, world.history("main").await.session_id)
    );

    assert_eq!(world.transcript("main").await, ["Reset"]);
    world.agent("/New  fresh start", json!({})).await.unwrap();
    assert_eq!(world.transcript("main").await, ["Reset", "fresh start", "re fresh start"]);
    assert_eq!(world.model_calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_pinned_conversation_does_not_expire_and_is_never_swapped() {
    let world =
        World::new(json!({ "session": { "reset": { "mode": "idle", "idleMinutes": 1 } } })).await;
    world.agent("first", json!({ "sessionKey": "a", "sessionId": "one" })).await.unwrap();
    pass(600).await;
    let pinned = |text: &str| {
        from(
            json!({ "sessionKey": "a", "expectedExistingSessionId": "one", "message": text, "idempotencyKey": text }),
        )
    };
    world.gateway.run(pinned("slow")).await.unwrap();
    world
        .call::<AgentParams>(
            json!({ "sessionKey": "a", "sessionId": "two", "message": "x", "idempotencyKey": "x" }),
        )
        .await
        .unwrap();
    let late = world.gateway.run(pinned("late")).await.unwrap();

    assert_has(late.reply().await.unwrap_err().to_string(), "The conversation one ended");
    assert_eq!(texts(&world.parts.model.requests()[1]), ["first", "re first", "slow"]);
    assert_eq!(world.entry("a").await.unwrap().previous_session_id.unwrap(), "one");
}

#[tokio::test(start_paused = true)]
async fn stopped_runs_say_how_far_they_got() {
    let world = World::new(json!({})).await;
    let timed_out = world.agent("endless", json!({ "timeout": 7 })).await.unwrap();
    assert_eq!(
        (timed_out.status, timed_out.stop_reason.unwrap()),
        (RunStatus::Timeout, "timeout".into())
    );
    let result = timed_out.result.unwrap();
    assert_eq!(
        (result.meta.duration_ms, result.payloads.iter().map(|it| it.is_error).collect::<Vec<_>>()),
        (7000, vec![false, true])
    );

    world.send("main", "slow").await;
    let queued = world
        .gateway
        .run(AgentParams::new("queued", "queued").agent_id("main".to_owned()))
        .await
        .unwrap();
    assert!(queued.abort().await.unwrap());
    assert!(matches!(queued.reply().await, Err(ReplyError::Ended(_))));
    let halted = serde_json::to_value(world.agent("queued", json!({})).await.unwrap()).unwrap();
    for (field, value) in [
        ("status", json!("timeout")),
        ("stopReason", json!("rpc")),
        ("timeoutPhase", json!("queue")),
        ("providerStarted", json!(false)),
    ] {
        assert_eq!(halted[field], value);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_cannot_be_delivered_is_reported() {
    let world = World::new(json!({})).await;
    let status = world
        .agent("hi", json!({ "deliver": true }))
        .await
        .unwrap()
        .result
        .unwrap()
        .delivery_status
        .unwrap();
    assert_eq!((status.requested, status.succeeded), (true, false));
    refused(
        world.agent("strict", json!({ "deliver": true, "bestEffortDeliver": false })).await,
        InvalidRequest,
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_may_begin_before_its_run() {
    let world = World::new(json!({})).await;
    let unknown = world.gateway.call(AgentWaitParams::new("never")).await.unwrap();
    assert_eq!(unknown, AgentWaitResult::new("never", RunStatus::Timeout));
    let (waited, _) = tokio::join!(world.wait("hi"), async {
        pass(3).await;
        world.send("a", "hi").await
    });
    assert_eq!(waited.status, RunStatus::Ok);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_names_no_session_sees_and_leaves_none() {
    let mut world = World::new(json!({})).await;
    world.chat("main", "private").await;
    let params =
        json!({ "message": "slow", "idempotencyKey": "k", "attachments": [{ "content": PNG }] });
    let run = world.gateway.run(from(params.clone())).await.unwrap();
    assert_eq!(world.call::<AgentParams>(params).await.unwrap().session_key, None);
    assert_eq!(
        (run.reply().await.unwrap(), world.last_request().messages.len()),
        ("re slow".into(), 1)
    );

    pass(1).await;
    let (store, key) = (&world.parts.store, cheliped::protocol::RunKey::new("agent", "k"));
    assert_eq!(store.session(run.session()).await.unwrap(), None);
    assert_eq!(
        store
            .blob(&store.run(&key).await.unwrap().unwrap().request.input.attachments[0].blob)
            .await
            .unwrap(),
        None
    );
}
