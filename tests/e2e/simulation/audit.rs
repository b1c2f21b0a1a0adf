//! The guarantees, checked against the commits that really took effect.

use std::collections::{BTreeMap, HashMap};

use cheliped::admission::{Commit, Outcome, Run, RunState, RunStore};
use cheliped::protocol::{Message, RunKey, StopReason};
use cheliped::sessions::{SessionKey, SessionStore};
use cheliped::wire::{AgentWaitResult, RunStatus};

use super::cluster::{Cluster, Weather};
use super::workload::SESSIONS;

/// Returns a line for each run, which starts with its final state.
pub(super) async fn check(cluster: &Cluster, told: &[(RunKey, AgentWaitResult)]) -> Vec<String> {
    // Whatever is still on its way to the store gets there.
    crate::world::pass(200).await;
    assert_eq!(*cluster.breaches.lock(), [""; 0]);
    for session in SESSIONS.map(|key| key.parse::<SessionKey>().unwrap()) {
        replay(&history(cluster, &session).await);
        assert_eq!(
            cluster.disk.snapshot(&session).await.unwrap().runs,
            [],
            "guarantee 4: runs that never end"
        );
    }
    let mut lines = Vec::new();
    for (key, told) in told {
        let run = cluster.disk.run(key).await.unwrap().unwrap();
        check_run(cluster, &run, told).await;
        let ending = run.ending().unwrap();
        let state = if ending.merged_into.is_some() {
            "Merged".into()
        } else {
            format!("{:?}", ending.outcome)
        };
        lines.push(format!(
            "{} {key} attempts={} at={:?}",
            state.split(' ').next().unwrap(),
            run.attempts,
            ending.at
        ));
    }
    lines
}

/// The session's commits in order. Each names the version that it replaced, so they form a chain.
async fn history(cluster: &Cluster, session: &SessionKey) -> Vec<(usize, Commit)> {
    let mut version = cluster.disk.session(session).await.unwrap().map(|state| state.version);
    let tried = cluster.commits.lock();
    let by_version: HashMap<_, _> =
        tried.iter().filter_map(|it| Some((it.1.session.next.as_ref()?.version, it))).collect();
    let mut chain = Vec::new();
    while let Some(&link) = version.map(|version| &by_version[&version]) {
        version = link.1.session.expected;
        chain.push(link.clone());
    }
    chain.reverse();
    chain
}

fn replay(history: &[(usize, Commit)]) {
    let mut runs = BTreeMap::<RunKey, Run>::new();
    let mut holders = BTreeMap::<RunKey, usize>::new();
    let (mut admitted, mut next_seq, mut last_input) = (Vec::new(), 0, None);
    for (process, commit) in history {
        for run in &commit.new_runs {
            assert!(!runs.contains_key(run.key()), "guarantee 2: {} was admitted twice", run.key());
            admitted.push(run.key().clone());
        }
        for entry in &commit.session.append {
            assert_eq!(entry.seq, next_seq, "guarantee 3: a gap in the transcript");
            next_seq += 1;
            match (&entry.message, &entry.run) {
                (Message::User(_), Some(key)) => {
                    let place = admitted.iter().position(|admitted| admitted == key);
                    assert!(
                        place > last_input,
                        "guarantees 2 and 3: the input of {key} is repeated or out of order"
                    );
                    last_input = place;
                }
                // Whoever ends a run answers the calls that it has not started.
                (Message::ToolResult(result), Some(key))
                    if result.text.starts_with("not run")
                        && commit
                            .changed_runs
                            .iter()
                            .any(|it| it.key() == key && !it.is_open()) => {}
                (Message::Assistant(_) | Message::ToolResult(_), Some(key)) => {
                    let is_held = matches!(runs[key].state, RunState::Running { .. })
                        && holders[key] == *process;
                    assert!(
                        is_held,
                        "guarantee 3: process {process} wrote for {key} without its lease"
                    );
                }
                _ => {}
            }
        }
        for run in commit.new_runs.iter().chain(&commit.changed_runs) {
            let before = runs.insert(run.key().clone(), run.clone());
            assert!(
                before.as_ref().is_none_or(Run::is_open),
                "guarantee 4: {} changed after its end",
                run.key()
            );
            if run.token > before.map_or(0, |before| before.token) {
                holders.insert(run.key().clone(), *process);
            }
        }
        let running = runs.values().filter(|run| matches!(run.state, RunState::Running { .. }));
        assert!(running.count() <= 1, "guarantee 3: two runs of one session at once");
    }
}

async fn check_run(cluster: &Cluster, run: &Run, told: &AgentWaitResult) {
    let (key, ending) = (run.key(), run.ending().unwrap());
    let is_ok = ending.outcome == Outcome::Ok;
    assert_eq!(
        (told.ended_at, told.status == RunStatus::Ok),
        (Some(ending.at), is_ok),
        "guarantee 4: {key} was told another ending"
    );
    let events = cluster.endings.lock().iter().filter(|id| *id == key.id()).count();
    assert!(
        events == 1 || (events == 0 && cluster.weather != Weather::Calm),
        "guarantee 4: {key} had {events} ending events"
    );

    let transcript = cluster.disk.transcript(&run.session, 0..u64::MAX).await.unwrap();
    let own = || {
        transcript
            .iter()
            .filter(|entry| entry.run.as_ref() == Some(key))
            .map(|entry| &entry.message)
    };
    let was_cancelled = matches!(ending.outcome, Outcome::Aborted(_) | Outcome::Dropped);
    assert!(
        was_cancelled || own().any(|message| matches!(message, Message::User(_))),
        "guarantee 1: the input of {key} is lost"
    );
    let answers = own().filter(|message| matches!(message, Message::Assistant(it) if it.stop_reason == StopReason::Stop)).count();
    assert!(
        answers <= 1 && (answers == 1 || !is_ok || ending.merged_into.is_some()),
        "guarantee 2: {key} has {answers} answers"
    );
}
