//! Erasing sessions, and how long their files are kept.

mod files;
pub(crate) mod rig;
mod stores;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use cheliped::admission::MemoryStore;
use cheliped::delivery::SendError;
use cheliped::wire::ErrorCode::InvalidRequest;
use cheliped::wire::*;
use cheliped_testkit::{Access, Fate, Fault, FaultyStore};
use serde_json::json;

use self::rig::{Rig, erase, found_in, until};
use crate::tools::calls;
use crate::world::*;

/// A rig, and its store, whose `Debug` form shows all that it holds.
fn in_memory() -> (Rig, Arc<MemoryStore>) {
    let mut rig = Rig::new();
    let store = Arc::new(MemoryStore::new(rig.parts.clock.clone()));
    rig.parts.store = store.clone();
    (rig, store)
}

fn secrets(rig: &Rig, store: &MemoryStore) -> Vec<&'static str> {
    found_in(&(format!("{store:?}") + &rig.folders()))
}

#[tokio::test(start_paused = true)]
async fn an_erase_leaves_none_of_a_sessions_words_and_all_of_anothers() {
    let (rig, store) = in_memory();
    let world = rig.start().await;
    rig.fill(&world).await;
    assert_eq!(secrets(&rig, &store), rig::SECRETS);

    assert!(erase(&world, "main").await.unwrap().deleted);
    assert_eq!(secrets(&rig, &store), [""; 0]);
    rig.check_others(&world).await;
    pass(3600).await;
    assert_eq!(secrets(&rig, &store), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_write_of_an_erase_leaves_the_conversation_or_nothing() {
    for survived in 0.. {
        let (mut rig, store) = in_memory();
        let healthy = rig.parts.clone();
        let allowed = Arc::new(AtomicUsize::new(usize::MAX));
        let left = allowed.clone();
        let plan = move |access: Access<'_>| {
            let take = |left: usize| left.checked_sub(1);
            let is_made = matches!(access, Access::Read)
                || left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, take).is_ok();
            if is_made { Fault::None } else { Fault::Fail }
        };
        rig.parts.store = Arc::new(FaultyStore::new(store.clone(), plan));
        let world = rig.start().await;
        rig.fill(&world).await;
        allowed.store(survived, Ordering::SeqCst);
        let is_done = erase(&world, "main").await.is_ok();
        drop(world);

        rig.parts = healthy;
        let world = rig.start().await;
        pass(200).await;
        if world.entry("main").await.is_some() {
            pass(2 * 3600).await;
            for file in rig::files(&world, "main").await {
                assert!(world.gateway.file(&file).await.unwrap().is_some(), "{survived}");
            }
            erase(&world, "main").await.unwrap();
        }
        assert_eq!(secrets(&rig, &store), [""; 0], "after {survived} writes");
        rig.check_others(&world).await;
        if is_done {
            return assert!(survived > 20);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn finishing_an_erase_spares_the_conversation_that_has_begun_since() {
    let (mut rig, store) = in_memory();
    let is_stuck = Arc::new(AtomicBool::new(false));
    let stuck = is_stuck.clone();
    let plan = move |access: Access<'_>| match access {
        Access::Commit(commit)
            if stuck.load(Ordering::SeqCst)
                && commit.changed_runs.iter().any(|run| run.is_erased) =>
        {
            Fault::Fail
        }
        _ => Fault::None,
    };
    rig.parts.store = Arc::new(FaultyStore::new(store.clone(), plan));
    let mut world = rig.start().await;
    rig.fill(&world).await;
    is_stuck.store(true, Ordering::SeqCst);
    assert_has(erase(&world, "main").await.unwrap_err().message, "will go on erasing");

    pass(1).await;
    let file = json!({ "attachments": [rig::attachment("a new file")] });
    world.send_with("main", "anew", file).await;
    world.ending("anew").await;
    is_stuck.store(false, Ordering::SeqCst);
    pass(3 * 3600).await;

    assert_eq!(secrets(&rig, &store), [""; 0]);
    let run = world.gateway.call(RunsGetParams::new("anew")).await.unwrap();
    assert_has(run.reply.unwrap(), "re ");
    let file = rig::files(&world, "main").await.remove(0);
    assert_eq!(world.gateway.file(&file).await.unwrap().unwrap(), "a new file");
    assert_has(rig.folders(), "a new file");
}

#[tokio::test(start_paused = true)]
async fn the_key_of_an_erased_run_is_not_run_again_and_confirms_no_guess() {
    let mut world = World::new(json!({})).await;
    let key = json!({ "idempotencyKey": "k" });
    world.send_with("a", "the pin is 1234", key.clone()).await;
    world.ending("k").await;
    erase(&world, "a").await.unwrap();

    for guess in ["the pin is 1234", "the pin is 9999"] {
        assert_eq!(world.send_with("a", guess, key.clone()).await, RunStatus::Ok);
    }
    refused(world.try_send("b", "the pin is 1234", key).await, InvalidRequest);
    assert_eq!((world.model_calls(), world.entry("a").await), (1, None));
}

#[tokio::test(start_paused = true)]
async fn what_an_erase_cuts_short_is_neither_sent_nor_reported() {
    let (rig, store) = in_memory();
    let mut world = rig.start().await;
    rig.chat.plan([Fate::Refused(SendError::RateLimited(secs(600)))]);
    rig.chat.post(rig.chat.message("ada", "secret-chat"));
    pass(2).await;
    world
        .chat("main", &calls(json!([["sessions_spawn", { "task": "endless secret-task" }]])))
        .await;
    world.call::<WakeParams>(json!({ "mode": "now", "text": "secret-stall" })).await.unwrap();
    pass(5).await;
    world.send_with("main", "endless secret-old", json!({ "idempotencyKey": "k" })).await;
    pass(1).await;
    let open = async || {
        let params = json!({ "states": ["queued", "running"] });
        world.call::<RunsListParams>(params).await.unwrap().runs.len()
    };
    assert_eq!(open().await, 3);

    erase(&world, "main").await.unwrap();
    pass(3600).await;
    assert_eq!((open().await, rig.chat.texts("ada")), (0, vec![]));
    assert_eq!(world.entry("main").await, None);
    assert!(!format!("{store:?}").contains("secret-"), "{store:?}");
}

#[tokio::test(start_paused = true)]
async fn what_was_allowed_always_in_an_erased_session_is_asked_again() {
    let rig = Rig::new();
    let mut world = rig.start().await;
    rig.fill(&world).await;
    // By now only the grant is left, and not the request for it.
    pass(2 * 24 * 3600).await;
    assert_eq!(world.chat("other", &rig::risky()).await, "exec ran");

    erase(&world, "main").await.unwrap();
    world.send("other", &rig::risky()).await;
    until(async || world.gateway.call(ApprovalListParams::new()).await.unwrap().pop()).await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_session_is_listed_until_it_is_erased() {
    let (rig, store) = in_memory();
    let mut world = rig.start().await;
    for session in ["a", "b"] {
        world.chat(session, if session == "a" { "secret-old" } else { "hi" }).await;
        world.call::<SessionsDeleteParams>(json!({ "key": session })).await.unwrap();
    }
    world.chat("b", "back").await;
    let deleted = async || {
        let list = world.call::<SessionsListParams>(json!({ "deleted": true })).await.unwrap();
        list.sessions.into_iter().map(|row| row.key).collect::<Vec<_>>()
    };
    assert_eq!(deleted().await, ["agent:main:a"]);
    assert_eq!(secrets(&rig, &store), ["secret-old"]);

    assert!(erase(&world, "a").await.unwrap().deleted);
    assert_eq!((deleted().await, secrets(&rig, &store)), (vec![], vec![]));
    assert!(!erase(&world, "a").await.unwrap().deleted);
}
