//! One agent's sessions, from its database or else from the files of earlier releases.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use cheliped_sessions::{AgentId, SessionKey};
use cheliped_store::BoxError;
use serde_json::Value;

use crate::database::Database;
use crate::disk::{names_in, read_json};
use crate::entry::Entry;
use crate::events::{self, Events};
use crate::found::{Found, Sink, unread_tables};
use crate::transcript::Transcript;
use crate::{ImportError, Kind};

/// The schema version of an agent's database in OpenClaw 2026.9.6.
const AGENT_SCHEMA: u32 = 23;

pub(crate) struct Agent {
    pub(crate) id: String,
    /// Holds its database.
    pub(crate) folder: PathBuf,
    /// The agent's `sessions.json`, beside which its transcript files are, or would be.
    pub(crate) index: PathBuf,
    /// Holds the files that people sent.
    pub(crate) media: PathBuf,
}

pub(crate) struct Conversation {
    pub(crate) key: SessionKey,
    pub(crate) entry: Entry,
    pub(crate) transcript: Transcript,
}

pub(crate) fn read(agent: &Agent, sink: Sink<'_>) -> Result<(), ImportError> {
    let path = agent.folder.join("openclaw-agent.sqlite");
    let failed = |error: BoxError| ImportError::file(&path, error);
    let database = Database::open(&path, AGENT_SCHEMA).map_err(failed)?;
    let mut rest =
        database.as_ref().map(unread_tables).transpose().map_err(failed)?.unwrap_or_default();

    match database.filter(|database| database.has("session_nodes").unwrap_or(true)) {
        Some(database) => {
            let query = ["session_key, entry_json", "session_nodes", "ORDER BY session_key"];
            let rows =
                database.select(query, [], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)));
            let entries = (rows.map_err(|error| failed(error.into()))?.into_iter())
                .map(|(key, entry)| (key, serde_json::from_str(&entry)));
            agent.each(entries, sink, |key, entry| agent.in_database(&database, key, entry));
            let why = "the agent's database has taken its place";
            let stale = || Found::left_out(Kind::Other, agent.index.display(), why);
            rest.extend(agent.index.exists().then(stale));
        }
        None => {
            let index: BTreeMap<String, Value> = read_json(&agent.index)?.unwrap_or_default();
            let entries =
                index.into_iter().map(|(key, entry)| (key, serde_json::from_value(entry)));
            agent.each(entries, sink, |_, entry| agent.in_file(entry));
            let names = names_in(agent.transcripts())?.into_iter();
            let count =
                names.filter(|it| it.contains(".reset.") || it.contains(".deleted.")).count();
            let name =
                format!("archives of {}'s deleted or replaced transcripts ({count})", agent.id);
            rest.extend(
                (count > 0).then(|| Found::left_out(Kind::Other, name, "they stay in OpenClaw")),
            );
        }
    }
    let logins = agent.folder.join("auth-profiles.json");
    let why = "put API keys in the config or the environment";
    rest.extend(logins.exists().then(|| Found::left_out(Kind::Other, logins.display(), why)));
    rest.into_iter().all(sink);
    Ok(())
}

impl Agent {
    /// A session that cannot be read is reported, and holds up no other.
    fn each(
        &self,
        entries: impl Iterator<Item = (String, serde_json::Result<Entry>)>,
        sink: Sink<'_>,
        transcript: impl Fn(&str, &Entry) -> Result<Transcript, BoxError>,
    ) {
        let mut automatic = 0;
        for (name, entry) in entries {
            let read = || -> Result<_, BoxError> {
                let key = match SessionKey::is_qualified(&name) {
                    true => name.parse()?,
                    false => SessionKey::new(&AgentId::new(&self.id), &name)?,
                };
                if key.is_disposable() {
                    return Ok(None);
                }
                let entry = entry.map_err(|error| format!("its entry cannot be read: {error}"))?;
                Ok(Some(Conversation { key, transcript: transcript(&name, &entry)?, entry }))
            };
            let found = match read() {
                Ok(Some(conversation)) => Found::Conversation(Box::new(conversation)),
                Ok(None) => {
                    automatic += 1;
                    continue;
                }
                Err(error) => Found::left_out(Kind::Conversation, &name, error),
            };
            if !sink(found) {
                return;
            }
        }
        if automatic > 0 {
            let name =
                format!("{}'s sessions of jobs, heartbeats and sub-agents ({automatic})", self.id);
            sink(Found::left_out(Kind::Conversation, name, "each run starts its own"));
        }
    }

