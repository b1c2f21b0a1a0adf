//! From SQLite's dump into PostgreSQL.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Ending, Outcome, RunState, RunStore};
use cheliped_delivery::{DeliveryState, Outbox};
use cheliped_postgres::ImportError;
use cheliped_sessions::{Audience, SessionDraft, SessionQuery, SessionStore};
use cheliped_sqlite::{OpenError, Sqlite, SqliteOptions};
use cheliped_store::{Blobs, Clock, Item, ItemKind, RecordQuery, RecordWrite, Records, StoreError};
use cheliped_testkit::TestClock;
use cheliped_testkit::conformance::fixtures::{self, put_runs};
use cheliped_types::{Message, Timestamp, UserMessage};
use futures::{StreamExt, stream};

use crate::{Schema, delivery, queued};

const HOUR: Duration = Duration::from_hours(1);

trait Store: RunStore + Records + Blobs {}

impl<S: RunStore + Records + Blobs> Store for S {}

/// With more entries, deliveries and bytes than one statement takes.
async fn installation(path: &Path, clock: Arc<TestClock>) -> Sqlite {
    let store = SqliteOptions::default().clock(clock.clone()).open(path).await.unwrap();
    let key = queued("s", "").session;
    let now = clock.now();
    let mut draft = SessionDraft::new(key, None, now);
    draft.entry_mut().label = Some("Über\0".into());
    for number in 0..2500 {
        draft.append(None, Audience::All, Message::User(UserMessage::new(format!("{number}\0"))));
    }
    store.write_session(draft.into_write()).await.unwrap();
    let ended = fixtures::run("s", "ended", RunState::Ended(Ending::new(Outcome::Ok, now)));
    let runs = vec![queued("s", "open").due_at(Timestamp::default()), ended.unsettled(true)];
    put_runs(&store, runs, vec![]).await.unwrap();
    let deliveries = (0..1500).rev().map(|n| delivery(&n.to_string(), &(n % 7).to_string()));
    store.enqueue(deliveries.collect()).await.unwrap();
    for (key, ttl) in [("brief", Some(HOUR)), ("kept", None), ("long", Some(3 * HOUR))] {
        let mut write = RecordWrite::new("n", key, None, Some(vec![0, 255].into()));
        write.ttl = ttl;
        store.write_records(vec![write]).await.unwrap();
        store.put_blob(key, key.repeat(1 << 20).into(), ttl).await.unwrap();
    }
    store
}

/// All that the ports tell of an [`installation`].
async fn contents(store: &dyn Store) -> impl PartialEq + use<> {
    let key = queued("s", "").session;
    let snapshot = store.snapshot(&key).await.unwrap();
    (
        (snapshot.session, snapshot.runs),
        store.list_sessions(SessionQuery::first(9)).await.unwrap(),
        store.transcript(&key, 0..u64::MAX).await.unwrap(),
        store.due_sessions(9).await.unwrap(),
        store.unsettled_runs("test", 9).await.unwrap(),
        store.list_deliveries(DeliveryState::Pending, usize::MAX).await.unwrap(),
        store.due_deliveries(9).await.unwrap(),
        store.list_records(RecordQuery::new("n", "", 9)).await.unwrap(),
        store.blob("kept").await.unwrap(),
    )
}

#[tokio::test]
async fn everything_arrives_once_and_the_source_is_left_as_it_is() {
    let Some(schema) = Schema::fresh() else { return };
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(TestClock::default());
    let path = folder.path().join("state.db");
    let source = installation(&path, clock.clone()).await;
    let target = schema.options().clock(clock.clone()).open().await.unwrap();
    let expected = contents(&source).await;
    assert!(matches!(Sqlite::dump_file(&path).await, Err(OpenError::InUse(_))));
    source.close().await;

    let before = std::fs::read(&path).unwrap();
    let dump = Sqlite::dump_file(&path).await.unwrap();
    assert!(matches!(Sqlite::open(&path).await, Err(OpenError::InUse(_))));
    let counts = target.import(dump).await.unwrap();
    assert_eq!(counts.into_values().collect::<Vec<_>>(), [1, 2500, 2, 1500, 3, 3]);
    assert!(contents(&target).await == expected);
    assert!(std::fs::read(&path).unwrap() == before);

    clock.advance(2 * HOUR);
    target.prune_blobs().await.unwrap();
    for (key, lasts) in [("brief", false), ("kept", true), ("long", true)] {
        assert_eq!(target.record("n", key).await.unwrap().is_some(), lasts);
        assert_eq!(target.blob(key).await.unwrap().is_some(), lasts);
    }
    let again = target.import(Sqlite::dump_file(&path).await.unwrap()).await;
    assert!(matches!(again, Err(ImportError::NotEmpty(ItemKind::Session))));
}

#[tokio::test]
async fn a_short_or_damaged_dump_writes_nothing_and_a_live_one_is_of_one_instant() {
    let Some(schema) = Schema::fresh() else { return };
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(TestClock::default());
    let source = installation(&folder.path().join("state.db"), clock.clone()).await;
    let target = schema.options().clock(clock).open().await.unwrap();

    let mut short = source.dump().await.unwrap();
    short.items = short.items.take(100).boxed();
    let result = target.import(short).await;
    assert!(matches!(result, Err(ImportError::Miscount { expected: 2500, found: 99, .. })));
    for (last, cause) in [
        (Ok(Item::new(ItemKind::Run, "test:x".into(), "{".into())), "\"test:x\" among the runs"),
        (Err(StoreError::Unavailable("the disk is gone".into())), "the disk is gone"),
    ] {
        let mut broken = source.dump().await.unwrap();
        broken.items = broken.items.take(9).chain(stream::iter([last])).boxed();
        let error = target.import(broken).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }

    let dump = source.dump().await.unwrap();
    let expected = contents(&source).await;
    source.put_blob("kept", "changed".into(), None).await.unwrap();
    target.import(dump).await.unwrap();
    assert!(contents(&target).await == expected);
}
