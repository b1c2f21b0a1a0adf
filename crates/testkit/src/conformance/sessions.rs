use cheliped_sessions::{Audience, SessionDraft, SessionQuery, SessionStore, SystemEvent};
use cheliped_store::{Unique, WriteError};
use cheliped_types::Timestamp;

use super::fixtures::{AWKWARD, draft, key, said};
use crate::TestClock;

suite! {
    /// Checks [`SessionStore`].
    sessions for SessionStore: one_of_two_rival_writes_wins_whole, transcripts_are_read_by_range_and_erased, labels_are_unique_within_an_agent, lists_filter_sort_and_page, totals_follow_every_change,
}

async fn one_of_two_rival_writes_wins_whole(store: &impl SessionStore, _: &TestClock) {
    let key = key("o'brien%");
    for round in 0..2 {
        let mut draft = draft(store, &key, 1).await;
        draft.append(None, Audience::All, said(AWKWARD));
        let rivals = [draft.clone().into_write(), draft.into_write()];
        let winner = match futures::future::join(
            store.write_session(rivals[0].clone()),
            store.write_session(rivals[1].clone()),
        )
        .await
        {
            (Ok(()), Err(WriteError::Conflict)) => Ok(&rivals[0]),
            (Err(WriteError::Conflict), Ok(())) => Ok(&rivals[1]),
            other => Err(other),
        };
        let winner = winner.unwrap();
        assert_eq!(store.session(&key).await.unwrap(), winner.next);
        assert_eq!(store.transcript(&key, round..9).await.unwrap(), winner.append);
    }
}

async fn transcripts_are_read_by_range_and_erased(store: &impl SessionStore, _: &TestClock) {
    let [a, b] = ["a", "a:b"].map(key);
    for key in [&a, &b] {
        let mut draft = draft(store, key, 1).await;
        (0..5).for_each(|n| draft.append(None, Audience::All, said(&n.to_string())));
        store.write_session(draft.into_write()).await.unwrap();
    }
    let positions = async |key, range| {
        store
            .transcript(key, range)
            .await
            .unwrap()
            .iter()
            .map(|entry| entry.seq)
            .collect::<Vec<_>>()
    };
    assert_eq!(positions(&a, 1..3).await, [1, 2]);
    assert_eq!(positions(&a, 4..u64::MAX).await, [4]);
    assert!(positions(&a, 3..3).await.is_empty());

    let mut draft = draft(store, &a, 2).await;
    draft.erase();
    store.write_session(draft.into_write()).await.unwrap();
    assert_eq!(store.session(&a).await.unwrap(), None);
    assert!(positions(&a, 0..9).await.is_empty());
    assert_eq!(positions(&b, 0..9).await.len(), 5);
}

async fn labels_are_unique_within_an_agent(store: &impl SessionStore, _: &TestClock) {
    let label = async |name: &str, label: Option<&str>| {
        let mut draft = draft(store, &key(name), 1).await;
        draft.entry_mut().label = label.map(Into::into);
        store.write_session(draft.into_write()).await
    };
    for name in ["a", "a", "agent:other:b"] {
        label(name, Some("Work")).await.unwrap();
    }
    assert!(matches!(label("b", Some("Work")).await, Err(WriteError::Taken(Unique::Label))));
    assert_eq!(store.session(&key("b")).await.unwrap(), None);
    label("a", None).await.unwrap();
    label("b", Some("Work")).await.unwrap();
}

