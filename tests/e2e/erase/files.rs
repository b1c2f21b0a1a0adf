//! A file lasts for as long as something refers to it, and no longer.

use std::sync::Arc;

use cheliped::wire::{ChatAbortParams, SessionsListParams};
use cheliped_testkit::{Access, Fault, FaultyStore};
use serde_json::json;

use super::rig::{Rig, attachment, erase, files};
use super::{in_memory, secrets};
use crate::tools::calls;
use crate::world::*;

const DAY: u64 = 24 * 3600;

/// Moves the time of day on, and lets maintenance run twice.
async fn age(world: &World, days: u64) {
    world.parts.clock.advance(secs(days * DAY));
    pass(3 * 3600).await;
}

#[tokio::test(start_paused = true)]
async fn a_file_whose_message_was_never_stored_is_collected() {
    let (mut rig, store) = in_memory();
    let healthy = rig.parts.clone();
    let plan = |access: Access<'_>| match access {
        Access::Commit(commit) if format!("{commit:?}").contains("bound/") => Fault::Fail,
        _ => Fault::None,
    };
    rig.parts.store = Arc::new(FaultyStore::new(store.clone(), plan));
    let world = rig.start().await;
    let upload = json!({ "attachments": [attachment("secret-upload")] });
    world.try_send("a", "look", upload).await.unwrap_err();
    world.send("b", &calls(json!([["chart", {}]]))).await;
    pass(1).await;
    drop(world);
    assert_eq!(secrets(&rig, &store), ["secret-upload", "secret-image", "secret-file"]);

    rig.parts = healthy;
    let world = rig.start().await;
    age(&world, 0).await;
    assert!(!secrets(&rig, &store).contains(&"secret-upload"));
    age(&world, 30).await;
    assert_eq!(secrets(&rig, &store), [""; 0]);
    assert!(!format!("{store:?}").contains("unconfirmed-files"));
}

#[tokio::test(start_paused = true)]
async fn the_files_of_a_kept_conversation_and_of_waiting_input_stay() {
    let (rig, store) = in_memory();
    let mut world = rig.start().await;
    world.chat("a", &calls(json!([["chart", {}]]))).await;
    world.send_with("a", "/new", json!({ "attachments": [attachment("secret-old")] })).await;
    world.send("b", "endless").await;
    let queued = json!({ "attachments": [attachment("secret-upload")], "queueMode": "followup" });
    world.send_with("b", "look", queued).await;
    pass(2 * 3600).await;
    assert_eq!(world.history("b").await.pending_inputs.items.len(), 1);
    world.call::<ChatAbortParams>(json!({ "sessionKey": "b", "runId": "endless" })).await.unwrap();
    age(&world, 400).await;

    world.chat("a", "later").await;
    let kept = ["secret-old", "secret-upload", "secret-image", "secret-file"];
    assert_eq!(secrets(&rig, &store), kept);
    let file = files(&world, "b").await.remove(0);
    assert_eq!(world.gateway.file(&file).await.unwrap().unwrap(), "secret-upload");
    for session in ["a", "b"] {
        erase(&world, session).await.unwrap();
    }
    assert_eq!(secrets(&rig, &store), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn pruning_a_sub_agent_takes_its_own_files_and_not_its_parents() {
    let rig = Rig::new();
    let mut world = rig.start().await;
    world.chat("main", &calls(json!([["chart", {}]]))).await;
    let fork = json!({ "task": calls(json!([["chart", {}]])), "context": "fork" });
    world.chat("main", &calls(json!([["sessions_spawn", fork]]))).await;
    pass(10).await;
    let children = json!({ "spawnedBy": "main", "archived": "all" });
    let list = world.call::<SessionsListParams>(children).await.unwrap();
    let own = files(&world, "main").await;
    let childs = files(&world, &list.sessions[0].key).await;

    age(&world, 31).await;
    assert_eq!(world.entry(&list.sessions[0].key).await, None);
    for (addresses, is_kept) in [(own, true), (childs, false)] {
        for address in addresses {
            assert_eq!(world.gateway.file(&address).await.unwrap().is_some(), is_kept);
        }
    }
}
