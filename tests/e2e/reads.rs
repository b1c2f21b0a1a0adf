//! What a node remembers of a session between its turns.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cheliped::{Conversation, Gateway};
use cheliped_testkit::{Access, Fault, FaultyStore};
use serde_json::json;

use crate::world::*;

fn chat(gateway: &Gateway) -> Conversation {
    gateway.user("acme", "ann").conversation("one")
}

/// Takes a turn without waiting for its run, which would read the store.
async fn say(gateway: &Gateway, text: &str) {
    chat(gateway).send(text).await.unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
}

fn shown(parts: &Parts) -> Vec<String> {
    parts.model.requests().pop().unwrap().messages.iter().map(words).collect()
}

#[tokio::test(start_paused = true)]
async fn a_turn_soon_after_another_reads_neither_its_session_nor_its_transcript() {
    let (parts, reads) = (Parts::new(json!({})), Arc::new(AtomicUsize::new(0)));
    let count = reads.clone();
    let store = FaultyStore::new(parts.store.clone(), move |access| {
        count.fetch_add(usize::from(matches!(access, Access::Read)), Ordering::Relaxed);
        Fault::None
    });
    let gateway = parts.builder().store(store).start().await.unwrap();
    let reads_of = async |text| {
        reads.store(0, Ordering::Relaxed);
        say(&gateway, text).await;
        reads.load(Ordering::Relaxed)
    };
    say(&gateway, "a").await;
    let soon = reads_of("b").await;
    pass(71).await;
    let late = reads_of("c").await;
    assert!(late >= soon + 2, "{late} and {soon}");
    assert_eq!(reads_of("d").await, soon);
    assert_eq!(shown(&parts), ["a", "re a", "b", "re b", "c", "re c", "d"]);
}

#[tokio::test(start_paused = true)]
async fn a_node_sees_what_another_has_changed_though_it_has_heard_nothing() {
    let parts = Parts::new(json!({}));
    let [here, there] =
        [parts.builder().start().await.unwrap(), parts.builder().start().await.unwrap()];
    say(&here, "a").await;
    say(&there, "b").await;
    say(&here, "c").await;
    assert_eq!(shown(&parts), ["a", "re a", "b", "re b", "c"]);

    for editor in [&there, &here] {
        let second = chat(editor).history(None, 9).await.unwrap().items[2].id;
        chat(editor).edit(second, "x").await.unwrap().reply().await.unwrap();
        say(&here, "d").await;
        assert_eq!(shown(&parts), ["a", "re a", "x", "re x", "d"]);
    }
    for eraser in [&there, &here] {
        chat(eraser).erase().await.unwrap();
        say(&here, "anew").await;
        assert_eq!(shown(&parts), ["anew"]);
    }
}
