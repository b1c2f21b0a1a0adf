//! A turn's copy of its transcript, kept in step with the stored one.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use cheliped_protocol::{AssistantMessage, Attachment, Message, ToolCall, Usage};

use crate::{Host, HostError, Turn};

/// The most entries that a turn reads, however long its conversation is.
const MAX_ENTRIES: u64 = 4000;
/// The most attachment bytes that a turn holds. Older files are only named to the model.
const MAX_FILE_BYTES: u64 = 20 << 20;
/// The largest text file that a model is shown.
const MAX_TEXT_FILE_BYTES: u64 = 32 << 10;

pub(crate) struct Conversation<'a> {
    turn: &'a Turn,
    host: &'a dyn Host,
    /// The position of the next entry.
    end: u64,
    messages: Vec<Message>,
    /// The index at which this run's own messages start.
    run_start: Option<usize>,
    files: HashMap<String, Bytes>,
}

impl<'a> Conversation<'a> {
    pub(crate) async fn load(turn: &'a Turn, host: &'a dyn Host) -> Result<Self, HostError> {
        let (messages, files) = Default::default();
        let mut this = Self { turn, host, end: 0, messages, run_start: None, files };
        this.read(turn.log.start.max(turn.log.end.saturating_sub(MAX_ENTRIES))..turn.log.end)
            .await?;
        Ok(this)
    }

    async fn read(&mut self, range: Range<u64>) -> Result<(), HostError> {
        self.end = range.end;
        for entry in self.host.transcript(range).await? {
            if entry.run.as_ref() == Some(&self.turn.run) {
                self.run_start.get_or_insert(self.messages.len());
            }
            if entry.is_context_for(&self.turn.run)
                && (self.run_start.is_some() || !self.turn.spec.one_shot)
            {
                self.messages.push(entry.message);
            }
        }
        self.fetch_files().await
    }

    async fn fetch_files(&mut self) -> Result<(), HostError> {
        let mut room = MAX_FILE_BYTES;
        let newest: Vec<&Attachment> = (self.messages.iter().rev())
            .flat_map(|message| match message {
                Message::User(input) => input.attachments.as_slice(),
                _ => &[],
            })
            .filter(|file| {
                file.is_image()
                    || (file.mime_type.starts_with("text/") && file.size <= MAX_TEXT_FILE_BYTES)
            })
            .take_while(|file| room.checked_sub(file.size).inspect(|&left| room = left).is_some())
            .collect();
        let mut held = std::mem::take(&mut self.files);
        for file in newest {
            let bytes = match held.remove(&file.blob) {
                Some(bytes) => Some(bytes),
                None => self.host.blob(&file.blob).await?,
            };
            self.files.extend(bytes.map(|bytes| (file.blob.clone(), bytes)));
        }
        Ok(())
    }

    /// Stores `messages` durably before the turn goes on.
    pub(crate) async fn record(
        &mut self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<(), HostError> {
        let messages: Vec<_> = messages.into_iter().collect();
        if !messages.is_empty() {
            self.end = self.host.record(&messages).await?.end;
            self.messages.extend(messages);
        }
        Ok(())
    }

    pub(crate) async fn take_steering(&mut self) -> Result<(), HostError> {
        let end = self.host.take_steering().await?.end;
        if end > self.end {
            self.read(self.end..end).await?;
        }
        Ok(())
    }

    pub(crate) fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(crate) fn file(&self, file: &Attachment) -> Option<&Bytes> {
        self.files.get(&file.blob)
    }

    fn own_messages(&self) -> &[Message] {
        self.messages.get(self.run_start.unwrap_or(0)..).unwrap_or_default()
    }

    fn own_responses(&self) -> impl Iterator<Item = &AssistantMessage> {
        self.own_messages().iter().filter_map(|message| match message {
            Message::Assistant(response) => Some(response),
            _ => None,
        })
    }

    /// How many responses with tool calls the run has had, in all of its attempts.
    pub(crate) fn rounds(&self) -> usize {
        self.own_responses().count()
    }

    /// What those responses used.
    pub(crate) fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.own_responses().for_each(|response| usage += response.usage);
        usage
    }

    /// The calls that an earlier attempt stored and did not see to their end. Results are stored
    /// in the order of their calls.
    pub(crate) fn unanswered_calls(&self) -> Vec<ToolCall> {
        let newest_first = || self.own_messages().iter().rev();
        let answered =
            newest_first().take_while(|message| matches!(message, Message::ToolResult(_))).count();
        match newest_first().nth(answered) {
            Some(Message::Assistant(response)) => {
                response.tool_calls().skip(answered).cloned().collect()
            }
            _ => Vec::new(),
        }
    }
}
