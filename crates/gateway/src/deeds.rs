//! What a run has done with its tools, as its transcript tells.

use cheliped_admission::Run;
use cheliped_protocol::wire::Error;
use cheliped_sessions::{SessionKey, TranscriptEntry};
use cheliped_types::{Message, Route, ToolCall, ToolResult};
use serde::de::DeserializeOwned;

use crate::core::Core;
use crate::methods::store_failed;
use crate::tools;

const MAX_ENTRIES: u64 = 2000;
/// The built-in tools that change something.
const CHANGING: [&str; 8] =
    ["write", "edit", "exec", "process", "message", "cron", "sessions_send", "sessions_spawn"];

#[derive(Default)]
pub(crate) struct Deeds(Vec<(ToolCall, ToolResult)>);

/// The newest entries of the session's transcript.
pub(crate) async fn recent(
    core: &Core,
    session: &SessionKey,
) -> Result<Vec<TranscriptEntry>, Error> {
    let state = core.store.session(session).await.map_err(store_failed)?;
    let end = state.map_or(0, |state| state.value.log.end);
    core.store.transcript(session, end.saturating_sub(MAX_ENTRIES)..end).await.map_err(store_failed)
}

impl Deeds {
    pub(crate) async fn of(core: &Core, run: &Run) -> Result<Self, Error> {
        let entries = recent(core, &run.session).await?;
        Ok(Self::among(entries.into_iter().filter(|entry| entry.run.as_ref() == Some(run.key()))))
    }

    /// Results are stored in the order of their calls.
    pub(crate) fn among(entries: impl IntoIterator<Item = TranscriptEntry>) -> Self {
        let (mut calls, mut deeds) = (Vec::new().into_iter(), Vec::new());
        for entry in entries {
            match entry.message {
                Message::Assistant(response) => {
                    calls = response.tool_calls().cloned().collect::<Vec<_>>().into_iter()
                }
                Message::ToolResult(result) => {
                    deeds.extend(calls.next().map(|call| (call, result)))
                }
                _ => {}
            }
        }
        Self(deeds)
    }

    /// Newest first.
    fn succeeded(&self, tool: &str) -> impl Iterator<Item = &(ToolCall, ToolResult)> {
        self.0.iter().rev().filter(move |(call, result)| call.name == tool && !result.is_error)
    }

    pub(crate) fn last_arguments<T: DeserializeOwned>(&self, tool: &str) -> Option<T> {
        self.succeeded(tool).find_map(|(call, _)| serde_json::from_str(&call.arguments).ok())
    }

    /// A tool that changes something, and whose last call failed.
    pub(crate) fn failed_change(&self) -> Option<&'static str> {
        CHANGING.into_iter().find(|tool| {
            self.0
                .iter()
                .rfind(|(call, _)| call.name == *tool)
                .is_some_and(|(_, result)| result.is_error)
        })
    }

    /// If a message went to `route`, which is the run's own chat, whether the channel has confirmed it.
    pub(crate) fn messaged(&self, core: &Core, route: &Route) -> Option<bool> {
        self.succeeded("message")
            .filter_map(|(call, result)| tools::sent_to(core, route, call, result))
            .max()
    }

    pub(crate) fn has_started_work(&self) -> bool {
        let has_task =
            |(_, result): &(ToolCall, ToolResult)| result.text.starts_with(crate::tasks::STARTED);
        self.0.iter().any(has_task)
            || ["sessions_spawn", "sessions_send"]
                .iter()
                .any(|tool| self.succeeded(tool).next().is_some())
    }
}
