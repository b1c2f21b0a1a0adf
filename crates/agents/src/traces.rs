//! What a session has outside its entry and its transcript. That is noted before it comes to be, so
//! that an erase can find it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cheliped_admission::{Attempt, LedgerError};
use cheliped_sessions::{AgentId, SessionKey};
use cheliped_store::{StoreError, Table};
use cheliped_types::RunKey;
use cheliped_worker::{clear_guest_folder, remove_session_folder};
use serde::{Deserialize, Serialize};

use crate::sessions::Sessions;

/// The record of one session. A session that works for no other, and only in its agent's own
/// workspace, needs none, so that its turns write nothing more.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Trace {
    pub(crate) session: SessionKey,
    /// The sessions that this session has worked for.
    pub(crate) origins: BTreeSet<SessionKey>,
    /// The other workspaces that its turns have used. One inside the agent's own is relative to
    /// that, so that it is still found after both have moved.
    workspaces: BTreeSet<PathBuf>,
    /// The keys of the standing approvals that were given in it, or in a session that worked for
    /// it.
    pub(crate) grants: BTreeSet<String>,
    /// True while an erase has yet to remove the session's folders.
    are_folders_doomed: bool,
}

fn records(sessions: &Sessions) -> Table<Trace> {
    Table::new(sessions.store.clone(), "session-traces")
}

async fn update(
    sessions: &Sessions,
    session: &SessionKey,
    change: impl Fn(&mut Trace),
) -> Result<(), StoreError> {
    let empty = || Trace {
        session: session.clone(),
        origins: BTreeSet::new(),
        workspaces: BTreeSet::new(),
        grants: BTreeSet::new(),
        are_folders_doomed: false,
    };
    records(sessions)
        .update(session.as_str(), |stored| change(stored.get_or_insert_with(empty)))
        .await
}

pub(crate) fn agent_workspace(sessions: &Sessions, session: &SessionKey) -> Option<PathBuf> {
    match sessions.settings.roster.get(session.agent()) {
        Ok(agent) => agent.workspace.clone(),
        Err(_) => sessions.settings.config.agents.workspace(&AgentId::new(session.agent())),
    }
}

/// Notes whom the turn of `attempt` works for, and the `workspace` that it is about to use.
pub(crate) async fn note_turn(
    sessions: &Sessions,
    attempt: &Attempt,
    workspace: Option<&Path>,
) -> Result<(), LedgerError> {
    let run = attempt.run();
    let own = agent_workspace(sessions, &run.session);
    let other = workspace
        .map(|path| own.and_then(|own| path.strip_prefix(own).ok()).unwrap_or(path))
        .filter(|path| !path.as_os_str().is_empty());
    let is_plain = other.is_none() && run.request.origins().next().is_none();
    // Without an entry there is no session that anybody could erase.
    if is_plain || attempt.session().entry.is_none() {
        return Ok(());
    }
    let note = |trace: &mut Trace| {
        trace.origins.extend(run.request.origins().cloned());
        trace.workspaces.extend(other.map(Path::to_owned));
    };
    attempt.retrying(|| update(sessions, &run.session, note)).await
}

/// Notes that the standing approval `grant` is about to be given for a call of `run`.
pub(crate) async fn note_grant(
    sessions: &Sessions,
    run: &RunKey,
    grant: &str,
) -> Result<(), StoreError> {
    let Some(run) = sessions.store.run(run).await? else { return Ok(()) };
    // The approval outlives the session of a job, so those that it works for have it too.
    for session in Vec::from_iter(run.sessions()) {
        update(sessions, session, |trace| _ = trace.grants.insert(grant.into())).await?;
    }
    Ok(())
}

/// Notes that `session` is being erased with `origin`, so that it is found again without its entry.
pub(crate) async fn note_origin(
    sessions: &Sessions,
    session: &SessionKey,
    origin: &SessionKey,
) -> Result<(), StoreError> {
    let note = |trace: &mut Trace| {
        trace.origins.insert(origin.clone());
        trace.are_folders_doomed = true;
    };
    update(sessions, session, note).await
}

/// Has the next [`remove_folders`] for `session` take effect.
pub(crate) async fn mark_folders_for_removal(
    sessions: &Sessions,
    session: &SessionKey,
) -> Result<(), StoreError> {
    update(sessions, session, |trace| trace.are_folders_doomed = true).await
}

/// The records of the sessions that `is_erased` picks, and of those that have worked for them.
pub(crate) async fn under(
    sessions: &Sessions,
    is_erased: impl Fn(&SessionKey) -> bool,
) -> Result<Vec<Trace>, StoreError> {
    let is_under =
        |trace: &Trace| is_erased(&trace.session) || trace.origins.iter().any(&is_erased);
    Ok(records(sessions).find(is_under).await?.into_iter().map(|(_, trace)| trace).collect())
}

impl Sessions {
    /// The sessions of the sub-agents and jobs that have worked for a member of `group`, each after
    /// that member.
    pub async fn working_for(
        &self,
        group: &SessionKey,
    ) -> Result<Vec<(SessionKey, SessionKey)>, StoreError> {
        let traces = under(self, |session| group.includes(session)).await?.into_iter();
        let others = traces.filter(|trace| !group.includes(&trace.session));
        let pair = |trace: Trace| {
            Some((trace.origins.into_iter().find(|origin| group.includes(origin))?, trace.session))
        };
        Ok(others.filter_map(pair).collect())
    }
}

/// Removes the folders that `session` has in its agent's workspace, in those that its turns have
/// used, and in `workspaces`, unless that has been tried since they were marked. Returns why each
/// that is left could not be removed.
pub(crate) async fn remove_folders(
    sessions: &Sessions,
    session: &SessionKey,
    mut workspaces: BTreeSet<PathBuf>,
) -> Result<Vec<String>, StoreError> {
    let records = records(sessions);
    let trace = records.get(session.as_str()).await?.filter(|trace| trace.are_folders_doomed);
    let Some(trace) = trace else { return Ok(Vec::new()) };
    let own = agent_workspace(sessions, session);
    let base = own.clone().unwrap_or_default();
    workspaces.extend(trace.workspaces.iter().map(|workspace| base.join(workspace)).chain(own));

    let mut problems = Vec::new();
    for workspace in workspaces {
        let remove = async {
            remove_session_folder(&workspace, session).await?;
            // A guest's notes come from their chat, and not from one of its threads or tasks.
            match session.is_disposable() || session.is_thread() {
                true => Ok(()),
                false => clear_guest_folder(&workspace).await,
            }
        };
        if let Err(error) = remove.await {
            let workspace = workspace.display();
            tracing::warn!(%session, %workspace, %error, "cannot remove the session's folder");
            problems
                .push(format!("the folder of {session} in {workspace} cannot be removed: {error}"));
        }
    }
    if problems.is_empty() {
        records.remove(session.as_str()).await?;
    } else {
        update(sessions, session, |trace| trace.are_folders_doomed = false).await?;
    }
    Ok(problems)
}