    fn transcripts(&self) -> &Path {
        self.index.parent().unwrap_or(Path::new(""))
    }

    /// Reads a session from the database. Earlier conversations come first, as they do in our own transcripts.
    fn in_database(
        &self,
        database: &Database,
        key: &str,
        entry: &Entry,
    ) -> Result<Transcript, BoxError> {
        let clauses = "WHERE session_key = ?1 AND session_id != ?2 ORDER BY created_at";
        let query = ["session_id", "session_windows", clauses];
        let mut ids: Vec<String> =
            database.select(query, [key, &entry.session_id], |row| row.get(0))?;
        ids.push(entry.session_id.clone());

        let mut transcript = Transcript::default();
        for id in ids {
            transcript.add(self.events(database, &id)?, &self.media);
        }
        Ok(transcript)
    }

    fn events(&self, database: &Database, id: &str) -> Result<Events, BoxError> {
        let query = [
            "archive_name, archive_blob",
            "session_transcript_cold_archives",
            "WHERE session_id = ?1",
        ];
        let mut archives = database.select(query, [id], |row| {
            Ok((row.get::<_, String>(0)?, row.get::<_, Option<Vec<u8>>>(1)?))
        })?;
        if let Some((name, blob)) = archives.pop() {
            let file = self
                .transcripts()
                .join("cold")
                .join(Path::new(&name).file_name().unwrap_or_default());
            let read =
                || std::fs::read(&file).map_err(|error| format!("{}: {error}", file.display()));
            return Events::from_archive(&blob.map_or_else(read, Ok)?);
        }

        let is_compressed = database.has_column("transcript_events", "event_zstd")?;
        let columns =
            if is_compressed { "seq, event_json, event_zstd" } else { "seq, event_json, NULL" };
        let query = [columns, "transcript_events", "WHERE session_id = ?1 ORDER BY seq"];
        let rows = database.select(query, [id], |row| {
            let json: Option<String> = row.get(1)?;
            let zstd: Option<Vec<u8>> = row.get(2)?;
            let json = json.map(String::into_bytes).or_else(|| events::decompress(&zstd?).ok());
            Ok((row.get(0)?, json.and_then(|json| serde_json::from_slice(&json).ok())))
        })?;
        let clauses = "WHERE session_id = ?1 ORDER BY active_position";
        let active = database.select(
            ["event_seq", "session_transcript_active_events", clauses],
            [id],
            |row| row.get(0),
        )?;
        Ok(Events::from_rows(rows, &active))
    }

    fn in_file(&self, entry: &Entry) -> Result<Transcript, BoxError> {
        let usual = PathBuf::from(format!("{}.jsonl", entry.session_id));
        let named = entry.session_file.as_ref().unwrap_or(&usual);
        // By its name first, since the folder may have moved.
        let places = [Path::new(named.file_name().unwrap_or_default()), named, &usual];
        let mut transcript = Transcript::default();
        match places.into_iter().map(|it| self.transcripts().join(it)).find(|it| it.is_file()) {
            Some(file) => {
                transcript.add(Events::from_lines(BufReader::new(File::open(file)?))?, &self.media)
            }
            None => transcript.lose("transcript files that are missing", 1),
        }
        Ok(transcript)
    }
}
