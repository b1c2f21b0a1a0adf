use cheliped_admission::{Commit, Ending, Outcome, Run, RunQuery, RunState, RunStore};
use cheliped_sessions::Audience;
use cheliped_store::{Clock, Unique, Version, WriteError};
use cheliped_types::Timestamp;

use super::fixtures::{HOUR, delivery, draft, key, put_runs, run, said};
use crate::TestClock;

suite! {
    /// Checks [`RunStore`], apart from the ports that it extends.
    runs for RunStore: a_commit_is_all_or_nothing, snapshots_hold_the_open_runs_in_order, runs_fall_due_by_the_stores_clock, only_old_settled_runs_are_pruned, open_runs_are_listed_apart, ended_runs_are_paged_from_the_latest,
        an_erased_run_keeps_its_key, purging_keeps_all_that_was_not_deleted,
}

fn queued(session: &str, id: &str) -> Run {
    run(session, id, RunState::queued(Timestamp::default()))
}

fn ended(id: &str, at: Timestamp) -> Run {
    run("a", id, RunState::Ended(Ending::new(Outcome::Ok, at)))
}

async fn a_commit_is_all_or_nothing(store: &impl RunStore, clock: &TestClock) {
    put_runs(store, vec![ended("used", clock.now())], vec![]).await.unwrap();
    let session = key("b");
    let fresh = queued("b", "fresh");
    let mut draft = draft(store, &session, 1).await;
    draft.append(None, Audience::All, said("hello"));
    let mut commit = Commit::new(draft.into_write());
    commit.new_runs.push(fresh.clone());
    commit.deliveries.push(delivery("reply", "chat", clock.now()));
    let traces = async || {
        [
            store.session(&session).await.unwrap().is_some(),
            !store.transcript(&session, 0..9).await.unwrap().is_empty(),
            store.run(fresh.key()).await.unwrap().is_some(),
            store.delivery("reply").await.unwrap().is_some(),
        ]
    };

    let mut stale = commit.clone();
    stale.session.expected = Some(Version::fresh());
    assert!(matches!(store.commit(stale).await, Err(WriteError::Conflict)));
    let mut repeat = commit.clone();
    repeat.new_runs.push(queued("b", "used"));
    assert!(matches!(store.commit(repeat).await, Err(WriteError::Taken(Unique::RunKey))));
    assert_eq!(traces().await, [false; 4]);

    store.commit(commit).await.unwrap();
    assert_eq!(traces().await, [true; 4]);
}

async fn snapshots_hold_the_open_runs_in_order(store: &impl RunStore, clock: &TestClock) {
    let mut runs = ["x", "z", "y"].map(|id| queued("a", id));
    runs.iter_mut().zip(0..).for_each(|(run, order)| run.order = order);
    put_runs(store, runs.iter().rev().cloned().collect(), vec![]).await.unwrap();
    put_runs(store, vec![queued("b", "elsewhere")], vec![]).await.unwrap();
    let done = ended("x", clock.now());
    put_runs(store, vec![], vec![done.clone()]).await.unwrap();

    let before = clock.now();
    let snapshot = store.snapshot(&key("a")).await.unwrap();
    assert!((before..=clock.now()).contains(&snapshot.now));
    assert_eq!(snapshot.runs, runs[1..]);
    assert_eq!(snapshot.session, store.session(&key("a")).await.unwrap());
    assert_eq!(store.run(done.key()).await.unwrap(), Some(done));
}

async fn runs_fall_due_by_the_stores_clock(store: &impl RunStore, clock: &TestClock) {
    let now = clock.now();
    for (name, due_at) in
        [("a", Some(now)), ("b", Some(now - HOUR)), ("c", Some(now + HOUR)), ("d", None)]
    {
        put_runs(store, vec![queued(name, name).due_at(due_at)], vec![]).await.unwrap();
    }
    assert_eq!(store.due_sessions(9).await.unwrap(), ["b", "a"].map(key));
    put_runs(store, vec![], vec![ended("a", now)]).await.unwrap();
    clock.advance(2 * HOUR);
    assert_eq!(store.due_sessions(9).await.unwrap(), ["b", "c"].map(key));
    assert_eq!(store.due_sessions(1).await.unwrap(), ["b"].map(key));
}

