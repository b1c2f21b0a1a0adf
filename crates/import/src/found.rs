//! The items that are found in OpenClaw's folder.

use cheliped_cron::AdoptedJob;
use cheliped_protocol::wire::PairedDevice;
use cheliped_store::BoxError;
use cheliped_types::Token;

use crate::conversations::Conversation;
use crate::database::Database;
use crate::{Kind, Line, Outcome};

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

pub(crate) enum Found {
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
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Found) -> bool;

impl Found {
    pub(crate) fn left_out(kind: Kind, name: impl ToString, why: impl ToString) -> Self {
        Self::Line(Line::new(kind, Outcome::LeftOut, name, why))
    }
}

/// Returns a line of the report for each table that has rows and is not imported.
pub(crate) fn unread_tables(database: &Database) -> Result<Vec<Found>, BoxError> {
    let mut found = Vec::new();
    for (table, what, advice) in UNREAD_TABLES {
        let count = database.count(table)?;
        found.extend(
            (count > 0).then(|| Found::left_out(Kind::Other, format!("{what} ({count})"), advice)),
        );
    }
    Ok(found)
}
