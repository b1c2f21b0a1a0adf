//! Goes through OpenClaw's folder. Everything here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cheliped_config::openclaw::MigratedConfig;
use cheliped_store::BoxError;
use cheliped_types::Timestamp;

use crate::conversations::{self, Agent};
use crate::database::Database;
use crate::disk::names_in;
use crate::found::{Found, Sink, unread_tables};
use crate::{ImportError, Kind, jobs, pairings};

/// The schema version of the shared database in OpenClaw 2026.9.6.
const SHARED_SCHEMA: u32 = 18;

/// What is read at the top of the folder, or holds nothing of lasting worth.
const READ_OR_PASSING: [&str; 10] = [
    "agents",
    "cache",
    "credentials",
    "cron",
    "logs",
    "media",
    "openclaw.json",
    "skills",
    "state",
    "tmp",
];

pub(crate) struct Source {
    pub(crate) folder: PathBuf,
    copied: Vec<PathBuf>,
    agent_dirs: BTreeMap<String, PathBuf>,
    session_store: Option<PathBuf>,
    now: Timestamp,
}

impl Source {
    pub(crate) fn new(folder: PathBuf, config: &MigratedConfig, now: Timestamp) -> Self {
        Self {
            folder,
            copied: config.copies.iter().map(|(from, _)| from.clone()).collect(),
            agent_dirs: config.agent_dirs.clone(),
            session_store: config.session_store.clone(),
            now,
        }
    }

    pub(crate) fn read(&self, sink: Sink<'_>) -> Result<(), ImportError> {
        let mut ids = BTreeSet::from_iter(names_in(&self.folder.join("agents"))?);
        ids.extend(self.agent_dirs.keys().cloned());
        for id in ids {
            conversations::read(&self.agent(&id), sink)?;
        }

        let path = self.folder.join("state/openclaw.sqlite");
        let failed = |error: BoxError| ImportError::file(&path, error);
        let database = Database::open(&path, SHARED_SCHEMA).map_err(failed)?;
        let mut found = Vec::new();
        if let Some(database) = &database {
            found.extend(jobs::in_database(database, self.now).map_err(failed)?);
            found.extend(pairings::in_database(database).map_err(failed)?);
            found.extend(unread_tables(database).map_err(failed)?);
        }
        let lacks = |table| database.as_ref().is_none_or(|it| !it.has(table).unwrap_or(true));
        if lacks("cron_jobs") {
            found.extend(jobs::in_file(&self.folder.join("cron/jobs.json"), self.now)?);
        }
        let credentials = self.folder.join("credentials");
        found.extend(pairings::in_files(&credentials, lacks("channel_pairing_allow_entries"))?);
        found.extend(self.unread_files()?);
        found.into_iter().all(sink);
        Ok(())
    }

    fn agent(&self, id: &str) -> Agent {
        let home = self.folder.join("agents").join(id);
        let index = (self.session_store.as_ref())
            .map(|path| PathBuf::from(path.to_string_lossy().replace("{agentId}", id)));
        Agent {
            id: id.into(),
            folder: self.agent_dirs.get(id).cloned().unwrap_or_else(|| home.join("agent")),
            index: index.unwrap_or_else(|| home.join("sessions/sessions.json")),
            media: self.folder.join("media/inbound"),
        }
    }

    fn unread_files(&self) -> Result<Vec<Found>, ImportError> {
        let mut names = names_in(&self.folder)?;
        names.retain(|name| {
            !READ_OR_PASSING.contains(&name.as_str())
                && !self.copied.iter().any(|copied| copied == Path::new(name))
        });
        let left_out = |name: String| {
            let why = match name.as_str() {
                "exec-approvals.json" => "its rules do not apply here; restate them in tools.exec",
                "devices" => "devices that are only listed here must pair again",
                _ => "it is not read, apart from what the config names in it",
            };
            Found::left_out(Kind::Other, name, why)
        };
        Ok(names.into_iter().map(left_out).collect())
    }
}
