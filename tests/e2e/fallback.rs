//! Retries, keys, cooldowns, the model chain, and each model's thinking level.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cheliped::protocol::{Block, FailureKind, Thinking, ThinkingLevel};
use cheliped::wire::*;
use cheliped::worker::{ModelError, ModelEvent, ModelRequest, PromptMessage};
use cheliped_testkit::{Reply, ScriptedModel};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::world::*;

fn chain(fallbacks: &[&str]) -> Value {
    json!({ "agents": { "defaults": { "model": { "primary": "mock/main", "fallbacks": fallbacks } } } })
}

fn main_fails(reply: Reply) -> impl Fn(&ModelRequest) -> Reply {
    move |request| if request.model.id == "main" { reply.clone() } else { obey(request) }
}

fn limited(retry_after: u64) -> Reply {
    let mut error = ModelError::new(FailureKind::RateLimit, "slow down");
    error.retry_after = Some(secs(retry_after));
    Reply::default().fail(error)
}

/// The models that one more turn asks.
async fn asked(world: &mut World) -> String {
    let before = world.model_calls();
    world.chat("a", "hi").await;
    world.parts.model.requests()[before..]
        .iter()
        .map(|request| &*request.model.id)
        .collect::<Vec<_>>()
        .join(" ")
}

#[tokio::test(start_paused = true)]
async fn each_class_of_error_gets_its_own_number_of_tries() {
    use FailureKind::*;
    for (kind, alone, with_fallback, most_seconds, names) in [
        (Auth, 1, "main wise", 0, "models.providers.mock.apiKey"),
        (Billing, 1, "main wise", 0, "balance"),
        (ModelNotFound, 1, "main wise", 0, "agents.defaults.model"),
        (Unreachable, 3, "main main main wise", 2, "models.providers.mock.baseUrl"),
        (EmptyResponse, 2, "main main wise", 1, "mock/main"),
        (Overloaded, 8, "main main main wise", 90, "mock/main"),
        (RateLimit, 10, "main main main wise", 122, "mock/main"),
        (Refusal, 1, "main", 0, "mock/main"),
        (ContextOverflow, 1, "main", 0, "/new"),
    ] {
        let impatient = json!({ "worker": { "retry": { "outageSeconds": 0 } } });
        let mut world =
            Parts::new(impatient).script(main_fails(Reply::failure(kind))).start().await;
        let started = Instant::now();
        assert_has(world.chat("a", "hi").await, names);
        // Jitter decides whether one more try fits into the 90 seconds.
        assert!(
            world.model_calls() == alone || (kind, world.model_calls()) == (Overloaded, 9),
            "{kind}: {}",
            world.model_calls()
        );
        assert!(started.elapsed() <= secs(most_seconds), "{kind}: {:?}", started.elapsed());

        let mut world = Parts::new(chain(&["mock/wise"]))
            .script(main_fails(Reply::failure(kind)))
            .start()
            .await;
        assert_eq!(asked(&mut world).await, with_fallback, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_retry_after_is_waited_for_and_a_long_one_is_not() {
    for (retry_after, tries, waited) in
        [(2, "main main main wise", 4), (7, "main wise", 0), (3600, "main wise", 0)]
    {
        let mut world = Parts::new(chain(&["mock/wise"]))
            .script(main_fails(limited(retry_after)))
            .start()
            .await;
        let started = Instant::now();
        assert_eq!((&*asked(&mut world).await, started.elapsed()), (tries, secs(waited)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_limited_model_is_skipped_while_it_cools_and_tried_first_afterwards() {
    let healed = Arc::new(AtomicBool::new(false));
    let is_healed = healed.clone();
    let script = move |request: &_| {
        if is_healed.load(Ordering::SeqCst) {
            obey(request)
        } else {
            main_fails(limited(40))(request)
        }
    };
    let mut world = Parts::new(chain(&["mock/wise"])).script(script).start().await;
    assert_eq!(asked(&mut world).await, "main wise");
    let mut world = world.crash().await;
    for (after, tries) in
        [(39, "wise"), (2, "main wise"), (59, "wise"), (2, "main wise"), (119, "wise")]
    {
        pass(after).await;
        assert_eq!(asked(&mut world).await, tries);
    }
    healed.store(true, Ordering::SeqCst);
    pass(2).await;
    assert_eq!(asked(&mut world).await, "main");
    assert_eq!(world.entry("a").await.unwrap().model_override, None);
}

#[tokio::test(start_paused = true)]
async fn a_bad_key_cools_for_all_of_its_models_and_a_lone_model_is_probed_once() {
    for (reply, first, then) in
        [(Reply::failure(FailureKind::Billing), "main", ""), (limited(3600), "main wise", "wise")]
    {
        let spare = ScriptedModel::new(obey);
        let parts =
            Parts::new(chain(&["mock/wise", "spare/scripted"])).script(move |_| reply.clone());
        let mut world = parts.start_with(|builder| builder.model("spare", spare.clone())).await;
        assert_eq!([asked(&mut world).await, asked(&mut world).await], [first, then]);
        assert_eq!(spare.requests().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn sessions_keep_their_key_until_it_fails() {
    let revoked = Arc::new(AtomicBool::new(false));
    let is_revoked = revoked.clone();
    let second = ScriptedModel::new(move |_| {
        if is_revoked.load(Ordering::SeqCst) {
            Reply::failure(FailureKind::AuthPermanent)
        } else {
            Reply::text("second")
        }
    });
    let mut world = Parts::new(json!({}))
        .script(|_| Reply::text("first"))
        .start_with(|builder| builder.model("mock", second.clone()))
        .await;
    let mut round = async || {
        let mut keys = Vec::new();
        for session in 0..12 {
            keys.push(world.chat(&session.to_string(), "hi").await);
        }
        keys
    };
    let keys = round().await;
    assert!(
        keys.contains(&"first".into()) && keys.contains(&"second".into()) && round().await == keys
    );

    revoked.store(true, Ordering::SeqCst);
    let before = second.requests().len();
    assert_eq!(
        (round().await, second.requests().len()),
        (vec!["first".to_owned(); 12], before + 1)
    );
}

#[tokio::test(start_paused = true)]
async fn after_a_rejected_key_the_next_message_is_tried() {
    let script = |request: &ModelRequest| {
        if request.messages.len() == 1 { Reply::failure(FailureKind::Auth) } else { obey(request) }
    };
    let mut world = Parts::new(json!({})).script(script).start().await;
    assert_has(world.chat("a", "first").await, "apiKey");
    assert_eq!(world.chat("a", "second").await, "re second");
}

#[tokio::test(start_paused = true)]
async fn the_fallback_continues_from_the_stored_result_and_repeats_nothing() {
    let script = |request: &ModelRequest| match (&*request.model.id, request.messages.len()) {
        ("main", 1) => Reply::default().call("nap", "{}"),
        ("main", _) => Reply::text("half an ans").pause(secs(99_999)),
        _ => obey(request),
    };
    let mut world = Parts::new(chain(&["mock/wise"])).script(script).start().await;
    let meta = world.agent("mail it", json!({})).await.unwrap().result.unwrap().meta;
    assert_eq!(
        (meta.agent_meta.model.unwrap(), meta.duration_ms, world.parts.nap.counts()),
        ("wise".into(), 190_000, [1, 1])
    );
    assert_eq!(world.transcript("main").await, ["mail it", "", "rested", "re mail it"]);
    assert!(world.chat_events("mail it")[1].replace);
}

#[tokio::test(start_paused = true)]
async fn neither_a_deadline_nor_an_abort_is_followed_by_a_fallback() {
    for aborts in [false, true] {
        let mut world =
            Parts::new(chain(&["mock/wise"])).script(main_fails(limited(2))).start().await;
        world.send_with("a", "hi", json!({ "timeoutMs": 1500 })).await;
        pass(1).await;
        if aborts {
            world.try_send("a", "/stop", json!({})).await.unwrap();
        }
        pass(100).await;
        assert_eq!(
            (world.ending("hi").await.state == ChatState::Aborted, world.model_calls()),
            (aborts, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_chosen_model_is_strict_and_exhaustion_lists_every_attempt() {
    let mut config = chain(&["mock/main", "gone/x", "mock/wise"]);
    config["agents"]["entries"] =
        json!({ "main": { "default": true }, "own": { "model": "mock/blind" } });
    let mut world =
        Parts::new(config).script(|_| Reply::failure(FailureKind::Format)).start().await;
    let mut tried = async |session, text| {
        world
            .chat(session, text)
            .await
            .lines()
            .map(|line| line.split(' ').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(tried("a", "hi").await, ["mock/main", "gone/x", "mock/wise"]);
    assert_eq!(tried("agent:own:a", "hi").await, ["mock/blind"]);
    tried("a", "/model main").await;
    assert_eq!(tried("a", "hi").await, ["mock/main"]);
}

#[tokio::test(start_paused = true)]
async fn a_switch_of_model_reaches_a_running_turn() {
    let config = json!({ "worker": { "models": { "mock/wise": { "alias": "Owl" } } } });
    for script in [main_fails(limited(20)), main_fails(Reply::default().call("nap", "{}"))] {
        let mut world = Parts::new(config.clone()).script(script).start().await;
        world.send("a", "hi").await;
        pass(1).await;
        world.chat("a", "/model owl").await;
        assert_eq!(world.ending("hi").await.state, ChatState::Final);
        assert_eq!((world.model_calls(), &*world.last_request().model.id), (2, "wise"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_signature_gets_one_retry_without_thinking() {
    let thinks = |message: &PromptMessage| matches!(message, PromptMessage::Assistant(it) if it.content.iter().any(|block| matches!(block, Block::Thinking(_))));
    let script = move |request: &ModelRequest| match request.messages.iter().any(thinks) {
        true => Reply::failure(FailureKind::Format),
        false => Reply::default()
            .event(ModelEvent::Thinking(Thinking::new("hm").signature("stale".to_owned())))
            .say("ok"),
    };
    let mut world = Parts::new(json!({})).script(script).start().await;
    assert_eq!([asked(&mut world).await, asked(&mut world).await], ["main", "main main"]);
    assert_eq!(world.transcript("a").await[3], "ok");
}

#[tokio::test(start_paused = true)]
async fn each_model_gets_the_nearest_thinking_level_that_it_has() {
    use ThinkingLevel::*;
    let models = json!([{ "id": "plain" }, { "id": "usual", "reasoning": true }, { "id": "odd", "reasoning": true, "thinkingLevels": ["low", "adaptive", "max"] }]);
    let worker = json!({ "thinkingDefault": "high", "models": { "mock/usual": { "params": { "thinking": "minimal" } } } });
    let mut config = merged(chain(&["mock/usual", "mock/odd"]), json!({ "worker": worker }));
    config["agents"]["defaults"]["model"]["primary"] = "mock/auto".into();
    for (wanted, levels) in [
        (None, [Off, Minimal, Adaptive]),
        (Some(Off), [Off, Off, Low]),
        (Some(Medium), [Off, Medium, Adaptive]),
        (Some(Adaptive), [Off, Minimal, Adaptive]),
        (Some(Ultra), [Off, High, Max]),
    ] {
        let mut parts = Parts::new(config.clone());
        parts.model =
            ScriptedModel::new(|_| Reply::failure(FailureKind::Format))
                .models(from::<Vec<_>>(models.clone()));
        let world = parts.start().await;
        world.agent("hi", json!({ "thinking": wanted })).await.unwrap_err();
        assert_eq!(
            world.parts.model.requests().iter().map(|request| request.thinking).collect::<Vec<_>>(),
            levels,
            "{wanted:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn fast_mode_comes_from_the_nearest_setting_and_auto_lasts_a_minute() {
    let script = |request: &ModelRequest| {
        if request.messages.len() == 1 {
            Reply::default().pause(secs(55)).call("nap", "{}")
        } else {
            obey(request)
        }
    };
    let for_model = json!({ "models": { "mock/main": { "params": { "fastMode": true } } } });
    for (worker, message, tiers) in [
        (json!({}), None, [None, None]),
        (for_model.clone(), None, [Some(true), Some(true)]),
        (merged(for_model, json!({ "fastModeDefault": false })), None, [Some(false), Some(false)]),
        (json!({ "fastModeDefault": false }), Some("auto"), [Some(true), Some(false)]),
    ] {
        let world = Parts::new(json!({ "worker": worker })).script(script).start().await;
        world.send_with("a", "hi", json!({ "fastMode": message })).await;
        world.wait("hi").await;
        assert_eq!(
            world.parts.model.requests().iter().map(|request| request.fast).collect::<Vec<_>>(),
            tiers
        );
    }
}
