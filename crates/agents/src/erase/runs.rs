//! Erasing runs down to their keys.

use std::collections::BTreeMap;

use cheliped_admission::{Commit, Run, files};
use cheliped_sessions::{SessionDraft, SessionKey};
use cheliped_store::{MAX_CONFLICTS, StoreError, Versioned, WriteError};

use super::Scope;
use crate::sessions::Sessions;

const BATCH: usize = 100;

pub(super) async fn erase(sessions: &Sessions, scope: &Scope) -> Result<(), StoreError> {
    let mut by_session = BTreeMap::<_, Vec<_>>::new();
    for run in scope.runs() {
        by_session.entry(&run.session).or_default().push(run);
    }
    for (session, runs) in by_session {
        for batch in runs.chunks(BATCH) {
            let files = files_of(batch);
            if !files.is_empty() {
                sessions.store.delete_blobs(&files).await?;
            }
            let erased: Option<Vec<_>> = batch.iter().copied().map(Run::erased).collect();
            // A beat that was admitted behind the erase is still open, and a later try finds it
            // ended.
            replace(sessions, session, erased.ok_or(StoreError::Contended)?).await?;
        }
    }
    Ok(())
}

fn files_of(runs: &[&Run]) -> Vec<String> {
    let inputs = runs.iter().flat_map(|run| &run.request.input.attachments);
    let replies = runs.iter().filter_map(|run| run.ending()).flat_map(|ending| &ending.reply);
    inputs.map(|file| file.blob.clone()).chain(replies.flat_map(files::in_reply)).collect()
}

/// Replaces ended `runs`, which no draft of the ledger holds, and leaves their session as it is.
async fn replace(
    sessions: &Sessions,
    session: &SessionKey,
    runs: Vec<Run>,
) -> Result<(), StoreError> {
    for _ in 0..MAX_CONFLICTS {
        let stored = sessions.store.session(session).await?;
        let draft = SessionDraft::new(session.clone(), stored.clone(), sessions.now());
        let mut commit = Commit::new(draft.into_write());
        // An empty state stays too, since open runs may need its version.
        commit.session.next = stored.map(|stored| Versioned::fresh(stored.value));
        commit.changed_runs.clone_from(&runs);
        match sessions.store.commit(commit).await {
            Ok(()) => return Ok(()),
            Err(WriteError::Store(error)) => return Err(error),
            Err(_) => {}
        }
    }
    Err(StoreError::Contended)
}
