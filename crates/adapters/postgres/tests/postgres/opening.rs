//! URLs, schemas and migrations.

use cheliped_delivery::Outbox;
use cheliped_postgres::{OpenError, OptionsError, PostgresOptions};
use cheliped_store::{Blobs, StoreError};
use futures::future::join_all;

use crate::{Schema, delivery, own_server};

#[test]
fn a_wrong_url_is_explained_without_its_password() {
    for (url, problem) in [
        ("mysql://u:hunter2@localhost/db", "must start with postgres://"),
        ("postgres://u:hunter2@/db", "names no host"),
        ("postgres://u:hunter2@localhost:port/db", "invalid value for option `port`"),
        ("postgres://u:x@hunter2@localhost/db", "%40"),
        ("postgres://u:x?hunter2@localhost/db", "%3F"),
        ("postgres://localhost/db?password=x&hunter2=1", "not supported"),
        ("postgres://u:hunter2@localhost/db?sslmode=on", "sslmode of disable"),
        ("postgres://u:hunter2@localhost/db?sslmode=verify-ca", "needs sslrootcert"),
        ("postgres://u:hunter2@localhost/db?sslmode=require&sslrootcert=system", "verify-full"),
    ] {
        let error = PostgresOptions::new(url).unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(problem) && !shown.contains("hunter2"), "{shown}");
    }
    let options = PostgresOptions::new("postgresql://u:hunter2@localhost/db").unwrap();
    assert!(!format!("{options:?}").contains("hunter2"));
    for name in ["", "a\0", "pg_temp", "$user", &"é".repeat(32)] {
        assert_eq!(options.clone().schema(name).unwrap_err(), OptionsError::Schema);
    }
}

#[tokio::test]
async fn a_refused_login_says_why_without_the_password() {
    let Some(schema) = Schema::fresh() else { return };
    let separator = if schema.url.contains('?') { '&' } else { '?' };
    let wrong = Schema::at(&format!("{}{separator}user=stranger&password=hunter2", schema.url));
    let error = wrong.options().open().await.unwrap_err();
    let shown = format!("{error} {error:?}");
    assert!(shown.contains("\"stranger\"") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn a_schemas_name_is_only_a_name() {
    let Some(mut schema) = Schema::fresh() else { return };
    let client = schema.client().await;
    let stem = schema.name.clone();
    for tail in ["a", "A", "\"; DROP SCHEMA public; --", "', public, \\ $1 $$ 蟹"] {
        schema.name = format!("{stem}{tail}");
        let store = schema.open().await;
        assert_eq!(store.blob("k").await.unwrap(), None);
        store.put_blob("k", tail.into(), None).await.unwrap();
        let sql = "SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'blobs'";
        assert_eq!(client.query(sql, &[&schema.name]).await.unwrap().len(), 1, "{tail}");
    }
}

#[tokio::test]
async fn nodes_that_start_together_migrate_once_and_refuse_a_newer_schema() {
    let Some(schema) = Schema::fresh() else { return };
    let nodes = join_all((0..6).map(|_| schema.open())).await;
    nodes[0].put_blob("k", "kept".into(), None).await.unwrap();
    nodes[0].close().await;
    assert!(matches!(nodes[0].blob("k").await, Err(StoreError::Unavailable(_))));
    assert_eq!(schema.open().await.blob("k").await.unwrap().unwrap(), "kept");

    let client = schema.client().await;
    client.batch_execute("INSERT INTO cheliped_migrations VALUES (99)").await.unwrap();
    assert!(matches!(schema.options().open().await, Err(OpenError::Newer { found: 99, .. })));
}

#[tokio::test]
async fn a_migration_that_fails_leaves_nothing_behind() {
    let Some(schema) = Schema::fresh() else { return };
    let client = schema.client().await;
    let theirs = format!("CREATE SCHEMA {}; CREATE TABLE outbox (theirs text)", schema.name);
    client.batch_execute(&theirs).await.unwrap();
    let error = schema.options().open().await.unwrap_err().to_string();
    assert!(error.contains("\"outbox\" already exists"), "{error}");
    let tables = client.query("SELECT FROM pg_tables WHERE schemaname = $1", &[&schema.name]).await;
    assert_eq!(tables.unwrap().len(), 1);
}

#[tokio::test]
async fn the_owner_of_a_schema_needs_no_other_right() {
    let Some(server) = own_server() else { return };
    let mut schema = Schema::at(&server.url());
    let grant =
        format!("CREATE USER app PASSWORD 'p@ss'; CREATE SCHEMA {} AUTHORIZATION app", schema.name);
    schema.client().await.batch_execute(&grant).await.unwrap();
    schema.url += "?user=app&password=p%40ss";
    let store = schema.open().await;
    store.enqueue(vec![delivery("k", "chat")]).await.unwrap();
    assert_eq!(store.due_deliveries(9).await.unwrap().len(), 1);
}
