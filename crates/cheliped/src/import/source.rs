//! Goes through OpenClaw's folder. Everything here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use cheliped_cron::AdoptedJob;
use cheliped_protocol::Timestamp;
use cheliped_protocol::wire::{PairedDevice, Token};
use cheliped_store::BoxError;
use serde::de::DeserializeOwned;

use super::conversations::{self, Agent, Conversation};
use super::database::Database;
use super::{ImportError, Kind, Line, Outcome, jobs, pairings};
use crate::config::moving::MovedConfig;

/// That of OpenClaw 2026.9.6.
const SHARED_SCHEMA: u32 = 18;

/// The tables whose rows people may miss, with what they hold and what to do about it.
const UNREAD_TABLES: [(&str, &str, &str); 11] = [
    ("audit_events", "audit events", "they stay in OpenClaw"),
    ("auth_profile_store", "stored model logins", "put API keys in the config or the environment"),
    (
        "channel_pairing_requests",
        "senders' pairing requests",
        "they get a new code when they write",
    ),
    ("cron_run_receipts", "records of job runs", "each job starts a new history"),
    ("delivery_queue_entries", "delivery records", "nothing that OpenClaw has queued is sent"),
    ("device_pairing_pending", "devices' pairing requests", "they ask again when they connect"),
    (
        "exec_approvals_config",
        "command approval rules",
        "they do not apply here; restate them in tools.exec",
    ),
    ("mcp_oauth_stores", "MCP logins", "log in again"),
    ("plugin_state_entries", "plugins' records", "OpenClaw's plugins do not run here"),
    ("secret_store_entries", "stored secrets", "refer to them in the environment or in a file"),
    (
        "session_transcript_archives",
        "archives of deleted or replaced transcripts",
        "they stay in OpenClaw",
    ),
];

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

pub(super) enum Found {
    Conversation(Box<Conversation>),
    Job {
        id: String,
        name: String,
        stamp: String,
        job: Box<AdoptedJob>,
    },
    /// What an agent's heartbeat goes through.
    Checklist {
        agent: String,
        text: String,
    },
    Sender {
        account: String,
        sender: String,
    },
    Device {
        approval: Box<PairedDevice>,
        token: Token,
    },
    Line(Line),
}

/// Takes what is found, and says whether it wants more.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Found) -> bool;

impl Found {
    pub(super) fn left_out(kind: Kind, name: impl ToString, why: impl ToString) -> Self {
        Self::Line(Line::new(kind, Outcome::LeftOut, name, why))
    }
}

pub(super) struct Source {
    pub(super) folder: PathBuf,
    copied: Vec<PathBuf>,
    agent_dirs: BTreeMap<String, PathBuf>,
    session_store: Option<PathBuf>,
    now: Timestamp,
}

impl Source {
    pub(super) fn new(folder: PathBuf, config: &MovedConfig, now: Timestamp) -> Self {
        Self {
            folder,
            copied: config.copies.iter().map(|(from, _)| from.clone()).collect(),
            agent_dirs: config.agent_dirs.clone(),
            session_store: config.session_store.clone(),
            now,
        }
    }

    pub(super) fn read(&self, sink: Sink<'_>) -> Result<(), ImportError> {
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
                ".env" => {
                    "set its variables in the gateway's environment, or in the config's env.vars"
                }
                "exec-approvals.json" => "its rules do not apply here; restate them in tools.exec",
                "devices" => "devices that are only listed here must pair again",
                _ => "it is not read, apart from what the config names in it",
            };
            Found::left_out(Kind::Other, name, why)
        };
        Ok(names.into_iter().map(left_out).collect())
    }
}

pub(super) fn unread_tables(database: &Database) -> Result<Vec<Found>, BoxError> {
    let mut found = Vec::new();
    for (table, what, advice) in UNREAD_TABLES {
        let count = database.count(table)?;
        found.extend(
            (count > 0).then(|| Found::left_out(Kind::Other, format!("{what} ({count})"), advice)),
        );
    }
    Ok(found)
}

/// In order. A missing folder has none.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>, ImportError> {
    let list = || -> io::Result<BTreeSet<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    };
    match list() {
        Ok(names) => Ok(names.into_iter().collect()),
        Err(_) if !folder.is_dir() => Ok(Vec::new()),
        Err(error) => Err(ImportError::file(folder, error)),
    }
}

/// A missing file is `None`.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, ImportError> {
    if !path.exists() {
        return Ok(None);
    }
    let text = fs::read_to_string(path).map_err(|error| ImportError::file(path, error))?;
    let value = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    value.map(Some).map_err(|error| ImportError::file(path, error))
}
