//! Calls that share a statement. On one thread, all that are made at once are in one batch.

use cheliped_admission::RunStore;
use cheliped_delivery::Outbox;
use cheliped_sessions::{SessionQuery, SessionStore};
use cheliped_store::{RecordWrite, Records, Unique, Version, WriteError};
use futures::future::join_all;

use crate::{Schema, delivery, opening};

#[tokio::test]
async fn commits_share_a_transaction_and_each_gets_its_own_answer() {
    let Some(schema) = Schema::fresh() else { return };
    let (store, client) = (schema.open().await, schema.client().await);
    store.commit(opening("old", "old", "old")).await.unwrap();
    // A label in use undoes its whole batch, whose commits are then made one by one.
    for (round, label, last) in [("p", "free", None), ("q", "old", Some(Unique::Label))] {
        let name = |name: &str| format!("{round}{name}");
        let mut commits = [
            opening(&name("z"), &name("z"), &name("z")),
            opening("old", &name("stale"), "old"),
            opening(&name("taken"), "old", &name("taken")),
            opening(&name("a"), &name("a"), &name("a")),
            opening(&name("m"), &name("m"), label),
        ];
        for (number, commit) in commits.iter_mut().enumerate() {
            commit.deliveries.push(delivery(&name(&number.to_string()), "chat"));
        }
        let answers = join_all(commits.iter().map(|commit| store.commit(commit.clone()))).await;
        let taken = WriteError::Taken;
        let expected =
            [None, Some(WriteError::Conflict), Some(taken(Unique::RunKey)), None, last.map(taken)];
        assert_eq!(
            format!("{:?}", Vec::from_iter(answers.iter().map(|it| it.as_ref().err()))),
            format!("{expected:?}")
        );

        let stored =
            join_all(commits.iter().map(|commit| store.snapshot(&commit.session.key))).await;
        for ((commit, answer), stored) in commits.iter().zip(answers).zip(stored) {
            let stored = stored.unwrap();
            let is_owed = store.delivery(&commit.deliveries[0].key).await.unwrap().is_some();
            let written =
                [stored.session == commit.session.next, stored.runs == commit.new_runs, is_owed];
            assert_eq!(written, [answer.is_ok(); 3], "{}", commit.session.key);
        }
    }
    assert_eq!(store.list_sessions(SessionQuery::first(0)).await.unwrap().total, 6);
    let sql =
        "SELECT count(*), count(DISTINCT xmin::text) FROM sessions WHERE position(':p' IN key) > 0";
    let counts = client.query_one(sql, &[]).await.unwrap();
    assert_eq!((counts.get::<_, i64>(0), counts.get::<_, i64>(1)), (3, 1));
}

#[tokio::test]
async fn of_two_commits_for_one_session_the_first_wins() {
    let Some(schema) = Schema::fresh() else { return };
    let store = schema.open().await;
    let answers = join_all(["a", "b"].map(|run| store.commit(opening("same", run, run)))).await;
    assert!(matches!(answers[..], [Ok(()), Err(WriteError::Conflict)]), "{answers:?}");
}

#[tokio::test]
async fn records_are_written_and_read_together_and_answered_apart() {
    let Some(schema) = Schema::fresh() else { return };
    let store = schema.open().await;
    let too_long =
        String::from_iter((0..400).map(|_| format!("{:x}", i64::from(Version::fresh()))));
    let write = |(key, expected): (&str, _)| {
        let value = Some(key.to_owned().into());
        store.write_records(vec![RecordWrite::new("n", key, expected, value)])
    };
    let answers =
        join_all([("z", None), ("m", Some(Version::fresh())), ("a", None)].map(write)).await;
    assert!(matches!(answers[..], [Ok(()), Err(WriteError::Conflict), Ok(())]), "{answers:?}");
    let answers = join_all([(&*too_long, None), ("b", None)].map(write)).await;
    assert!(matches!(answers[..], [Err(WriteError::Store(_)), Ok(())]), "{answers:?}");

    let read = join_all(["z", "m", "a", "b", "z"].map(|key| store.record("n", key))).await;
    let values = read.into_iter().map(|it| it.unwrap().map(|it| it.value).unwrap_or_default());
    assert_eq!(Vec::from_iter(values), ["z", "", "a", "b", "z"]);
}
