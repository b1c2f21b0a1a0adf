//! How long the files of conversations are kept.
//!
//! A file lasts for as long as its session's transcript refers to it. Until that is known, the file
//! has a record, which is written before its bytes are. Maintenance later looks at each record, and
//! deletes the file unless something refers to it, so no crash can leave a file behind for good.

mod references;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cheliped_sessions::SessionKey;
use cheliped_store::{StoreError, Table};
use cheliped_types::{RunKey, Timestamp};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

pub use self::references::{Contents, in_message, in_reply};
use crate::{Run, Store};

/// How long a file may wait for the commit that decides whether a transcript refers to it.
const COMMIT_GRACE: Duration = Duration::from_hours(1);
/// How long a file lasts that went out with a message and is in no transcript.
const SENT_FILE_LIFE: Duration = Duration::from_hours(30 * 24);
/// This many records are written at once, so that they share a commit.
const BATCH: usize = 8;

/// The record of a file that no transcript is known to refer to. Its key is the blob's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Unconfirmed {
    /// The session that may refer to the file, and then the sessions that that one works for.
    pub sessions: Vec<SessionKey>,
    /// When the file was stored.
    pub stored_at: Timestamp,
    /// The file is deleted after this time, unless something refers to it.
    pub due_at: Timestamp,
}

fn records(store: &Arc<dyn Store>) -> Table<Unconfirmed> {
    Table::new(store.clone(), "unconfirmed-files")
}

async fn put(
    store: &Arc<dyn Store>,
    key: &str,
    bytes: Bytes,
    record: Unconfirmed,
) -> Result<(), StoreError> {
    records(store).update(key, |stored| *stored = Some(record.clone())).await?;
    store.put_blob(key, bytes, None).await
}

/// Stores the blob `key` for a message that is about to be written to `session`.
///
/// The blob lasts for as long as the session's transcript refers to it. If neither the transcript
/// nor an open run does an hour after `now`, a gateway on the store deletes it.
pub async fn put_attachment(
    store: &Arc<dyn Store>,
    session: &SessionKey,
    key: &str,
    bytes: Bytes,
    now: Timestamp,
) -> Result<(), StoreError> {
    let sessions = vec![session.clone()];
    let record = Unconfirmed { sessions, stored_at: now, due_at: now + COMMIT_GRACE };
    put(store, key, bytes, record).await
}

/// Stores the blob `key`, which `run` has made. A message that no run sends has a run's key
/// too, and its file belongs to no session.
pub async fn put_output(
    store: &Arc<dyn Store>,
    run: &RunKey,
    key: &str,
    bytes: Bytes,
    now: Timestamp,
) -> Result<(), StoreError> {
    let run = store.run(run).await?;
    let sessions = run.iter().flat_map(Run::sessions).cloned().collect();
    // A run that has been ended from outside may still be at work, and nothing of that is sent.
    let life = if run.is_none_or(|run| run.is_open()) { SENT_FILE_LIFE } else { Duration::ZERO };
    let record = Unconfirmed { sessions, stored_at: now, due_at: now + life };
    put(store, key, bytes, record).await
}

/// Gives the `files` of a transcript that is about to be deleted their records back.
pub async fn release(
    store: &Arc<dyn Store>,
    session: &SessionKey,
    files: &BTreeSet<String>,
    now: Timestamp,
) -> Result<(), StoreError> {
    let records = records(store);
    let due_at = now + COMMIT_GRACE;
    let renew = |stored: &mut Option<Unconfirmed>| {
        let (sessions, due_at) = match stored.take() {
            Some(earlier) => (earlier.sessions, earlier.due_at.max(due_at)),
            None => (vec![session.clone()], due_at),
        };
        // The file is older than the deletion, whatever the nodes' clocks say.
        *stored = Some(Unconfirmed { sessions, stored_at: Timestamp::default(), due_at });
    };
    for batch in Vec::from_iter(files).chunks(BATCH) {
        let writes: Vec<_> = batch.iter().map(|key| records.update(key, renew)).collect();
        try_join_all(writes).await?;
    }
    Ok(())
}

/// Deletes the files whose records `is_due` picks, unless something refers to them.
pub async fn collect(
    store: &Arc<dyn Store>,
    is_due: impl FnMut(&Unconfirmed) -> bool,
) -> Result<(), StoreError> {
    let records = records(store);
    let mut by_session = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (key, record) in records.find(is_due).await? {
        by_session.entry(record.sessions.first().cloned()).or_default().insert(key, record);
    }
    for (session, mut due) in by_session {
        let keys = due.keys().cloned().collect();
        let unreferenced = match &session {
            Some(session) => {
                let found = references::look_up(&**store, session, keys).await?;
                due.retain(|key, _| !found.undecided.contains(key));
                found.unreferenced
            }
            None => keys,
        };
        for batch in Vec::from_iter(unreferenced).chunks(BATCH) {
            store.delete_blobs(batch).await?;
        }
        for (key, seen) in due {
            // A record that has been renewed meanwhile is that of a transcript on its way out.
            records.update(&key, |stored| _ = stored.take_if(|stored| *stored == seen)).await?;
        }
    }
    Ok(())
}

/// Whether the transcript of `session`, or the input of one of its open runs, has the blob `key`.
pub async fn belongs_to(
    store: &dyn Store,
    session: &SessionKey,
    key: &str,
) -> Result<bool, StoreError> {
    references::has(store, session, key).await
}

/// Deletes those of `files` that nothing in `session` refers to, without waiting for maintenance.
pub async fn discard_unreferenced(
    store: &dyn Store,
    session: &SessionKey,
    files: BTreeSet<String>,
) -> Result<(), StoreError> {
    let found = references::look_up(store, session, files).await?;
    store.delete_blobs(&Vec::from_iter(found.unreferenced)).await
}
