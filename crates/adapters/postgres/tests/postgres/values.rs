//! Text and times that a database could get wrong.

use std::time::Duration;

use cheliped_admission::RunStore;
use cheliped_delivery::Outbox;
use cheliped_sessions::{SessionDraft, SessionQuery, SessionStore};
use cheliped_store::{Blobs, RecordQuery, RecordWrite, Records, StoreError, Version, WriteError};
use cheliped_testkit::conformance::fixtures::put_runs;
use cheliped_types::Timestamp;

use crate::{Schema, delivery, queued};

/// Text that does not compress, and is too long for an index.
fn noise() -> String {
    (0..1000).map(|_| format!("{:x}", i64::from(Version::fresh()))).collect()
}

#[tokio::test]
async fn keys_and_labels_may_be_any_text() {
    let Some(schema) = Schema::fresh() else { return };
    let store = schema.open().await;
    let long = noise();
    let texts =
        ["a".into(), "a\0".into(), r"\ud800 \u0000 \x00 \".into(), long.clone(), long + "!"];
    for (number, text) in texts.iter().enumerate() {
        let run = queued(&number.to_string(), text);
        put_runs(&store, vec![run.clone()], vec![]).await.unwrap();
        assert_eq!(store.run(run.key()).await.unwrap().as_ref(), Some(&run));

        let state = store.session(&run.session).await.unwrap();
        let mut draft = SessionDraft::new(run.session.clone(), state, Timestamp::default());
        draft.entry_mut().label = Some(text.clone());
        store.write_session(draft.into_write()).await.unwrap();
        let mut query = SessionQuery::first(9);
        query.label = Some(text.clone());
        query.search = Some(text.clone());
        let found = store.list_sessions(query).await.unwrap().sessions;
        assert_eq!(found.into_iter().map(|(key, _)| key).collect::<Vec<_>>(), [run.session]);

        let owed = delivery(text, text);
        assert!(!store.has_open_delivery(&owed.route).await.unwrap());
        store.enqueue(vec![owed.clone()]).await.unwrap();
        assert_eq!(store.delivery(text).await.unwrap().unwrap().value, owed);

        assert_eq!(store.blob(text).await.unwrap(), None);
        store.put_blob(text, text.clone().into(), None).await.unwrap();
        assert_eq!(store.blob(text).await.unwrap().unwrap(), text);
    }
}

#[tokio::test]
async fn record_keys_keep_their_byte_order_and_one_too_long_is_refused_for_good() {
    let Some(schema) = Schema::fresh() else { return };
    let store = schema.open().await;
    let write = |key: &str| RecordWrite::new("n\0", key, None, Some("x".into()));
    let keys = ["", "B", "a", "a\0", "a\0\0", "a b", "é"];
    store.write_records(keys.map(write).into()).await.unwrap();
    let mut query = RecordQuery::new("n\0", "", 1);
    for key in keys {
        query.after = store.list_records(query.clone()).await.unwrap().pop().map(|(key, _)| key);
        assert_eq!(query.after.as_deref(), Some(key));
    }
    let refused = store.write_records(vec![write(&noise())]).await;
    assert!(matches!(refused, Err(WriteError::Store(StoreError::Damaged(_)))), "{refused:?}");
}

#[tokio::test]
async fn time_is_the_databases() {
    let Some(schema) = Schema::fresh() else { return };
    let store = schema.open().await;
    let client = schema.client().await;
    let hour = Duration::from_hours(1);
    let now = async || {
        let sql = "SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint";
        Timestamp::from_millis(client.query_one(sql, &[]).await.unwrap().get(0))
    };
    let before = now().await;
    let [due, later] =
        [("a", before), ("b", before + hour)].map(|(id, at)| queued(id, id).due_at(at));
    let snapshot = store.snapshot(&due.session).await.unwrap();
    assert!((before..=now().await).contains(&snapshot.now));
    assert_eq!((snapshot.session, snapshot.runs), (None, vec![]));
    for run in [&due, &later] {
        put_runs(&store, vec![run.clone()], vec![]).await.unwrap();
    }
    assert_eq!(store.due_sessions(9).await.unwrap(), [due.session]);

    for (key, ttl, lasts) in
        [("0", Duration::ZERO, false), ("1", hour, true), ("2", Duration::MAX, true)]
    {
        let mut write = RecordWrite::new("n", key, None, Some("x".into()));
        write.ttl = Some(ttl);
        store.write_records(vec![write]).await.unwrap();
        assert_eq!(store.record("n", key).await.unwrap().is_some(), lasts);
        store.put_blob(key, "x".into(), Some(ttl)).await.unwrap();
        store.prune_blobs().await.unwrap();
        assert_eq!(store.blob(key).await.unwrap().is_some(), lasts);
    }
    assert_eq!(store.prune_runs(Duration::MAX, usize::MAX).await.unwrap(), 0);
}
