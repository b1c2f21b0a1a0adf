//! Values for the suites, and for tests of a store's own features.

use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Commit, Run, RunRequest, RunState, RunStore};
use cheliped_delivery::Delivery;
use cheliped_sessions::{AgentId, SessionDraft, SessionKey, SessionStore};
use cheliped_store::WriteError;
use cheliped_types::{Message, ReplyPayload, Route, RunKey, Timestamp, UserMessage};

pub(super) const HOUR: Duration = Duration::from_hours(1);
/// Text that a careless store would change or choke on.
pub(super) const AWKWARD: &str = "'; DROP TABLE x; -- %_\\ \"蟹🦀\" \0 \n";

pub(super) fn key(name: &str) -> SessionKey {
    name.parse().or_else(|_| SessionKey::new(&AgentId::default(), name)).unwrap()
}

pub(super) fn said(text: &str) -> Message {
    Message::User(UserMessage::new(text))
}

pub(super) fn delivery(key: &str, chat: &str, now: Timestamp) -> Delivery {
    Delivery::pending(key, Route::new("irc").to(chat.to_owned()), ReplyPayload::new(AWKWARD), now)
}

pub(super) async fn draft(
    store: &impl SessionStore,
    key: &SessionKey,
    now_ms: i64,
) -> SessionDraft {
    SessionDraft::new(
        key.clone(),
        store.session(key).await.unwrap(),
        Timestamp::from_millis(now_ms),
    )
}

/// The run `test:<id>` in the session `session`.
pub fn run(session: &str, id: &str, state: RunState) -> Run {
    let request = RunRequest::new(RunKey::new("test", id), UserMessage::new(AWKWARD));
    Run::new(Arc::new(request), key(session), 0_u64, Timestamp::default(), state)
}

/// Commits runs of one session.
pub async fn put_runs(
    store: &impl RunStore,
    new: Vec<Run>,
    changed: Vec<Run>,
) -> Result<(), WriteError> {
    let mut session = draft(store, &new.iter().chain(&changed).next().unwrap().session, 0).await;
    session.entry_mut();
    let mut commit = Commit::new(session.into_write());
    (commit.new_runs, commit.changed_runs) = (new, changed);
    store.commit(commit).await
}
