//! Which tools a turn may use, and what a person is asked before some calls.

use serde::{Deserialize, Deserializer};

use crate::is_default;

record! {
    /// One layer of the tool policy. A tool is allowed if every layer allows it.
    ///
    /// Entries ignore case. Each is a tool's name, a pattern with `*`, a group such as `group:fs`,
    /// a plugin's name, or a rule for shell commands such as `Bash(git status:*)`.
    #[derive(Default)]
    pub struct ToolPolicy {} optional {
        /// A ready-made list of allowed tools.
        profile: Option<ToolProfile>,
        /// If it has entries, only they are allowed.
        #[serde(deserialize_with = "list")]
        allow: Vec<String>,
        /// Allowed besides what `profile` and `allow` list.
        #[serde(deserialize_with = "list")]
        also_allow: Vec<String>,
        /// Never allowed, whatever else lists them.
        #[serde(deserialize_with = "list")]
        deny: Vec<String>,
        /// As `allow`, but it restricts tools only in `strict_mode`. Its shell rules always hold.
        #[serde(deserialize_with = "list")]
        allowed_tools: Vec<String>,
        /// As `deny`.
        #[serde(alias = "disallowedTools", deserialize_with = "list")]
        denied_tools: Vec<String>,
        /// Whether `allowed_tools` restricts tools.
        strict_mode: bool,
    }

    /// What a person is asked to allow.
    pub struct ApprovalRequest {
        /// Exactly what would be done, such as a command line. An approval holds for this text alone.
        subject: String,
        /// Why it needs one.
        reason: String,
    } optional {
        /// The folder in which it would be done.
        cwd: Option<String>,
    }
}

words! {
    /// A ready-made list of allowed tools.
    pub enum ToolProfile {
        /// `session_status` alone.
        Minimal = "minimal",
        /// Files, the shell, the web, sessions, memory, cron, media and MCP.
        Coding = "coding",
        /// Messages, sessions and MCP.
        Messaging = "messaging",
        /// Everything.
        Full = "full",
    }
}

fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of tools, or their names between commas")]
    enum Either {
        List(Vec<String>),
        Text(String),
    }
    let mut entries = match Either::deserialize(input)? {
        Either::List(entries) => entries,
        Either::Text(text) => text.split([',', '\n']).map(str::to_owned).collect(),
    };
    entries.retain(|entry| !entry.trim().is_empty());
    Ok(entries)
}
