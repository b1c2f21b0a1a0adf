//! What is left in the files and tables of the real stores.

use std::io::Write;
use std::sync::Arc;

use cheliped::postgres::PostgresOptions;
use cheliped::sqlite::SqliteOptions;
use cheliped::store::Version;
use serde_json::json;
use tokio_postgres::NoTls;
use xtask::postgres::TEST_URL;

use super::rig::{Rig, SECRETS, attachment, contents, erase, found_in, say};
use crate::world::*;

#[tokio::test]
async fn the_files_of_sqlite_keep_no_erased_word_and_shrink() {
    let folder = tempfile::tempdir().unwrap();
    let mut rig = Rig::new();
    let options = SqliteOptions::default().clock(rig.parts.clock.clone());
    rig.parts.store = Arc::new(options.open(folder.path().join("state.db")).await.unwrap());
    let world = rig.start().await;
    rig.fill(&world).await;
    let large = json!({ "attachments": [attachment(&"x".repeat(3 << 20))] });
    world.send_with("main", "large", large).await;
    world.wait("large").await;
    let before = contents(folder.path());
    assert_eq!(found_in(&before), SECRETS);

    erase(&world, "main").await.unwrap();
    let after = contents(folder.path());
    assert_eq!(found_in(&(rig.folders() + &after)), [""; 0]);
    assert!(after.len() + (3 << 20) < before.len());
    rig.check_others(&world).await;
}

#[tokio::test]
async fn a_session_can_be_erased_from_a_full_store_to_make_room() {
    let folder = tempfile::tempdir().unwrap();
    let mut parts = Parts::new(json!({}));
    let options = SqliteOptions::default().max_bytes(1 << 20);
    parts.store = Arc::new(options.open(folder.path().join("state.db")).await.unwrap());
    let world = parts.start().await;
    say(&world, "old", &"word ".repeat(20_000)).await;
    for size in [100_000, 3000, 30] {
        let put = async |key: i64| {
            world.parts.store.put_blob(&key.to_string(), vec![1; size].into(), None).await
        };
        while put(Version::fresh().into()).await.is_ok() {}
    }
    let large = "word ".repeat(5000);
    world.try_send("new", &large, json!({ "idempotencyKey": "k" })).await.unwrap_err();

    erase(&world, "old").await.unwrap();
    assert_has(say(&world, "new", &large).await, "re word");
}

#[tokio::test]
async fn the_tables_of_postgres_keep_no_erased_word() {
    let Ok(url) = std::env::var(TEST_URL) else {
        // Not `eprintln!`, which the harness hides.
        let line = "SKIPPED, NOT PASSED: erasing in PostgreSQL; use `cargo xtask test`";
        return writeln!(std::io::stderr(), "{line}").unwrap();
    };
    let schema = format!("test_{:x}", i64::from(Version::fresh()));
    let mut rig = Rig::new();
    let options = PostgresOptions::new(&url).unwrap().schema(&schema).unwrap().timeout(secs(60));
    rig.parts.store = Arc::new(options.clock(rig.parts.clock.clone()).open().await.unwrap());
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute("SET bytea_output = 'escape'").await.unwrap();
    let stored = async || {
        let mut text = String::new();
        let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = $1::text";
        for table in client.query(tables, &[&schema]).await.unwrap() {
            let rows = format!("SELECT t::text FROM {schema}.{} AS t", table.get::<_, &str>(0));
            let rows = client.query(&rows, &[]).await.unwrap();
            text.extend(rows.iter().map(|row| row.get::<_, &str>(0)));
        }
        found_in(&(text + &rig.folders()))
    };
    let world = rig.start().await;
    rig.fill(&world).await;
    assert_eq!(stored().await, SECRETS);

    erase(&world, "main").await.unwrap();
    assert_eq!(stored().await, [""; 0]);
    rig.check_others(&world).await;
}
