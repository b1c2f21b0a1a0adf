//! `sessions.describe`, and what a session's row shows of its transcript.

use async_trait::async_trait;
use cheliped_agents::Error;
use cheliped_agents::input::given;
use cheliped_protocol::wire::{SessionDescribed, SessionRow, SessionsDescribeParams};
use cheliped_sessions::{SessionKey, TranscriptEntry};
use cheliped_types::{Message, text};

use super::Handle;
use super::sessions::SessionMethods;
use crate::caller::Caller;
use crate::present;

/// How many entries are read at either end of a conversation.
const GLANCE: u64 = 4;

/// Which ends of a conversation a row shows.
#[derive(Clone, Copy)]
pub(super) struct Previews {
    pub(super) title: bool,
    pub(super) last_message: bool,
}

#[async_trait]
impl Handle<SessionsDescribeParams> for SessionMethods {
    async fn handle(
        &self,
        params: SessionsDescribeParams,
        _: &Caller,
    ) -> Result<SessionDescribed, Error> {
        let (_, key) = self.sessions.find(&params.key, given(&params.agent_id)).await?;
        let Some(entry) = self.sessions.entry(&key).await? else {
            return Ok(SessionDescribed::new(None));
        };
        let previews = Previews {
            title: params.include_derived_titles,
            last_message: params.include_last_message,
        };
        let row = present::session_row(&self.settings, &key, entry);
        Ok(SessionDescribed::new(self.with_previews(&key, row, previews).await?))
    }
}

impl SessionMethods {
    pub(super) async fn with_previews(
        &self,
        key: &SessionKey,
        mut row: SessionRow,
        wanted: Previews,
    ) -> Result<SessionRow, Error> {
        if !wanted.title && !wanted.last_message {
            return Ok(row);
        }
        let store = &self.sessions.store;
        let log = store.session(key).await?.map(|state| state.value.log).unwrap_or_default();
        if wanted.title {
            let (mut first, mut width) = (Vec::new(), 0);
            // An edit leaves a gap in the positions.
            while first.is_empty() && log.start + width < log.end {
                width = GLANCE.max(4 * width);
                first = store.transcript(key, log.start..log.end.min(log.start + width)).await?;
            }
            row.derived_title =
                row.entry.label.clone().or_else(|| first.iter().find_map(|it| said(it, 60)));
        }
        if wanted.last_message {
            let last = store
                .transcript(key, log.end.saturating_sub(GLANCE).max(log.start)..log.end)
                .await?;
            row.last_message_preview = last.iter().rev().find_map(|it| said(it, 240));
        }
        Ok(row)
    }
}

fn said(entry: &TranscriptEntry, max_chars: usize) -> Option<String> {
    let text = match &entry.message {
        _ if !entry.audience.includes_people() => return None,
        Message::User(input) => input.text.clone(),
        Message::Assistant(response) => response.text(),
        _ => return None,
    };
    Some(text::preview(&text, max_chars)).filter(|text| !text.trim().is_empty())
}
