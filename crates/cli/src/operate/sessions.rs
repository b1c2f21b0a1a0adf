//! `cheliped sessions`.

use anyhow::ensure;
use cheliped::protocol::Timestamp;
use cheliped::wire::{
    Archived, ChatHistory, ChatHistoryParams, ChatMessage, Content, Part, SessionRow,
    SessionsDeleteParams, SessionsListParams, SessionsResetParams,
};
use clap::Subcommand;

use crate::client::Client;
use crate::output::{Output, Table, ago, dollars, excerpt, time};

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Show the sessions, the latest to change first
    List {
        /// Only this agent's
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// Only those whose key or label holds this
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        /// Archived ones too
        #[arg(long)]
        all: bool,
        /// List the sessions that are deleted and not erased, instead of the others
        #[arg(long)]
        deleted: bool,
        /// The most to show
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
        /// How many to skip
        #[arg(long, value_name = "N", default_value_t = 0)]
        offset: usize,
    },
    /// Show the end of a session's conversation
    Show {
        key: String,
        /// The most messages to show, up to 1000
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
        /// How far from the end to stop
        #[arg(long, value_name = "N", default_value_t = 0)]
        offset: u64,
    },
    /// Abort a session's runs, and start its conversation anew
    Reset { key: String },
    /// Abort a session's runs, and take it off the list. Its transcript and files are kept
    Delete {
        key: String,
        /// Erase all that holds its words, for good. This works for main and for a deleted session too
        #[arg(long)]
        erase: bool,
    },
}

impl Action {
    pub(super) async fn run(self, mut client: Client, output: Output) -> anyhow::Result<()> {
        match self {
            Self::List { agent, search, all, deleted, limit, offset } => {
                let params = (SessionsListParams::new().agent_id(agent).search(search))
                    .archived(all.then_some(Archived::All))
                    .deleted(deleted)
                    .include_global(true)
                    .include_unknown(true);
                let list = client.call(params.limit(limit).offset(offset)).await?;
                let heading = ["SESSION", "UPDATED", "STATUS", "MODEL", "TOKENS", "COST", "LABEL"];
                let table = Table::new(heading, list.sessions.iter().map(|it| row(it, list.ts)));
                output.print(&list, table.or("There are no such sessions."))?;
                if let Some(next) = list.next_offset {
                    output.remark(&format!("There are more: give --offset {next}."));
                }
                Ok(())
            }
            Self::Show { key, limit, offset } => {
                let params = ChatHistoryParams::new(key).limit(limit).offset(offset);
                let history = existing(&mut client, params).await?;
                output.print(&history, conversation(&history))?;
                if let Some(next) = history.next_offset {
                    output.remark(&format!("There are earlier messages: give --offset {next}."));
                }
                Ok(())
            }
            Self::Reset { key } => {
                // The method would make a session out of a mistyped key.
                existing(&mut client, ChatHistoryParams::new(&key).limit(1)).await?;
                let reset = client.call(SessionsResetParams::new(key)).await?;
                output.print(&reset, format!("Reset {}.", reset.key))
            }
            Self::Delete { key, erase } => {
                let result =
                    client.call(SessionsDeleteParams::new(key).delete_transcript(erase)).await?;
                let key = &result.key;
                let remains = if erase { "; whatever was left of one is erased" } else { "" };
                ensure!(result.deleted, "there is no session {key}{remains}");
                let done = if erase {
                    format!("Erased {key}.")
                } else {
                    format!(
                        "Took {key} off the list. Its transcript and files are kept: `cheliped sessions list --deleted` lists it, and --erase erases it."
                    )
                };
                output.print(&result, done)
            }
        }
    }
}

async fn existing(client: &mut Client, params: ChatHistoryParams) -> anyhow::Result<ChatHistory> {
    let history = client.call(params).await?;
    ensure!(history.session_info.is_some(), "there is no session {}", history.session_key);
    Ok(history)
}

fn row(session: &SessionRow, now: Timestamp) -> [String; 7] {
    let entry = &session.entry;
    let status = entry.archived_at.map(|_| "archived").or(entry.status.as_deref());
    let model = entry.model_provider.as_ref().zip(entry.model.as_ref());
    [
        session.key.clone(),
        ago(entry.updated_at, now),
        status.unwrap_or("-").into(),
        model.map_or_else(|| "-".into(), |(provider, model)| format!("{provider}/{model}")),
        entry.conversation_tokens.to_string(),
        dollars(entry.estimated_cost_usd),
        excerpt(entry.label.as_deref().unwrap_or_default()),
    ]
}

fn conversation(history: &ChatHistory) -> String {
    let said = history.messages.iter().map(|it| message(it, ""));
    let queued = history.pending_inputs.items.iter().map(|it| message(&it.message, " (queued)"));
    let all = said.chain(queued).reduce(|all, next| all + "\n" + &next);
    all.unwrap_or_else(|| "There are no messages.".into())
}

/// Formats `message`. The text is indented, so that none of it can pass for the heading of another message.
fn message(message: &ChatMessage, note: &str) -> String {
    let mut body = message.content.text();
    if let Content::Parts(parts) = &message.content {
        for part in parts {
            if let Part::ToolCall { name, arguments, .. } = part {
                body += &format!("\ncalls {name}({arguments})");
            }
        }
    }
    for file in message.meta.iter().flat_map(|meta| &meta.media) {
        body += &format!("\n{} ({})", file.url, file.content_type);
    }
    let tool = message.tool_name.as_deref().map(|name| format!(" of {}", excerpt(name)));
    let heading = format!(
        "{}{}{note}, {}\n",
        message.role,
        tool.unwrap_or_default(),
        time(message.timestamp)
    );
    body.trim().lines().fold(heading, |text, line| text + "    " + line + "\n")
}
