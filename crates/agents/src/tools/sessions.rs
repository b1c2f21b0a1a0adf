//! Tools that read sessions and write to them, as far as `tools.sessions.visibility` reaches.

use std::time::Duration;

use cheliped_admission::Draft;
use cheliped_sessions::{SessionEntry, SessionKey, SessionQuery};
use cheliped_types::{Message, ToolEffect, text};
use cheliped_worker::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{GatewayTool, Tools};
use crate::config::SessionVisibility;
use crate::error::Error;
use crate::input;
use crate::sessions::check_open;
use crate::tasks::{CallingRun, child_request, inter_session};

const MAX_ROWS: usize = 100;
const MAX_TEXT_CHARS: usize = 2000;
/// How many entries a page of history looks through.
const MAX_ENTRIES: u64 = 500;
const MAX_ANCESTORS: usize = 6;

async fn is_visible(
    tools: &Tools,
    calling: &CallingRun<'_>,
    key: &SessionKey,
    found: &SessionEntry,
) -> Result<bool, Error> {
    let own = &calling.attempt.run().session;
    let config = &tools.settings.config.tools;
    let is_same_agent = key.agent() == own.agent();
    match config.sessions.visibility {
        _ if key == own => return Ok(true),
        SessionVisibility::Own => return Ok(false),
        // Whatever the setting, a guest sees only the sub-agents that they have started.
        _ if !calling.principal.controls(&found.principal.clone().unwrap_or_default()) => {
            return Ok(false);
        }
        _ if !calling.principal.is_owner() => {}
        SessionVisibility::Agent | SessionVisibility::All if is_same_agent => return Ok(true),
        SessionVisibility::All if config.agent_to_agent.connects(own.agent(), key.agent()) => {
            return Ok(true);
        }
        _ => {}
    }
    let mut ancestor = found.spawned_by.clone();
    for _ in 0..MAX_ANCESTORS {
        let Some(parent) = ancestor else { break };
        if parent == *own {
            return Ok(true);
        }
        ancestor = tools.sessions.entry(&parent).await?.and_then(|entry| entry.spawned_by);
    }
    Ok(false)
}

/// The session that the caller means by `name`. One that it may not see is as good as absent.
pub(super) async fn find(
    tools: &Tools,
    calling: &CallingRun<'_>,
    name: &str,
) -> Result<(SessionKey, SessionEntry), Error> {
    let own = &calling.attempt.run().session;
    let key = match name.trim() {
        "current" => own.clone(),
        name => {
            let agent = (!SessionKey::is_qualified(name)).then(|| own.agent());
            tools.sessions.find(name, agent).await?.1
        }
    };
    match tools.sessions.entry(&key).await? {
        Some(found) if is_visible(tools, calling, &key, &found).await? => Ok((key, found)),
        _ => Err(Error::invalid(format!(
            "there is no session {key}, or tools.sessions.visibility hides it"
        ))),
    }
}

pub(super) fn row(tools: &Tools, key: &SessionKey, entry: &SessionEntry) -> Value {
    let status = entry.last_run.as_ref().map_or("new", |last| last.status.as_str());
    json!({
        "sessionKey": key,
        "status": if entry.task.is_some() { "working" } else { status },
        "model": tools.settings.next_model(key, entry).map(|model| model.model),
        "tokens": entry.usage.total(),
        "updated": cheliped_sessions::utc_time(entry.updated_at),
    })
}

/// Which messages a [`page`] of history holds.
pub(super) struct HistoryQuery {
    pub(super) limit: Option<usize>,
    pub(super) before: Option<u64>,
    pub(super) include_tools: bool,
}

