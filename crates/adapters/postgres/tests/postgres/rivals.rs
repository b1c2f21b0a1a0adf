//! Two nodes on one schema.

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Ending, Outcome, RunState, RunStore};
use cheliped_delivery::{DeliveryState, Outbox};
use cheliped_postgres::Postgres;
use cheliped_sessions::SessionStore;
use cheliped_store::{RecordWrite, Records, Table, Unique, WriteError};
use cheliped_testkit::conformance::fixtures::{self, put_runs};
use cheliped_types::Timestamp;
use futures::future::{join, join_all};

use crate::{Schema, delivery, eventually, opening, queued};

async fn nodes() -> Option<(Schema, Postgres, Postgres)> {
    let schema = Schema::fresh()?;
    let (a, b) = join(schema.open(), schema.open()).await;
    Some((schema, a, b))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_a_run_key_and_a_label_each_go_to_one_node() {
    let Some((_, a, b)) = nodes().await else { return };
    for round in 0..60 {
        let [x, y] = ["x", "y"].map(|name| format!("{name}{round}"));
        let (rival, expected) = match round % 3 {
            0 => (opening(&x, &y, &x), WriteError::Conflict),
            1 => (opening(&y, &x, &y), WriteError::Taken(Unique::RunKey)),
            _ => (opening(&y, &y, &x), WriteError::Taken(Unique::Label)),
        };
        let commits = [opening(&x, &x, &x), rival];
        let (error, loser) =
            match join(a.commit(commits[0].clone()), b.commit(commits[1].clone())).await {
                (Err(error), Ok(())) => (error, &commits[0]),
                (Ok(()), Err(error)) => (error, &commits[1]),
                other => panic!("{other:?}"),
            };
        assert_eq!(error.to_string(), expected.to_string());
        let left = a.snapshot(&loser.session.key).await.unwrap();
        assert!(left.session != loser.session.next && left.runs != loser.new_runs);
        assert_eq!(b.session(&loser.session.key).await.unwrap(), left.session);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_update_of_a_record_is_lost() {
    let Some((_, a, b)) = nodes().await else { return };
    let tables = [&a, &b].map(|store| Table::<u32>::new(Arc::new(store.clone()), "counts"));
    for key in ["p", "q", "r", "s", "t"] {
        let add = |n: usize| tables[n % 2].update(key, |count| *count.get_or_insert(0) += 1);
        join_all((0..16).map(add)).await.into_iter().for_each(Result::unwrap);
        assert_eq!(tables[0].get(key).await.unwrap(), Some(16));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_batches_in_opposite_orders_one_is_written_whole() {
    let Some((_, a, b)) = nodes().await else { return };
    for round in 0..20 {
        let space = round.to_string();
        let batch = |keys: [&str; 2], value: &'static str| {
            keys.map(|key| RecordWrite::new(&space, key, None, Some(value.into()))).into()
        };
        let results =
            join(a.write_records(batch(["x", "y"], "a")), b.write_records(batch(["y", "x"], "b")));
        let winner = match results.await {
            (Ok(()), Err(WriteError::Conflict)) => "a",
            (Err(WriteError::Conflict), Ok(())) => "b",
            other => panic!("{other:?}"),
        };
        for key in ["x", "y"] {
            assert_eq!(a.record(&space, key).await.unwrap().unwrap().value, winner);
        }
    }
}

#[tokio::test]
async fn a_delivery_never_appears_ahead_of_one_that_a_sender_could_have_taken() {
    let Some((schema, a, b)) = nodes().await else { return };
    let (blocker, watcher) = join(schema.client(), schema.client()).await;
    // Holds the first enqueuer up after it has drawn a place, and before it commits.
    let hold = "BEGIN; INSERT INTO outbox VALUES (DEFAULT, 'a2', 0, '', '', false, 0, '')";
    blocker.batch_execute(hold).await.unwrap();
    let waiting = async |count: i64| {
        let sql = "SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted AND pid IN
            (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND classid = 'outbox'::regclass)";
        eventually(async || watcher.query_one(sql, &[]).await.unwrap().get::<_, i64>(0) == count)
            .await;
    };
    let first = a.enqueue(vec![delivery("a1", "chat"), delivery("a2", "chat")]);
    let second = async {
        waiting(1).await;
        b.enqueue(vec![delivery("b1", "chat")]).await
    };
    let release = async {
        waiting(2).await;
        b.enqueue(vec![delivery("free", "another chat")]).await.unwrap();
        let due = b.due_deliveries(9).await.unwrap();
        assert_eq!(due.iter().map(|row| &row.value.key).collect::<Vec<_>>(), ["free"]);
        blocker.batch_execute("ROLLBACK").await.unwrap();
    };
    let (first, second, ()) = tokio::join!(first, second, release);
    first.and(second).unwrap();
    let pending = a.list_deliveries(DeliveryState::Pending, 9).await.unwrap();
    let keys: Vec<_> = pending.iter().map(|row| &row.value.key).collect();
    assert_eq!(keys, ["a1", "a2", "free", "b1"]);
}

#[tokio::test]
async fn reading_and_pruning_wait_for_no_other_node() {
    let Some((schema, a, b)) = nodes().await else { return };
    let ended = RunState::Ended(Ending::new(Outcome::Ok, Timestamp::default()));
    let due = queued("s", "due").due_at(Timestamp::default());
    let old = ["held", "free"].map(|id| fixtures::run("s", id, ended.clone()));
    put_runs(&a, old.into_iter().chain([due.clone()]).collect(), vec![]).await.unwrap();
    let other = schema.client().await;
    let hold = "BEGIN; SELECT FROM sessions, runs WHERE runs.key <> 'test:free' FOR UPDATE";
    other.batch_execute(hold).await.unwrap();

    assert_eq!(b.snapshot(&due.session).await.unwrap().runs.len(), 1);
    assert_eq!(b.due_sessions(9).await.unwrap(), [due.session]);
    assert_eq!(b.prune_runs(Duration::ZERO, 9).await.unwrap(), 1);
    other.batch_execute("ROLLBACK").await.unwrap();
    assert_eq!(b.prune_runs(Duration::ZERO, 9).await.unwrap(), 1);
}
