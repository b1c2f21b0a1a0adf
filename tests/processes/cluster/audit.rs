//! The guarantees, checked against what the store and the outside world hold afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use cheliped::admission::{Outcome, Run, RunStore};
use cheliped::delivery::{DeliveryState, Outbox};
use cheliped::postgres::Postgres;
use cheliped::protocol::{FailureKind, Message, RunKey};
use cheliped::sessions::{SessionKey, SessionQuery, SessionStore};
use cheliped::wire::*;
use tokio::time::sleep;

use super::rig::Rig;
use super::storm::{CHATS, Turn};
use crate::client::Client;

async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..900 {
        if let Some(found) = look().await {
            return found;
        }
        sleep(Duration::from_millis(100)).await;
    }
    panic!("{what}")
}

/// The run, which has its answer or was cut off too often.
async fn ended(store: &Postgres, key: &RunKey) -> (Run, bool) {
    let run =
        eventually(&format!("guarantees 1 and 4: {key} is lost, or does not end"), async || {
            store.run(key).await.unwrap().filter(|run| !run.is_open())
        })
        .await;
    let ending = run.ending().unwrap();
    match &ending.outcome {
        Outcome::Ok => assert_eq!(ending.text(), format!("re {}", run.request.input.text)),
        Outcome::Error(failure) if failure.kind == FailureKind::Crashed => {}
        other => panic!("{key} ended as {other:?}"),
    }
    let is_answered = ending.outcome == Outcome::Ok;
    (run, is_answered)
}

/// The session's runs in order, each with whether it has its answer.
async fn transcript(store: &Postgres, session: &SessionKey) -> Vec<(RunKey, bool)> {
    let entries = store.transcript(session, 0..u64::MAX >> 1).await.unwrap();
    assert!(
        entries.iter().zip(0..).all(|(entry, seq)| entry.seq == seq),
        "guarantee 3: {session} has a gap"
    );
    let read = |entries: &[cheliped::sessions::TranscriptEntry]| {
        let count = |wanted: fn(&Message) -> bool| {
            entries.iter().filter(|entry| wanted(&entry.message)).count()
        };
        let answers = count(
            |message| matches!(message, Message::Assistant(response) if response.tool_calls().next().is_none()),
        );
        assert!(
            count(|message| matches!(message, Message::User(_))) == 1 && answers <= 1,
            "guarantee 2: {entries:?}"
        );
        (entries[0].run.clone().unwrap(), answers == 1)
    };
    entries.chunk_by(|a, b| a.run == b.run).map(read).collect()
}

pub(crate) async fn check(rig: &Rig, logs: &[Vec<Turn>], messages: usize, job: &str) {
    let store = Postgres::open(&rig.database.url()).await.unwrap();
    let (mut resumed, mut crashed) = (0, 0);
    for (number, log) in logs.iter().enumerate() {
        let mut expected = Vec::new();
        for Turn { text, told } in log {
            let (run, is_answered) = ended(&store, &RunKey::new("agent", text)).await;
            assert_eq!(*told == RunStatus::Ok, is_answered, "guarantee 4: {text}");
            let deeds = rig.outside.deeds.lock().get(text).copied().unwrap_or(0);
            let is_undisturbed = run.token == 1 && text.ends_with("deed");
            assert!(
                deeds <= 1 && (deeds == 1 || !is_undisturbed),
                "guarantee 5: {text} was done {deeds} times"
            );
            (resumed, crashed) =
                (resumed + usize::from(run.token > 1), crashed + usize::from(!is_answered));
            expected.push((run.key().clone(), is_answered));
        }
        assert_eq!(
            transcript(&store, &format!("agent:main:c{number}").parse().unwrap()).await,
            expected,
            "guarantees 2 and 3"
        );
    }
    assert!(resumed > 0, "no failure has hit a run");
    assert!(
        store.session(&"agent:main:down".parse().unwrap()).await.unwrap().is_none(),
        "a refused request has run"
    );
    println!("{resumed} runs were resumed, and {crashed} cut off three times");

    chats(rig, &store, messages).await;
    slots(rig, &store, job).await;
}

async fn chats(rig: &Rig, store: &Postgres, messages: usize) {
    let mut states = BTreeMap::<_, usize>::new();
    for id in 1..=messages {
        let (run, is_answered) = ended(
            store,
            &RunKey::new("channel", &format!("telegram/default/1:{}:{id}", 100 + id % CHATS)),
        )
        .await;
        let closed = async || {
            store
                .delivery(&run.request.delivery_key(0))
                .await
                .unwrap()
                .filter(|row| !row.value.state.is_open())
        };
        let state =
            eventually(&format!("guarantee 6: the reply to m{id} is not dealt with"), closed)
                .await
                .value
                .state;
        let shown =
            rig.outside.sent.lock().iter().filter(|text| **text == format!("re m{id}")).count();
        assert!(
            shown == usize::from(is_answered) || (shown == 0 && state == DeliveryState::Unknown),
            "guarantee 6: m{id} is {state}, and shows {shown} times"
        );
        *states.entry(state.as_str()).or_default() += 1;
    }
    println!("Telegram's replies: {states:?}");
}

async fn slots(rig: &Rig, store: &Postgres, job: &str) {
    let mut client = Client::new(&rig.ports);
    let is_idle = async || {
        client.insist(0, CronGetParams::new(job)).await.state.running_at_ms.is_none().then_some(())
    };
    eventually("the job stays marked as running", is_idle).await;
    let mut records = Vec::new();
    while let page = client
        .insist(1, CronRunsParams::new().id(job.to_owned()).limit(200).offset(records.len()))
        .await
        .entries
        && !page.is_empty()
    {
        records.extend(page.into_iter().map(|entry| entry.run).filter(|run| run.run_id.is_some()));
    }
    assert_eq!(
        BTreeSet::from_iter(records.iter().map(|run| &run.run_id)).len(),
        records.len(),
        "a slot is on record twice"
    );
    records.retain(|run| run.session_key.is_some());
    records.sort_by_key(|run| run.run_at_ms);
    let end = |run: &CronRun| {
        run.run_at_ms.unwrap_or_default() + Duration::from_millis(run.duration_ms.unwrap_or(0))
    };
    assert!(
        records.windows(2).all(|pair| Some(end(&pair[0])) <= pair[1].run_at_ms),
        "the job has overlapped itself"
    );

    let mut query = SessionQuery::first(10_000);
    query.search = Some(format!("cron:{job}"));
    let sessions = BTreeSet::from_iter(
        store
            .list_sessions(query)
            .await
            .unwrap()
            .sessions
            .into_iter()
            .map(|(key, _)| key.to_string()),
    );
    assert_eq!(
        sessions,
        records.iter().filter_map(|run| run.session_key.clone()).collect(),
        "a slot has run without a record"
    );
    for run in &records {
        let runs = transcript(store, &run.session_key.as_ref().unwrap().parse().unwrap()).await;
        assert_eq!(
            Vec::from_iter(runs.iter().map(|(_, is_answered)| *is_answered)),
            [run.status == Some(CronRunStatus::Ok)]
        );
    }
    assert!(records.len() > 1, "the job has hardly run");
    println!("{} slots ran once each", records.len());
}