async fn lists_filter_sort_and_page(store: &impl SessionStore, _: &TestClock) {
    for (name, updated_at) in
        [("a", 3), ("b", 3), ("cron:1", 5), ("global", 2), ("agent:other:x", 1)]
    {
        let mut draft = draft(store, &key(name), updated_at).await;
        let entry = draft.open(Some(&format!("id-{name}")));
        entry.label = (name == "a").then(|| "Über 100%".into());
        entry.archived_at = (name == "b").then(Timestamp::default);
        entry.spawned_by = (name == "cron:1").then(|| key("a"));
        entry.task = (name == "b").then(|| cheliped_types::RunKey::new("task", "1"));
        store.write_session(draft.into_write()).await.unwrap();
    }
    let mut unlisted = draft(store, &key("no-entry"), 9).await;
    unlisted.events_mut().push(SystemEvent::new("x", Timestamp::default()));
    store.write_session(unlisted.into_write()).await.unwrap();

    let check = async |narrow: fn(&mut SessionQuery), expected: &[&str], total| {
        let mut query = SessionQuery::first(9);
        narrow(&mut query);
        let page = store.list_sessions(query.clone()).await.unwrap();
        let found: Vec<_> = page.sessions.iter().map(|(key, _)| key.rest()).collect();
        assert_eq!((found.as_slice(), page.total), (expected, total), "{query:?}");
    };
    check(|_| {}, &["cron:1", "b", "a", "global", "x"], 5).await;
    check(|query| (query.offset, query.limit) = (1, 2), &["b", "a"], 5).await;
    check(|query| query.limit = 0, &[], 5).await;
    check(|query| query.agent = Some("other".into()), &["x"], 1).await;
    let keys = |query: &mut SessionQuery| {
        query.keys = Some("agent:main:b".into().."agent:main:global".into())
    };
    check(keys, &["cron:1", "b"], 2).await;
    check(|query| query.session_id = Some("id-b".into()), &["b"], 1).await;
    check(|query| query.label = Some("Über 100%".into()), &["a"], 1).await;
    check(|query| query.spawned_by = Some(key("a")), &["cron:1"], 1).await;
    check(|query| query.has_task = Some(true), &["b"], 1).await;
    check(|query| query.search = Some("über".into()), &["a"], 1).await;
    check(|query| query.search = Some("%".into()), &["a"], 1).await;
    check(|query| query.updated_since = Some(Timestamp::from_millis(3)), &["cron:1", "b", "a"], 3)
        .await;
    check(|query| query.archived = Some(true), &["b"], 1).await;
    check(|query| query.disposable = Some(true), &["cron:1"], 1).await;
    check(
        |query| (query.archived, query.exclude) = (Some(false), vec!["global".into(), "x".into()]),
        &["cron:1", "a"],
        2,
    )
    .await;
}

async fn totals_follow_every_change(store: &impl SessionStore, _: &TestClock) {
    let check = async |name: &str, change: fn(&mut SessionDraft), expected: [usize; 2]| {
        let mut draft = draft(store, &key(name), 1).await;
        change(&mut draft);
        let write = draft.into_write();
        store.write_session(write.clone()).await.unwrap();
        assert!(matches!(store.write_session(write).await, Err(WriteError::Conflict)));
        for (archived, expected) in [false, true].into_iter().zip(expected) {
            let mut query = SessionQuery::first(9);
            (query.archived, query.exclude) = (Some(archived), vec!["global".into(); 2]);
            let page = store.list_sessions(query).await.unwrap();
            assert_eq!((page.total, page.sessions.len()), (expected, expected), "after {name}");
        }
    };
    let archive: fn(&mut SessionDraft) =
        |draft| draft.entry_mut().archived_at = Some(Timestamp::default());
    let restore: fn(&mut SessionDraft) = |draft| draft.entry_mut().archived_at = None;
    check("a", restore, [1, 0]).await;
    check("a", |draft| draft.entry_mut().label = Some("A".into()), [1, 0]).await;
    check("cron:1", archive, [1, 1]).await;
    check("global", restore, [1, 1]).await;
    check("agent:other:global", archive, [1, 1]).await;
    check("a", archive, [0, 2]).await;
    check("cron:1", restore, [1, 1]).await;
    check("a", SessionDraft::remove_entry, [1, 0]).await;
    check("cron:1", SessionDraft::erase, [0, 0]).await;
}