/// The newest messages of `session` that come before the position `before`, oldest first.
pub(super) async fn page(
    tools: &Tools,
    calling: &CallingRun<'_>,
    session: &SessionKey,
    HistoryQuery { limit, before, include_tools }: HistoryQuery,
) -> Result<ToolOutput, ToolError> {
    let state = tools.sessions.store.session(session).await?;
    let log = state.map(|state| state.value.log).unwrap_or_default();
    let end = before.unwrap_or(log.end).clamp(log.start, log.end);
    let mut start = end.saturating_sub(MAX_ENTRIES).max(log.start);
    let limit = limit.unwrap_or(50).clamp(1, MAX_ROWS);
    let mut messages = Vec::new();
    let entries = tools.sessions.store.transcript(session, start..end).await?;
    let reader = calling.attempt.run().key();
    let seen = entries.into_iter().filter_map(|entry| entry.as_seen_by(calling.principal, reader));
    for entry in seen.rev() {
        let (role, said) = match entry.message {
            _ if !entry.audience.includes_people() => continue,
            Message::User(input) => ("user", input.text),
            Message::Assistant(response) if !response.text().is_empty() => {
                ("assistant", response.text())
            }
            Message::ToolResult(result) if include_tools => ("tool", result.text),
            _ => continue,
        };
        messages.push(
            json!({ "role": role, "at": cheliped_sessions::utc_time(entry.at), "text": text::cut(&said, MAX_TEXT_CHARS) }),
        );
        if messages.len() == limit {
            start = entry.seq;
            break;
        }
    }
    messages.reverse();
    Ok(json!({ "before": (start > log.start).then_some(start), "messages": messages })
        .to_string()
        .into())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct List {
    limit: Option<usize>,
    active_minutes: Option<u32>,
}

impl GatewayTool for List {
    const NAME: &str = "sessions_list";
    const DESCRIPTION: &str = "Lists the sessions that you may see, newest first.";

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let own = &calling.attempt.run().session;
        let limit = self.limit.unwrap_or(20).clamp(1, MAX_ROWS);
        let since = self
            .active_minutes
            .map(|minutes| tools.sessions.now() - Duration::from_mins(minutes.into()));
        let list = async |narrow: &(dyn Fn(&mut SessionQuery) + Sync)| {
            let mut query = SessionQuery::first(MAX_ROWS);
            query.updated_since = since;
            query.archived = Some(false);
            narrow(&mut query);
            Ok::<_, Error>(tools.sessions.store.list_sessions(query).await?.sessions)
        };
        let mut found =
            Vec::from_iter(tools.sessions.entry(own).await?.map(|entry| (own.clone(), entry)));
        found.extend(list(&|query| query.spawned_by = Some(own.clone())).await?);
        match tools.settings.config.tools.sessions.visibility {
            SessionVisibility::Agent => {
                found.extend(list(&|query| query.agent = Some(own.agent().into())).await?)
            }
            SessionVisibility::All => found.extend(list(&|_| ()).await?),
            _ => {}
        }
        found.sort_by(|(a, first), (b, second)| (second.updated_at, b).cmp(&(first.updated_at, a)));
        found.dedup_by(|(a, _), (b, _)| a == b);
        let mut rows = Vec::new();
        for (key, entry) in &found {
            if rows.len() < limit && is_visible(tools, calling, key, entry).await? {
                rows.push(row(tools, key, entry));
            }
        }
        Ok(Value::from(rows).to_string().into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct History {
    session_key: String,
    limit: Option<usize>,
    before: Option<u64>,
    #[serde(default)]
    include_tools: bool,
}

impl GatewayTool for History {
    const NAME: &str = "sessions_history";
    const DESCRIPTION: &str = "Shows a session's latest messages.";

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let Self { session_key, limit, before, include_tools } = self;
        let (key, _) = find(tools, calling, &session_key).await?;
        page(tools, calling, &key, HistoryQuery { limit, before, include_tools }).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    /// This one by default.
    session_key: Option<String>,
}

impl GatewayTool for Status {
    const NAME: &str = "session_status";
    const DESCRIPTION: &str = "Shows the time now, and a session's model and usage.";

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let (key, entry) =
            find(tools, calling, input::given(&self.session_key).unwrap_or("current")).await?;
        let now =
            cheliped_sessions::local_time(tools.sessions.now(), &tools.settings.config.user_zone());
        Ok(json!({ "now": now, "session": row(tools, &key, &entry), "costUsd": entry.usage.dollars() }).to_string().into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SendMessage {
    session_key: String,
    message: String,
}

impl GatewayTool for SendMessage {
    const NAME: &str = "sessions_send";
    const DESCRIPTION: &str = "Gives another session a message, without waiting. Your own sub-agent's answer comes back as a new turn.";

    async fn run(self, tools: &Tools, calling: &CallingRun<'_>) -> Result<ToolOutput, ToolError> {
        let own = &calling.attempt.run().session;
        let (key, found) = find(tools, calling, &self.session_key).await?;
        let message = input::message(&self.message)?;
        if key == *own || message.is_empty() {
            return Err(ToolError::new("give a message, and a session other than this one"));
        }
        let input = tools.settings.screened(&key, inter_session(&message, own, Self::NAME)).await;
        let mut request =
            child_request(calling, &message, input)?.timeout_ms(tools.settings.timeout_ms(None));
        let is_child = found.spawned_by.as_ref() == Some(own);
        if is_child {
            super::subagents::confine(tools, &mut request);
        } else {
            request = request.parent(None).lane(None).needs_settling(false);
        }
        let admit = |draft: &mut Draft| {
            check_open(draft.session())?;
            tools.settings.check_send_policy(draft.session())?;
            if is_child {
                draft.session_mut().entry_mut().task = Some(request.key.clone());
            }
            Ok::<_, Error>(draft.admit(request.clone())?)
        };
        let run = tools.sessions.ledger.transact(&key, admit).await?;
        let accepted = json!({ "status": "accepted", "runId": run.key().id(), "sessionKey": key });
        Ok(ToolOutput::from(accepted.to_string()).with_effect(ToolEffect::StartedWork))
    }
}
