//! What the first format left behind: its orphaned files go, its other files stay, and its sessions
//! can be erased whole.

use std::sync::Arc;

use cheliped::delivery::DeliveryState;
use cheliped::gateway::Store;
use cheliped::protocol::Message;
use cheliped::wire::*;
use cheliped_testkit::TestClock;
use serde_json::json;

use super::rig::{Rig, Role};
use crate::world::*;

/// Adds an upload that nothing refers to, and a session that has been deleted. Both stores take it.
pub(super) const LEFTOVERS: &str = r#"
    INSERT INTO blobs SELECT 'inbound/orphan', NULL, bytes FROM blobs LIMIT 1;
    INSERT INTO sessions (key, version, agent, disposable, state)
    VALUES ('agent:main:gone', 1, 'main', false, '{"log":{"end":1,"start":1,"shown":0}}');
    INSERT INTO transcripts
    VALUES ('agent:main:gone', 0, '{"seq":0,"at":5,"message":{"user":{"text":"left behind"}}}');
"#;
/// Words of the sessions that [`check`] erases.
pub(super) const WORDS: [&str; 7] = [
    "left behind",
    "re forget this",
    "dot.png",
    "risky novelty",
    "re failed",
    "hang in a task",
    "re remote",
];

/// Takes a store of the first format with the [`LEFTOVERS`].
pub(super) async fn check(store: Arc<dyn Store>, clock: Arc<TestClock>) {
    assert_eq!(store.blob("inbound/orphan").await.unwrap(), None);
    let mut files = Vec::new();
    for entry in store.transcript(&"agent:main:notes".parse().unwrap(), 0..99).await.unwrap() {
        match entry.message {
            Message::User(input) => files.extend(input.attachments),
            Message::ToolResult(result) => files.extend(result.files),
            _ => {}
        }
    }
    let kept = async || {
        let blobs = futures::future::try_join_all(files.iter().map(|file| store.blob(&file.blob)));
        blobs.await.unwrap().into_iter().flatten().count()
    };
    clock.advance(super::DOWNTIME);
    let rig = Rig::new(Role::Reader, store.clone(), clock.clone());
    let world = rig.start().await;
    let deleted = world.call::<SessionsListParams>(json!({ "deleted": true })).await.unwrap();
    assert!(deleted.sessions.iter().map(|row| &row.key).eq(["agent:main:gone"]));

    let erase = async |key: &str| {
        let params = SessionsDeleteParams::new(key).delete_transcript(true);
        assert!(world.gateway.call(params).await.unwrap().deleted, "{key}");
    };
    for key in ["gone", "diary", "asking", "parent", "far", "chat:direct:ada"] {
        erase(key).await;
    }
    assert_eq!(store.list_deliveries(DeliveryState::Failed, 9).await.unwrap(), []);

    clock.advance(secs(100 * 24 * 3600));
    store.prune_blobs().await.unwrap();
    assert_eq!(kept().await, 2);
    erase("notes").await;
    assert_eq!(kept().await, 0);
    world.gateway.shutdown(secs(0)).await;
}
