//! What a fixture holds, as the store's own ports read it.

use std::collections::BTreeSet;
use std::sync::Arc;

use cheliped::admission::{Outcome, Run, RunQuery, RunState};
use cheliped::delivery::DeliveryState;
use cheliped::gateway::Store;
use cheliped::protocol::{Block, Lease, Message, Note, ThinkingLevel, Usage};
use cheliped::sessions::{SessionKey, SessionQuery, SessionState};
use cheliped::store::{RecordQuery, Table};
use cheliped::worker::Turn;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{DOWNTIME, START};

pub(super) async fn check(store: &Arc<dyn Store>) {
    sessions(&**store).await;
    transcripts(&**store).await;
    runs(&**store).await;
    outbox(&**store).await;
    records(store).await;
}

fn key(rest: &str) -> SessionKey {
    format!("agent:{rest}").parse().unwrap()
}

async fn state(store: &dyn Store, rest: &str) -> SessionState {
    store.session(&key(rest)).await.unwrap().expect(rest).value
}

async fn sessions(store: &dyn Store) {
    let all = store.list_sessions(SessionQuery::first(100)).await.unwrap();
    for (key, entry) in &all.sessions {
        let log = store.session(key).await.unwrap().unwrap().value.log;
        let entries = store.transcript(key, 0..1000).await.unwrap();
        assert!(entries.iter().map(|entry| entry.seq).eq(0..log.end), "{key}");
        assert!((START..START + DOWNTIME).contains(&entry.updated_at), "{key}");
    }
    let found = async |change: fn(&mut SessionQuery)| {
        let mut query = SessionQuery::first(100);
        change(&mut query);
        let page = store.list_sessions(query).await.unwrap();
        Vec::from_iter(page.sessions.into_iter().map(|(key, _)| key))
    };
    assert_eq!(all.total, 18);
    assert_eq!(found(|query| query.label = Some("Notes".into())).await, [key("main:notes")]);
    assert_eq!(found(|query| query.archived = Some(true)).await, [key("main:broken")]);
    assert_eq!(found(|query| query.search = Some("diary".into())).await, [key("main:diary")]);
    let tasks = found(|query| query.has_task = Some(true)).await;
    assert_eq!(found(|query| query.spawned_by = Some(key("main:parent"))).await, tasks);
    assert_eq!(tasks.len(), 1);

    let SessionState { entry, events, .. } = state(store, "main:notes").await;
    let notes = entry.unwrap();
    assert_eq!(
        (notes.model, notes.thinking_level),
        ("mock/wise".parse().ok(), Some(ThinkingLevel::High))
    );
    assert_eq!((notes.compaction_count, notes.pinned_at.is_some()), (1, true));
    assert!(events.as_slice().iter().map(|event| &event.text).eq(["The backup is done."]));

    let diary = state(store, "main:diary").await;
    assert_eq!((diary.log.start, diary.entry.unwrap().usage), (2, Usage::new(10_u64, 5_u64)));
    let route = state(store, "main:chat:direct:ada").await.entry.unwrap().route.unwrap();
    assert_eq!((&*route.channel, route.to.as_deref()), ("chat", Some("ada")));
}

fn describe(message: &Message) -> String {
    match message {
        Message::User(input) => {
            let files = input
                .attachments
                .iter()
                .map(|it| format!(" + {}, {} bytes", it.mime_type, it.size));
            format!("user: {}{}", input.text, String::from_iter(files))
        }
        Message::Assistant(response) => {
            let blocks = response.content.iter().map(|block| match block {
                Block::Text(text) => text.clone(),
                Block::Thinking(it) => format!("({}, {})", it.text, it.signature.as_ref().unwrap()),
                Block::ToolCall(call) => format!("{} {}", call.name, call.arguments),
                other => panic!("{other:?}"),
            });
            format!("{}: {}", response.stop_reason, String::from_iter(blocks))
        }
        Message::ToolResult(result) => format!("result of {}: {}", result.name, result.text),
        Message::Notice(notice) => format!("notice of {}", notice.kind),
        Message::Note(Note::Compaction { summary, first_kept, .. }) => {
            format!("before {first_kept}: {summary}")
        }
        Message::Note(Note::FlushStep(step)) => format!("flush, {}", describe(step)),
        Message::Note(Note::Flushed { stored, .. }) => format!("flushed: {stored}"),
        Message::Note(Note::Saved { path, .. }) => {
            format!("saved in {}", path.split('/').nth_back(1).unwrap())
        }
        Message::Note(Note::Delegated) => "delegated".into(),
        Message::Note(Note::RuntimeSession { id, .. }) => format!("known outside as {id}"),
        other => panic!("{other:?}"),
    }
}

