use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cheliped::delivery::Account;
use cheliped_testkit::{RecordingChannel, ScriptedModel};
use tokio::time::Instant;

use super::*;

/// A model that fails as `kind` while the flag is set.
fn flaky(kind: FailureKind, config: serde_json::Value) -> (Parts, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(false));
    let flag = is_down.clone();
    let script =
        move |request: &_| if flag.load(SeqCst) { Reply::failure(kind) } else { obey(request) };
    (Parts::new(config).script(script), is_down)
}

#[tokio::test(start_paused = true)]
async fn a_run_waits_through_restarts_for_a_provider_that_has_answered_before() {
    for kind in [FailureKind::Unreachable, FailureKind::ServerError, FailureKind::RateLimit] {
        let (parts, is_down) = flaky(kind, json!({}));
        say(&start(&parts).await, "before").await.unwrap();
        is_down.store(true, SeqCst);
        let user = async || parts.builder().start().await.unwrap().user("acme", "bob");
        let run = user().await.conversation("new").send("during").await.unwrap().id().to_owned();
        for _ in 0..5 {
            let _node = user().await;
            pass(300).await;
        }
        is_down.store(false, SeqCst);
        assert_eq!(user().await.run(&run).await.unwrap().reply().await.unwrap(), "re during");
        assert!(parts.model.requests().len() < 200, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_run_holds_no_place_in_a_lane() {
    let entries = json!({ "main": { "default": true }, "other": { "model": "well/scripted" } });
    let defaults = json!({ "maxConcurrent": 1, "model": "mock/main" });
    let (parts, is_down) = flaky(
        FailureKind::Overloaded,
        json!({ "agents": { "defaults": defaults, "entries": entries } }),
    );
    let mut world =
        parts.start_with(|builder| builder.model("well", ScriptedModel::new(obey))).await;
    is_down.store(true, SeqCst);
    world.send("a", "waits").await;
    let started = Instant::now();
    assert_eq!(world.chat("agent:other:b", "hi").await, "re hi");
    assert!(started.elapsed() < secs(2));
}

#[tokio::test(start_paused = true)]
async fn a_chat_is_told_once_and_after_half_an_hour_in_plain_words() {
    let (parts, is_down) = flaky(FailureKind::Unreachable, json!({}));
    let chat = RecordingChannel::new("chat");
    let account = Account::new(chat.clone(), "default", from(json!({ "allowFrom": ["ada"] })));
    let _world = parts.start_with(|builder| builder.channel(account)).await;
    for text in ["before", "during"] {
        chat.post(chat.message("ada", text));
        pass(200).await;
        is_down.store(true, SeqCst);
    }
    assert_eq!(chat.texts("ada"), ["re before"]);
    pass(1500).await;
    assert_eq!(chat.texts("ada").len(), 2);
    pass(300).await;
    let [_, told, ended] = chat.texts("ada").try_into().unwrap();
    assert_has(told, "I will answer when it is back");
    assert!(
        ended.contains("unavailable for 30 minutes") && !ended.contains("providers"),
        "{ended}"
    );
}
