use bytes::Bytes;
use cheliped_store::{Blobs, RecordQuery, RecordWrite, Records, Version, WriteError};

use super::fixtures::HOUR;
use crate::TestClock;

suite! {
    /// Checks [`Records`].
    records for Records: writes_need_the_current_version, a_batch_is_atomic, lists_go_by_prefix_in_pages, expired_records_are_absent,
}

suite! {
    /// Checks [`Blobs`].
    blobs for Blobs: blobs_come_back_whole, blobs_are_pruned_after_their_time,
}

fn write(key: &str, expected: Option<Version>, value: Option<&'static [u8]>) -> RecordWrite {
    RecordWrite::new("space", key, expected, value.map(Bytes::from_static))
}

async fn keys(store: &impl Records, query: RecordQuery) -> Vec<String> {
    store.list_records(query).await.unwrap().into_iter().map(|(key, _)| key).collect()
}

async fn writes_need_the_current_version(store: &impl Records, _: &TestClock) {
    let create = write("k", None, Some(b"\0\xff"));
    store.write_records(vec![create.clone()]).await.unwrap();
    let stored = store.record("space", "k").await.unwrap();
    assert_eq!(stored, create.next);
    assert_eq!(store.record("other", "k").await.unwrap(), None);

    for stale in [
        write("k", None, Some(b"x")),
        write("k", Some(Version::fresh()), None),
        write("absent", Some(Version::fresh()), Some(b"x")),
    ] {
        assert!(matches!(store.write_records(vec![stale]).await, Err(WriteError::Conflict)));
    }
    store.write_records(vec![write("k", stored.map(|record| record.version), None)]).await.unwrap();
    assert_eq!(store.record("space", "k").await.unwrap(), None);
}

async fn a_batch_is_atomic(store: &impl Records, _: &TestClock) {
    let batch = vec![write("a", None, Some(b"x")), write("b", Some(Version::fresh()), Some(b"x"))];
    assert!(matches!(store.write_records(batch).await, Err(WriteError::Conflict)));
    assert_eq!(store.record("space", "a").await.unwrap(), None);
}

async fn lists_go_by_prefix_in_pages(store: &impl Records, _: &TestClock) {
    let names = ["a%🦀", "b", "a%b", "ab", "a%", "a%B", "A%c"];
    store.write_records(names.map(|key| write(key, None, Some(b""))).into()).await.unwrap();
    store
        .write_records(vec![RecordWrite::new("spacer", "a%z", None, Some(Bytes::new()))])
        .await
        .unwrap();

    let mut query = RecordQuery::new("space", "", 9);
    query.containing = "%🦀".into();
    assert!(store.list_records(query).await.unwrap().iter().any(|(key, _)| key == "a%🦀"));

    let mut query = RecordQuery::new("space", "a%", 2);
    assert_eq!(keys(store, query.clone()).await, ["a%", "a%B"]);
    (query.after, query.limit) = (Some("a%B".into()), 9);
    assert_eq!(keys(store, query).await, ["a%b", "a%🦀"]);
    assert_eq!(keys(store, RecordQuery::new("space", "", usize::MAX)).await.len(), names.len());
}

async fn expired_records_are_absent(store: &impl Records, clock: &TestClock) {
    let lasting = |key, hours| {
        let mut write = write(key, None, Some(b"x"));
        write.ttl = Some(hours * HOUR);
        write
    };
    store.write_records(vec![lasting("brief", 1), lasting("long", 3)]).await.unwrap();
    clock.advance(2 * HOUR);
    assert_eq!(store.record("space", "brief").await.unwrap(), None);
    assert_eq!(keys(store, RecordQuery::new("space", "", 1)).await, ["long"]);

    store.write_records(vec![write("brief", None, Some(b"again"))]).await.unwrap();
    store.prune_records().await.unwrap();
    assert_eq!(keys(store, RecordQuery::new("space", "", 9)).await, ["brief", "long"]);
}

async fn blobs_come_back_whole(store: &impl Blobs, _: &TestClock) {
    let large: Bytes = (0..=255).cycle().take(1 << 20).collect();
    for (key, bytes) in
        [("a", Bytes::from_static(b"old")), ("a", large.clone()), ("../b", Bytes::new())]
    {
        store.put_blob(key, bytes, None).await.unwrap();
    }
    assert_eq!(store.blob("a").await.unwrap(), Some(large));
    store.delete_blobs(&["a".into(), "never".into()]).await.unwrap();
    assert_eq!(store.blob("a").await.unwrap(), None);
    assert_eq!(store.blob("../b").await.unwrap(), Some(Bytes::new()));
}

async fn blobs_are_pruned_after_their_time(store: &impl Blobs, clock: &TestClock) {
    let minutes = std::time::Duration::from_mins;
    for (key, ttl) in [("brief", Some(minutes(1))), ("long", Some(minutes(60))), ("kept", None)] {
        store.put_blob(key, Bytes::from_static(b"x"), ttl).await.unwrap();
    }
    clock.advance(minutes(2));
    store.prune_blobs().await.unwrap();
    for (key, is_there) in [("brief", false), ("long", true), ("kept", true)] {
        assert_eq!(store.blob(key).await.unwrap().is_some(), is_there, "{key}");
    }
}
