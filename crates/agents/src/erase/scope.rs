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

/// Erased sessions, the sessions of the sub-agents and jobs that worked for them, and their runs.
pub(super) struct Scope {
    /// The sessions that were asked to be erased, each with the time of that.
    roots: BTreeMap<SessionKey, Timestamp>,
    /// Those of the roots that are group keys.
    groups: Vec<SessionKey>,
    clock: Arc<dyn Clock>,
    descendants: BTreeSet<SessionKey>,
    runs: BTreeMap<RunKey, Run>,
    grants: BTreeSet<String>,
}

impl Scope {
    /// The scope of the erases that `marks` stand for, before anything has been looked for.
    pub(super) fn new(sessions: &Sessions, marks: &[Run]) -> Self {
        let keys = marks.iter().map(|mark| mark.session.clone());
        Self {
            roots: keys.clone().zip(marks.iter().map(|mark| mark.accepted_at)).collect(),
            groups: keys.filter(|key| key.members().is_some()).collect(),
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
            let entry = sessions.entry(&trace.session).await?;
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

    pub(super) fn roots(&self) -> impl Iterator<Item = &SessionKey> {
        self.roots.keys()
    }

    pub(super) fn groups(&self) -> &[SessionKey] {
        &self.groups
    }

    /// Makes `member` of one of the groups a root.
    pub(super) fn add_member(&mut self, member: SessionKey) {
        if let Some(erased_at) = self.erased_at(&member) {
            self.roots.insert(member, erased_at);
        }
    }

    fn erased_at(&self, session: &SessionKey) -> Option<Timestamp> {
        let group = self.groups.iter().find(|group| group.includes(session));
        self.roots.get(group.unwrap_or(session)).copied()
    }

    /// Whether what came to be in `session` at `time` is erased. A root may be in use again, so
    /// there it must be older than the erase.
    pub(super) fn covers(&self, session: &SessionKey, time: Timestamp) -> bool {
        // A time that has yet to come is from before the clock was set back.
        let is_older = |erased_at| time <= erased_at || time > self.clock.now() + SKEW;
        self.descendants.contains(session) || self.erased_at(session).is_some_and(is_older)
    }

    fn has(&self, session: &SessionKey) -> bool {
        self.erased_at(session).is_some() || self.descendants.contains(session)
    }

    pub(super) fn has_run(&self, run: &RunKey) -> bool {
        self.runs.contains_key(run)
    }

    pub(super) fn sessions(&self) -> impl Iterator<Item = &SessionKey> {
        self.roots().chain(&self.descendants)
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
