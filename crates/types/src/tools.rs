//! Which tools a turn may use, and what a person is asked before some calls.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{ToolCall, is_default};

record! {
    /// One layer of the tool policy. A tool is allowed if every layer allows it.
    ///
    /// Entries ignore case. Each is a tool's name, a pattern with `*`, a group such as `group:fs`,
    /// a plugin's name, or a rule for shell commands such as `Bash(git status:*)`.
    #[derive(Default)]
    pub struct ToolPolicy {} optional {
        /// A ready-made list of allowed tools. By default no profile restricts them.
        profile: Option<ToolProfile>,
        /// The only tools that are allowed. An empty list, the default, restricts nothing.
        #[serde(deserialize_with = "list")]
        allow: Vec<String>,
        /// Tools that are allowed besides those that `profile` and `allow` list.
        #[serde(deserialize_with = "list")]
        also_allow: Vec<String>,
        /// Tools that are never allowed, whatever else lists them.
        #[serde(deserialize_with = "list")]
        deny: Vec<String>,
        /// Like `allow`, but restricts tools only in `strict_mode`. Shell rules in this list always
        /// hold.
        #[serde(deserialize_with = "list")]
        allowed_tools: Vec<String>,
        /// More tools that are never allowed, as in `deny`.
        #[serde(alias = "disallowedTools", deserialize_with = "list")]
        denied_tools: Vec<String>,
        /// If true, `allowed_tools` restricts tools. Defaults to false.
        strict_mode: bool,
    }

    /// What a person is asked to allow.
    pub struct ApprovalRequest {
        /// Exactly what would be done, such as a command line. An approval holds for this text
        /// alone.
        subject: String,
        /// Why the action needs approval.
        reason: String,
    } optional {
        /// The folder in which the action would run.
        cwd: Option<String>,
        /// How long the request waits for a decision. The default is 30 minutes, and the most is a
        /// year.
        expires_in: Option<Duration>,
        /// The call, with the arguments that its tool would be given. The agent loop fills this in.
        call: Option<ToolCall>,
    }
}

/// Whether a model has to call a tool.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::exhaustive_enums, reason = "a provider has to translate every choice")]
pub enum ToolChoice {
    /// The model decides. This is the default.
    #[default]
    Auto,
    /// The model is offered no tools.
    None,
    /// The model has to call some tool.
    Required,
    /// The model has to call the tool with this name.
    Tool(String),
}

words! {
    /// A ready-made list of allowed tools.
    pub enum ToolProfile {
        /// Only the `session_status` tool.
        Minimal = "minimal",
        /// Files, the shell, the web, sessions, memory, cron, media and MCP.
        Coding = "coding",
        /// Messages, sessions and MCP.
        Messaging = "messaging",
        /// Every tool.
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
