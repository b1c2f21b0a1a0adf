//! The conformance suite, and what only a file has: a lock, a format, a size and a next holder.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{RunState, RunStore};
use cheliped_sqlite::{OpenError, Sqlite, SqliteOptions};
use cheliped_store::{Blobs, Clock, RecordWrite, Records, StoreError, WriteError};
use cheliped_testkit::TestClock;
use cheliped_testkit::conformance::{self, fixtures};

#[tokio::test]
async fn conforms() {
    let folder = tempfile::tempdir().unwrap();
    let mut files = (0..).map(|number| folder.path().join(format!("{number}.db")));
    let open = async |clock| {
        SqliteOptions::default().clock(clock).open(files.next().unwrap()).await.unwrap()
    };
    conformance::store(open).await;
}

#[tokio::test]
async fn the_next_holder_finds_everything_and_may_take_over_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/state.db");
    let clock = Arc::new(TestClock::default());
    let open = || SqliteOptions::default().clock(clock.clone()).open(&path);
    let first = open().await.unwrap();
    let expires_at = clock.now() + Duration::from_hours(1);
    let run = fixtures::run("a", "held", RunState::running(1, expires_at)).due_at(expires_at);
    fixtures::put_runs(&first, vec![run.clone()], vec![]).await.unwrap();
    assert_eq!(first.due_sessions(9).await.unwrap(), []);
    assert!(matches!(open().await, Err(OpenError::InUse(_))));

    first.close().await;
    assert!(matches!(first.blob("x").await, Err(StoreError::Unavailable(_))));
    assert_eq!(open().await.unwrap().due_sessions(9).await.unwrap(), [run.session]);
}

#[tokio::test]
async fn a_newer_or_foreign_file_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let [newer, foreign, garbage] =
        ["newer", "foreign", "garbage"].map(|name| folder.path().join(name));
    Sqlite::open(&newer).await.unwrap().close().await;
    rusqlite::Connection::open(&newer).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    rusqlite::Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE theirs (x)").unwrap();
    std::fs::write(&garbage, "not a database, though long enough to have a header").unwrap();

    for (path, cause) in
        [(newer, "has format 99"), (foreign, "another program's"), (garbage, "not a database")]
    {
        let before = std::fs::read(&path).unwrap();
        let error = Sqlite::open(&path).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}

#[tokio::test]
async fn writes_that_share_a_commit_succeed_or_fail_alone() {
    let folder = tempfile::tempdir().unwrap();
    let store = Sqlite::open(folder.path().join("state.db")).await.unwrap();
    let create = |key: String| RecordWrite::new("race", &key, None, Some("x".into()));
    let writes = (0..100).map(|n| {
        store.write_records(vec![create(format!("own-{n}")), create(format!("pair-{}", n / 2))])
    });
    for (n, result) in futures::future::join_all(writes).await.into_iter().enumerate() {
        assert!(
            matches!((n % 2, &result), (0, Ok(())) | (1, Err(WriteError::Conflict))),
            "{n}: {result:?}"
        );
        assert_eq!(
            store.record("race", &format!("own-{n}")).await.unwrap().is_some(),
            result.is_ok()
        );
    }
}

#[tokio::test]
async fn a_full_file_never_acknowledges_what_it_did_not_keep() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteOptions::default()
        .max_bytes(1 << 20)
        .open(folder.path().join("state.db"))
        .await
        .unwrap();
    let put =
        async |key: usize| store.put_blob(&key.to_string(), vec![7; 100_000].into(), None).await;
    for key in 0..3 {
        put(key).await.unwrap();
    }
    let results = futures::future::join_all((3..20).map(&put)).await;
    assert!(results.iter().any(|result| matches!(result, Err(StoreError::Full))));
    for (key, result) in (3..).zip(results) {
        assert_eq!(store.blob(&key.to_string()).await.unwrap().is_some(), result.is_ok());
    }
    store.delete_blobs(&["0".into(), "1".into()]).await.unwrap();
    put(99).await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_can_read_the_store() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let _store = Sqlite::open(folder.path().join("state.db")).await.unwrap();
    for name in ["state.db", "state.db-wal"] {
        assert_eq!(
            folder.path().join(name).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_purge_leaves_no_deleted_byte_and_gives_the_room_back() {
    let folder = tempfile::tempdir().unwrap();
    let store = Sqlite::open(folder.path().join("state.db")).await.unwrap();
    let word = |number: usize| if number.is_multiple_of(2) { "deleted." } else { "retained" };
    // Rows that grow among others make SQLite move them from page to page.
    for size in [10, 60, 1000] {
        let put = |number: usize| {
            let bytes = word(number).repeat(size + number % 40).into();
            let store = &store;
            async move { store.put_blob(&number.to_string(), bytes, None).await }
        };
        futures::future::try_join_all((0..400).map(put)).await.unwrap();
    }
    let doomed: Vec<_> = (0..400).step_by(2).map(|number| number.to_string()).collect();
    store.delete_blobs(&doomed).await.unwrap();
    let files = || {
        let bytes =
            ["state.db", "state.db-wal"].map(|name| std::fs::read(folder.path().join(name)));
        String::from_utf8_lossy(&bytes.map(Result::unwrap).concat()).into_owned()
    };
    let before = files();
    assert!(before.contains("deleted."));

    let reader = rusqlite::Connection::open(folder.path().join("state.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM blobs").unwrap();
    let refusal = store.purge().await.unwrap_err().to_string();
    assert!(refusal.contains("a long read"), "{refusal}");
    reader.execute_batch("COMMIT").unwrap();

    store.purge().await.unwrap();
    let after = files();
    assert!(!after.contains("deleted.") && after.len() < before.len() * 2 / 3);
    assert!(store.blob("1").await.unwrap().unwrap().starts_with(b"retained"));
}