async fn transcripts(store: &dyn Store) {
    let diary = [
        "user: forget this",
        "stop: re forget this",
        "notice of reset",
        "user: remember this",
        "stop: re remember this",
    ];
    let notes = [
        "user: what is this? + image/png, 70 bytes",
        "saved in input",
        "stop: A dot.",
        r#"user: do [["draw",{}]]"#,
        "toolUse: draw {}",
        "result of draw: drawn",
        "stop: drawn",
        "user: ponder",
        "stop: (hm, signed)Pondered 🦀\0.",
        "user: go on",
        "flush, toolUse: write {}",
        "flush, result of write: write ran",
        "flushed: true",
        "before 9: the gist",
        "stop: re go on",
    ];
    let broken = [
        "user: fail",
        "notice of failure",
        "user: hang too long",
        "aborted: So far",
        "notice of failure",
    ];
    let coder = ["user: delegate", "delegated", "known outside as s-1", "stop: resumed nothing"];
    let expected: [(&str, &[&str]); 4] = [
        ("main:diary", &diary),
        ("main:notes", &notes),
        ("main:broken", &broken),
        ("coder:main", &coder),
    ];
    let mut blobs = Vec::new();
    for (session, lines) in expected {
        let entries = store.transcript(&key(session), 0..1000).await.unwrap();
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| describe(&entry.message))), lines);
        for entry in entries {
            let files = match entry.message {
                Message::User(input) => input.attachments,
                Message::ToolResult(result) => result.files,
                _ => continue,
            };
            for file in files {
                let bytes = store.blob(&file.blob).await.unwrap().unwrap();
                assert_eq!(bytes.len() as u64, file.size);
                blobs.push((file.name.unwrap(), bytes[..2].to_vec()));
            }
        }
    }
    assert_eq!(blobs, [("dot.png".into(), b"\x89P".into()), ("plan.bin".into(), vec![0, 255])]);
}

fn standing(run: &Run) -> String {
    let state = match &run.state {
        RunState::Queued { .. } => "queued".into(),
        RunState::Running { .. } => "running".into(),
        RunState::Parked { .. } => "parked".into(),
        RunState::Merged { into, .. } => format!("merged into {}", into.id()),
        RunState::Ended(ending) => match &ending.outcome {
            Outcome::Ok => ending.text(),
            Outcome::Error(failure) => format!("failed with {}", failure.kind),
            Outcome::Aborted(reason) => format!("aborted by {reason}"),
            Outcome::Timeout => "timed out".into(),
            other => panic!("{other:?}"),
        },
        other => panic!("{other:?}"),
    };
    let session = run.session.rest().split(':').next().unwrap();
    format!("{} in {session}: {state}", run.key().source())
}

async fn runs(store: &dyn Store) {
    let listed = async |query| {
        let mut lines = Vec::from_iter(store.list_runs(query).await.unwrap().iter().map(standing));
        lines.sort();
        lines
    };
    let open = [
        "channel in feed: running",
        "chat in asking: parked",
        "chat in busy: merged into hang second",
        "chat in busy: queued",
        "chat in busy: running",
        "cron in cron: running",
        "task in subagent: running",
    ];
    assert_eq!(listed(RunQuery::open(100)).await, open);
    let ended = [
        "channel in chat: re failed",
        "channel in chat: re hello",
        "channel in chat: re pending",
        "channel in chat: re sending",
        "channel in chat: re unknown",
        "chat in asking: exec ran",
        "chat in broken: failed with format",
        "chat in broken: timed out",
        "chat in busy: aborted by rpc",
        "chat in diary: re forget this",
        "chat in diary: re remember this",
        "chat in far: re remote",
        "chat in main: re fall back",
        "chat in main: resumed nothing",
        "chat in notes: A dot.",
        "chat in notes: Pondered 🦀\0.",
        "chat in notes: drawn",
        "chat in notes: re go on",
        "chat in parent: Started.",
        "cron in cron: All is well.",
        "heartbeat in internal: The disk is full.",
        "said in main: The disk is full.",
    ];
    assert_eq!(listed(RunQuery::ended(100)).await, ended);
}

async fn outbox(store: &dyn Store) {
    use DeliveryState::{Failed, Pending, Sending, Sent, Unknown};
    let mut rows = Vec::new();
    for state in [Sent, Failed, Unknown, Sending, Pending] {
        for row in store.list_deliveries(state, 100).await.unwrap() {
            let (row, receipts) = (&row.value, row.value.receipts().count());
            // What follows the first sentence may be a code that was drawn at random.
            let text = row.payload.text.split('.').next().unwrap();
            let to = row.route.to.as_ref().unwrap();
            rows.push(format!("{} to {to}, {receipts} taken: {text}", row.state));
        }
    }
    let expected = [
        "sent to ada, 1 taken: re hello",
        "sent to di, 1 taken: I do not know you yet",
        "sent to cy, 1 taken: I do not know you yet",
        "sent to ada, 1 taken: All is well",
        "sent to ada, 1 taken: The disk is full",
        "failed to ada, 0 taken: re failed",
        "unknown to eve, 0 taken: re unknown",
        "sending to fay, 0 taken: re sending",
        "pending to ben, 0 taken: re pending",
    ];
    assert_eq!(rows, expected);
}

async fn values<T: Serialize + DeserializeOwned>(
    store: &Arc<dyn Store>,
    name: &'static str,
) -> Vec<T> {
    Table::new(store.clone(), name).all("").await.unwrap()
}

/// Those that no method shows. A gateway reads the others in [`resumed`](super::resumed).
async fn records(store: &Arc<dyn Store>) {
    #[derive(Serialize, Deserialize)]
    struct Job {
        lease: Lease,
        turn: Turn,
    }
    let jobs = values::<Job>(store, "worker-jobs").await;
    let jobs = Vec::from_iter(jobs.iter().map(|job| (job.lease.run.id(), &job.turn.session)));
    assert_eq!(jobs, [("remote", &key("main:far"))]);
    assert_eq!(values::<String>(store, "worker-homes").await, ["w1"]);
    assert_eq!(values::<bool>(store, "heartbeats-off").await, [true]);

    let owners = store.list_records(RecordQuery::new("account-owners", "", 9)).await.unwrap();
    let owned = BTreeSet::from_iter(owners.iter().map(|(account, _)| account.as_str()));
    assert_eq!(owned, ["chat/default", "feed/default"].into());
}