async fn only_old_settled_runs_are_pruned(store: &impl RunStore, clock: &TestClock) {
    let old = clock.now() - 2 * HOUR;
    let unsettled = [ended("z", old - HOUR), ended("y", old)].map(|run| run.unsettled(true));
    let others = [
        ended("old-1", old),
        ended("old-2", old),
        ended("recent", clock.now()),
        queued("a", "open"),
    ];
    put_runs(store, unsettled.iter().chain(&others).cloned().collect(), vec![]).await.unwrap();
    for pruned in [1, 1, 0] {
        assert_eq!(store.prune_runs(HOUR, 1).await.unwrap(), pruned);
    }
    assert_eq!(store.unsettled_runs("test", 9).await.unwrap(), unsettled);
    assert_eq!(store.unsettled_runs("tes", 9).await.unwrap(), []);

    store.settle_run(unsettled[0].key()).await.unwrap();
    assert_eq!(store.unsettled_runs("test", 9).await.unwrap(), unsettled[1..]);
    assert_eq!(store.prune_runs(HOUR, 9).await.unwrap(), 1);
    put_runs(store, vec![queued("a", "old-1")], vec![]).await.unwrap();
}

async fn open_runs_are_listed_apart(store: &impl RunStore, clock: &TestClock) {
    let here = queued("a", "x");
    let there = queued("b", "y");
    let done = ended("z", clock.now());
    put_runs(store, vec![here.clone(), done.clone()], vec![]).await.unwrap();
    put_runs(store, vec![there.clone()], vec![]).await.unwrap();

    let mut open = store.list_runs(RunQuery::open(9)).await.unwrap();
    open.sort_by_key(|run| run.key().clone());
    assert_eq!(open, [here, there.clone()]);
    assert_eq!(store.list_runs(RunQuery::open(1)).await.unwrap().len(), 1);
    assert_eq!(store.list_runs(RunQuery::ended(9)).await.unwrap(), [done]);
    for (mut query, expected) in [(RunQuery::open(9), vec![there]), (RunQuery::ended(9), vec![])] {
        query.session = Some(key("b"));
        assert_eq!(store.list_runs(query).await.unwrap(), expected);
    }
}

async fn ended_runs_are_paged_from_the_latest(store: &impl RunStore, clock: &TestClock) {
    let now = clock.now();
    let first = ended("z", now - HOUR).unsettled(true);
    let last = ended("a", now + HOUR).unsettled(true);
    let ties = ["m", &"long".repeat(1000), "n"].map(|id| ended(id, now));
    put_runs(store, [&last, &first].into_iter().chain(&ties).cloned().collect(), vec![])
        .await
        .unwrap();
    store.settle_run(last.key()).await.unwrap();

    let all = store.list_runs(RunQuery::ended(9)).await.unwrap();
    assert_eq!((all.len(), &all[0], &all[4]), (5, &last.unsettled(false), &first));
    let mut query = RunQuery::ended(1);
    for run in all {
        assert_eq!(store.list_runs(query.clone()).await.unwrap(), std::slice::from_ref(&run));
        query.after = Some((run.ending().unwrap().at, run.key().clone()));
    }
    assert_eq!(store.list_runs(query).await.unwrap(), []);
}

async fn an_erased_run_keeps_its_key(store: &impl RunStore, clock: &TestClock) {
    let done = ended("x", clock.now()).unsettled(true);
    put_runs(store, vec![done.clone()], vec![]).await.unwrap();
    let erased = done.erased().unwrap();
    // The first commit deletes the session, and the second finds none.
    for changed_runs in [vec![], vec![erased.clone()]] {
        let mut session = draft(store, &done.session, 0).await;
        session.erase();
        let mut commit = Commit::new(session.into_write());
        commit.changed_runs = changed_runs;
        store.commit(commit).await.unwrap();
        assert_eq!(store.session(&done.session).await.unwrap(), None);
    }
    assert_eq!(store.list_runs(RunQuery::ended(9)).await.unwrap(), [erased]);
    assert_eq!(store.unsettled_runs("test", 9).await.unwrap(), []);
    let repeat = put_runs(store, vec![queued("a", "x")], vec![]).await;
    assert!(matches!(repeat, Err(WriteError::Taken(Unique::RunKey))));

    clock.advance(2 * HOUR);
    assert_eq!(store.prune_runs(HOUR, 9).await.unwrap(), 1);
}

async fn purging_keeps_all_that_was_not_deleted(store: &impl RunStore, clock: &TestClock) {
    let open = queued("a", "open");
    let mut session = draft(store, &open.session, 1).await;
    session.append(None, Audience::All, said("hello"));
    let mut commit = Commit::new(session.into_write());
    commit.new_runs.push(open.clone());
    commit.deliveries = ["z", "a"].map(|key| delivery(key, "chat", clock.now())).into();
    store.commit(commit).await.unwrap();
    let contents = async || {
        let snapshot = store.snapshot(&open.session).await.unwrap();
        let transcript = store.transcript(&open.session, 0..9).await.unwrap();
        (snapshot.session, snapshot.runs, transcript, store.due_deliveries(9).await.unwrap())
    };

    let before = contents().await;
    store.purge().await.unwrap();
    assert_eq!(contents().await, before);
    put_runs(store, vec![], vec![ended("open", clock.now())]).await.unwrap();
}
