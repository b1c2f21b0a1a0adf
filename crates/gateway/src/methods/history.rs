//! `chat.history`, which is also `chat.startup` and `sessions.get`.

use std::io;

use async_trait::async_trait;
use cheliped_admission::{Run, Visibility};
use cheliped_agents::{Error, input};
use cheliped_protocol::wire::{
    ChatHistory, ChatHistoryParams, ChatMessage, ChatStartupParams, Content, MessageMeta,
    PendingInput, PendingInputs, Role, SessionMessages, SessionsGetParams,
};
use cheliped_sessions::{Log, SessionKey, TranscriptEntry};
use cheliped_types::Message;

use super::Handle;
use super::chat::ChatMethods;
use crate::caller::Caller;
use crate::present;

pub(crate) const MAX_CHARS: usize = 8000;
const MAX_PAGE_BYTES: usize = 6 << 20;
const MAX_MESSAGE_BYTES: usize = 128 << 10;
const MAX_PENDING_CHARS: usize = 2000;
/// Entries are read in small batches, so that the byte cap also bounds what is read.
const BATCH: u64 = 64;
/// A page gives up after this many batches, however many of their entries were hidden.
const MAX_BATCHES: usize = 200;

#[async_trait]
impl Handle<ChatHistoryParams> for ChatMethods {
    async fn handle(&self, params: ChatHistoryParams, _: &Caller) -> Result<ChatHistory, Error> {
        let limit = within("limit", params.limit.unwrap_or(200), 1000)?;
        let max_chars = within("maxChars", params.max_chars.unwrap_or(MAX_CHARS), 500_000)?;
        let max_bytes = params.max_bytes.unwrap_or(MAX_PAGE_BYTES).min(MAX_PAGE_BYTES);
        let (agent, key) =
            self.sessions.find(&params.session_key, input::given(&params.agent_id)).await?;

        // One snapshot, so that no input is missed on its way from the queue to the transcript.
        let snapshot = self.sessions.store.snapshot(&key).await?;
        let state = snapshot.session.map(|stored| stored.value).unwrap_or_default();
        let (messages, rest) =
            page(self, &key, state.log, params.offset, limit, max_chars, max_bytes).await?;
        let pending: Vec<_> =
            snapshot.runs.iter().filter_map(|run| pending(run, max_chars)).collect();
        let total = pending.len();
        let has_more = rest > state.log.start;

        let entry = state.entry;
        let thinking = agent.thinking(entry.as_ref(), &self.settings.worker);
        Ok(ChatHistory::new(
            params.session_key,
            messages,
            state.log.shown,
            PendingInputs::new(pending, total),
            thinking,
        )
        .has_more(has_more)
        .session_id(entry.as_ref().map(|entry| entry.session_id.clone()))
        .offset(params.offset)
        .next_offset(has_more.then_some(state.log.end - rest))
        .session_info(entry.map(|entry| present::session_row(&self.settings, &key, entry))))
    }
}

#[async_trait]
impl Handle<ChatStartupParams> for ChatMethods {
    async fn handle(
        &self,
        params: ChatStartupParams,
        caller: &Caller,
    ) -> Result<ChatHistory, Error> {
        self.handle(params.0, caller).await
    }
}

#[async_trait]
impl Handle<SessionsGetParams> for ChatMethods {
    async fn handle(
        &self,
        params: SessionsGetParams,
        caller: &Caller,
    ) -> Result<SessionMessages, Error> {
        let history =
            ChatHistoryParams::new(params.key).agent_id(params.agent_id).limit(params.limit);
        Ok(SessionMessages::new(self.handle(history, caller).await?.messages))
    }
}

fn within(field: &str, value: usize, max: usize) -> Result<usize, Error> {
    let problem =
        || Error::invalid(format!("invalid chat.history params: {field} must be from 1 to {max}"));
    (1..=max).contains(&value).then_some(value).ok_or_else(problem)
}

/// The newest messages before `offset`, oldest first, and the position at which they start.
async fn page(
    methods: &ChatMethods,
    key: &SessionKey,
    log: Log,
    offset: u64,
    limit: usize,
    max_chars: usize,
    max_bytes: usize,
) -> Result<(Vec<ChatMessage>, u64), Error> {
    let mut messages = Vec::new();
    let mut bytes = 0;
    let mut end = log.end.saturating_sub(offset).max(log.start);
    'page: for _ in 0..MAX_BATCHES {
        let start = end.saturating_sub(BATCH.min((limit - messages.len()) as u64)).max(log.start);
        if start == end {
            break;
        }
        for entry in methods.sessions.store.transcript(key, start..end).await?.iter().rev() {
            if let Some((message, size)) = show(entry, max_chars) {
                bytes += size + 1;
                if bytes >= max_bytes && !messages.is_empty() {
                    end = entry.seq + 1;
                    break 'page;
                }
                messages.push(message);
            }
        }
        end = start;
    }
    messages.reverse();
    Ok((messages, end))
}

/// The time tells an entry from one that had its position before the session was erased.
pub(crate) fn id(entry: &TranscriptEntry) -> String {
    format!("{}-{:x}", entry.seq + 1, entry.at.as_millis())
}

/// The entry as clients see it, with its size as JSON.
pub(crate) fn show(entry: &TranscriptEntry, max_chars: usize) -> Option<(ChatMessage, usize)> {
    let input_of = entry.run.as_ref().filter(|_| matches!(entry.message, Message::User(_)));
    let meta = MessageMeta::new()
        .id(id(entry))
        .idempotency_key(input_of.map(|run| format!("{}:user", run.id())))
        .seq(entry.seq + 1)
        .run_id(entry.run.as_ref().map(|run| run.id().to_owned()));
    let message = entry
        .audience
        .includes_people()
        .then(|| present::message(&entry.message, entry.at, meta.clone(), max_chars))??;
    let size = json_size(&message);
    if size <= MAX_MESSAGE_BYTES {
        return Some((message, size));
    }
    let note = format!("[This message has {size} bytes, which is too large to show.]");
    let content =
        if message.role == Role::User { Content::Text(note) } else { Content::part(note) };
    let placeholder = ChatMessage::new(message.role, content, entry.at).meta(meta.truncated(true));
    Some((placeholder.clone(), json_size(&placeholder)))
}

fn pending(run: &Run, max_chars: usize) -> Option<PendingInput> {
    let request = Some(&run.request)
        .filter(|request| run.is_pending() && request.visibility == Visibility::Full)?;
    let input = Message::User(request.input.clone());
    let message = present::message(
        &input,
        run.accepted_at,
        MessageMeta::new(),
        max_chars.min(MAX_PENDING_CHARS),
    )?;
    Some(PendingInput::new(run.key().as_str(), run.key().id(), run.accepted_at, "queued", message))
}

fn json_size(message: &ChatMessage) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, message).map_or(usize::MAX, |()| counter.0)
}
