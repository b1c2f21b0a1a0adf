//! What one erase covers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cheliped_admission::{Run, RunQuery, Visibility};
use cheliped_sessions::{SessionKey, SessionQuery};
use cheliped_store::{Clock, StoreError};
use cheliped_types::{RunKey, RunSource, Timestamp};

use crate::sessions::Sessions;
use crate::traces;

const PAGE: usize = 200;
/// How far the clocks of nodes may differ.
const SKEW: Duration = Duration::from_mins(1);

/// An erased session, the sessions of the sub-agents and jobs that worked for it, and their runs.
pub(super) struct Scope {
    root: SessionKey,
    erased_at: Timestamp,
    clock: Arc<dyn Clock>,
    descendants: BTreeSet<SessionKey>,
    runs: BTreeMap<RunKey, Run>,
    grants: BTreeSet<String>,
}

impl Scope {
    /// The scope of the erase that `mark` stands for, before anything has been looked for.
    pub(super) fn new(sessions: &Sessions, mark: &Run) -> Self {
        Self {
            root: mark.session.clone(),
            erased_at: mark.accepted_at,
            clock: sessions.clock.clone(),
            descendants: BTreeSet::new(),
            runs: BTreeMap::new(),
            grants: BTreeSet::new(),
        }
    }

    /// Reads the runs afresh, and adds and returns further sessions that have worked for those
    /// here.
    pub(super) async fn extend(
        &mut self,
        sessions: &Sessions,
    ) -> Result<Vec<SessionKey>, StoreError> {
        self.read_runs(sessions).await?;
        // The one session of an agent's beats serves all of its conversations.
        let visible = self.runs().filter(|run| run.request.visibility != Visibility::Internal);
        let mut found: BTreeSet<_> = visible.map(|run| run.session.clone()).collect();

        for trace in traces::under(sessions, |session| self.has(session)).await? {
            let state = sessions.store.session(&trace.session).await?;
            let entry = state.and_then(|state| state.value.entry);
            let created_at = entry.map(|entry| entry.created_at).unwrap_or_default();
            if trace.origins.iter().any(|origin| self.covers(origin, created_at)) {
                found.insert(trace.session);
            }
            self.grants.extend(trace.grants);
        }
        for parent in Vec::from_iter(self.sessions()) {
            let mut query = SessionQuery::first(usize::MAX);
            query.spawned_by = Some(parent.clone());
            let children = sessions.store.list_sessions(query).await?.sessions.into_iter();
            let covered = children.filter(|(_, entry)| self.covers(parent, entry.created_at));
            found.extend(covered.map(|(child, _)| child));
        }
        found.retain(|session| !self.has(session));
        self.descendants.extend(found.iter().cloned());
        Ok(found.into_iter().collect())
    }

    async fn read_runs(&mut self, sessions: &Sessions) -> Result<(), StoreError> {
        // Open runs come first, so that one that ends meanwhile is not missed.
        self.add_runs(sessions.store.list_runs(RunQuery::open(usize::MAX)).await?);
        let mut query = RunQuery::ended(PAGE);
        loop {
            let page = sessions.store.list_runs(query.clone()).await?;
            let is_last = page.len() < PAGE;
            query.after = page.last().and_then(|run| Some((run.ending()?.at, run.key().clone())));
            self.add_runs(page);
            if is_last {
                return Ok(());
            }
        }
    }

    fn add_runs(&mut self, runs: Vec<Run>) {
        for run in runs {
            if run.is_erased {
                // Another node may be at the same work.
                self.runs.remove(run.key());
            } else if run.key().kind() != Some(RunSource::Erase)
                && run.sessions().any(|session| self.covers(session, run.accepted_at))
            {
                self.runs.insert(run.key().clone(), run);
            }
        }
    }

    /// The session that was asked to be erased.
    pub(super) fn root(&self) -> &SessionKey {
        &self.root
    }

    /// Whether what came to be in `session` at `time` is erased. The root may be in use again, so
    /// there it must be older than the erase.
    pub(super) fn covers(&self, session: &SessionKey, time: Timestamp) -> bool {
        // A time that has yet to come is from before the clock was set back.
        let is_older = time <= self.erased_at || time > self.clock.now() + SKEW;
        self.descendants.contains(session) || (*session == self.root && is_older)
    }

    fn has(&self, session: &SessionKey) -> bool {
        *session == self.root || self.descendants.contains(session)
    }

    pub(super) fn has_run(&self, run: &RunKey) -> bool {
        self.runs.contains_key(run)
    }

    pub(super) fn sessions(&self) -> impl Iterator<Item = &SessionKey> {
        [&self.root].into_iter().chain(&self.descendants)
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values()
    }

    /// The keys of the standing approvals that were given in these sessions.
    pub(super) fn grants(&self) -> &BTreeSet<String> {
        &self.grants
    }

    /// The workspaces that the requests of `session` have asked for.
    pub(super) fn workspaces(&self, session: &SessionKey) -> BTreeSet<PathBuf> {
        let own = self.runs().filter(|run| run.session == *session);
        own.filter_map(|run| run.request.spec.workspace.clone()).collect()
    }
}
