//! A turn's copy of its transcript, kept in step with the stored one.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use cheliped_sessions::{TranscriptEntry, call_key};
use cheliped_types::{
    AssistantMessage, Attachment, CallKey, CallState, Message, Note, Task, ToolCall, Usage,
    UserMessage,
};

use crate::{Host, HostError, Turn};

/// The most entries that a turn reads. Compaction starts well before that.
pub(crate) const MAX_ENTRIES: u64 = 4000;
/// The most attachment bytes that a turn holds. Older files are only named to the model.
const MAX_FILE_BYTES: u64 = 20 << 20;
/// The largest text file that a model is shown.
const MAX_TEXT_FILE_BYTES: u64 = 32 << 10;

pub(crate) struct Item {
    pub(crate) seq: u64,
    pub(crate) message: Message,
    /// Whether this run wrote it.
    pub(crate) is_own: bool,
}

/// A stored call that has no result.
pub(crate) struct OpenCall {
    pub(crate) call: ToolCall,
    pub(crate) key: CallKey,
    pub(crate) state: CallState,
}

pub(crate) struct Conversation<'a> {
    turn: &'a Turn,
    host: &'a dyn Host,
    /// The position of the next entry.
    end: u64,
    items: Vec<Item>,
    /// What is left of the turn's parent context.
    parent_context: &'a [Message],
    /// The latest compaction: its summary as a message, and the first position that it leaves.
    summary: Option<(Message, u64)>,
    files: HashMap<String, Bytes>,
    /// Where attachments are in the workspace, by blob.
    paths: HashMap<String, String>,
    /// Where models see a tool's result cut, besides what their windows ask for.
    pub(crate) max_result_bytes: usize,
}

impl<'a> Conversation<'a> {
    pub(crate) async fn load(turn: &'a Turn, host: &'a dyn Host) -> Result<Self, HostError> {
        let Range { start, end } = match &turn.spec.task {
            Task::Flush(earlier) => earlier.clone(),
            _ => turn.log.context(),
        };
        let mut this = Self {
            turn,
            host,
            end: turn.log.end,
            parent_context: &turn.parent_context,
            items: Vec::new(),
            summary: None,
            files: HashMap::new(),
            paths: HashMap::new(),
            max_result_bytes: usize::MAX,
        };
        let (mut entries, mut end) = (Vec::new(), end);
        // An edit leaves a gap in the positions, so one read may find fewer than it asks for.
        while end > start && (entries.len() as u64) < MAX_ENTRIES {
            let from = start.max(end.saturating_sub(MAX_ENTRIES - entries.len() as u64));
            entries.splice(..0, host.transcript(from..end).await?);
            end = from;
        }
        this.add(entries).await?;
        Ok(this)
    }

    async fn add(&mut self, entries: Vec<TranscriptEntry>) -> Result<(), HostError> {
        for entry in entries {
            let is_own = entry.run.as_ref() == Some(&self.turn.run);
            if entry.is_context_for(&self.turn.run) && (is_own || !self.turn.spec.one_shot) {
                self.push(Item { seq: entry.seq, message: entry.message, is_own });
            }
        }
        self.fetch_files().await
    }

    fn push(&mut self, item: Item) {
        if let Message::Note(Note::Compaction { summary, first_kept, .. }) = &item.message {
            let text = format!("System: The earlier conversation is summarized here.\n\n{summary}");
            self.summary = Some((Message::User(UserMessage::new(text)), *first_kept));
        }
        if let Message::Note(Note::Saved { blob, path }) = &item.message {
            self.paths.insert(blob.clone(), path.clone());
        }
        self.items.push(item);
    }

    async fn fetch_files(&mut self) -> Result<(), HostError> {
        let mut room = MAX_FILE_BYTES;
        let newest: Vec<Attachment> = (self.kept().rev())
            .flat_map(|item| match &item.message {
                Message::User(input) => input.attachments.as_slice(),
                Message::ToolResult(result) => &result.images,
                _ => &[],
            })
            .filter(|file| {
                file.is_image()
                    || (file.mime_type.starts_with("text/") && file.size <= MAX_TEXT_FILE_BYTES)
            })
            .take_while(|file| room.checked_sub(file.size).inspect(|&left| room = left).is_some())
            .cloned()
            .collect();
        let mut held = std::mem::take(&mut self.files);
        for file in newest {
            let bytes = match held.remove(&file.blob) {
                Some(bytes) => Some(bytes),
                None => self.host.blob(&file.blob).await?,
            };
            self.files.extend(bytes.map(|bytes| (file.blob, bytes)));
        }
        Ok(())
    }

    /// Stores `messages` durably before the turn goes on.
    pub(crate) async fn record(&mut self, messages: Vec<Message>) -> Result<(), HostError> {
        if !messages.is_empty() {
            self.end = self.host.record(&messages).await?.end;
            let has_images = messages.iter().any(|message| matches!(message, Message::ToolResult(result) if !result.images.is_empty()));
            for (seq, message) in (self.end.saturating_sub(messages.len() as u64)..).zip(messages) {
                self.push(Item { seq, message, is_own: true });
            }
            if has_images {
                self.fetch_files().await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn note(&mut self, note: Note) -> Result<(), HostError> {
        self.record(vec![Message::Note(note)]).await
    }

    pub(crate) async fn take_steering(&mut self) -> Result<(), HostError> {
        let end = self.host.take_steering().await?.end;
        let start = std::mem::replace(&mut self.end, end);
        if end > start {
            self.add(self.host.transcript(start..end).await?).await?;
        }
        Ok(())
    }

    /// The position of the next entry.
    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    /// Everything that was read or recorded, notes included.
    pub(crate) fn items(&self) -> &[Item] {
        &self.items
    }

    /// The messages that no summary covers.
    pub(crate) fn kept(&self) -> impl DoubleEndedIterator<Item = &Item> {
        let first = self.summary.as_ref().map_or(0, |(_, first_kept)| *first_kept);
        self.items
            .iter()
            .filter(move |item| item.seq >= first && !matches!(item.message, Message::Note(_)))
    }

    pub(crate) fn summary(&self) -> Option<&Message> {
        self.summary.as_ref().map(|(message, _)| message)
    }

    /// Leaves out the older half of the parent context, and says whether there was any.
    pub(crate) fn shed_parent_context(&mut self) -> bool {
        let (older, newer) = self.parent_context.split_at(self.parent_context.len().div_ceil(2));
        self.parent_context = newer;
        !older.is_empty()
    }

    /// What a model is shown: the parent context, the summary, then the rest.
    pub(crate) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.parent_context
            .iter()
            .chain(self.summary())
            .chain(self.kept().map(|item| &item.message))
    }

    /// What was written since the last compaction, newest first.
    pub(crate) fn this_cycle(&self) -> impl Iterator<Item = &Message> {
        let newest_first = self.items.iter().rev().map(|item| &item.message);
        newest_first
            .take_while(|message| !matches!(message, Message::Note(Note::Compaction { .. })))
    }

    pub(crate) fn file(&self, file: &Attachment) -> Option<&Bytes> {
        self.files.get(&file.blob)
    }

    pub(crate) fn path(&self, file: &Attachment) -> Option<&String> {
        self.paths.get(&file.blob)
    }

    fn own(&self) -> impl Iterator<Item = &Message> {
        self.items.iter().filter(|item| item.is_own).map(|item| &item.message)
    }

    /// The attachments of this run's input that are not in the workspace. Where owners and guests
    /// meet, those of earlier input count too, since the two work in different folders.
    pub(crate) fn unsaved_files(&self) -> Vec<Attachment> {
        let items = self.kept().filter(|item| item.is_own || self.turn.has_guests);
        let files = items.flat_map(|item| match &item.message {
            Message::User(input) => input.attachments.as_slice(),
            _ => &[],
        });
        files.filter(|file| self.path(file).is_none()).cloned().collect()
    }

    /// The files that this run's tools returned for the user.
    pub(crate) fn files_for_user(&self) -> impl Iterator<Item = Attachment> {
        self.own().flat_map(|message| match message {
            Message::ToolResult(result) => result.files.clone(),
            _ => Vec::new(),
        })
    }

    /// The input that began this run. A change to it is not stored.
    pub(crate) fn input_mut(&mut self) -> Option<&mut UserMessage> {
        self.items.iter_mut().find_map(|item| match &mut item.message {
            Message::User(input) if item.is_own => Some(input),
            _ => None,
        })
    }

    /// The responses that this run has stored: those with tool calls, and those that were corrected.
    pub(crate) fn own_responses(&self) -> impl Iterator<Item = &AssistantMessage> {
        self.own().filter_map(|message| match message {
            Message::Assistant(response) => Some(response),
            _ => None,
        })
    }

    /// How many such responses the run has had, in all of its attempts.
    pub(crate) fn rounds(&self) -> usize {
        self.own_responses().count()
    }

    /// What those responses used.
    pub(crate) fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.own_responses().for_each(|response| usage += response.usage);
        usage
    }

    /// The calls of `response`, which is stored at `position`.
    pub(crate) fn calls_of(&self, position: u64, response: &AssistantMessage) -> Vec<OpenCall> {
        let open = |(index, call): (usize, &ToolCall)| OpenCall {
            call: call.clone(),
            key: call_key(&self.turn.run, &self.turn.salt, position, index),
            state: CallState::Stored,
        };
        response.tool_calls().enumerate().map(open).collect()
    }

    /// The key for a call that is part of no stored response.
    pub(crate) fn next_call_key(&self) -> CallKey {
        call_key(&self.turn.run, &self.turn.salt, self.end, usize::MAX)
    }

    /// The calls that an earlier attempt stored and did not see to their end.
    pub(crate) fn unanswered_calls(&self) -> Vec<OpenCall> {
        let mut answered = Vec::new();
        for item in self.kept().rev().take_while(|item| item.is_own) {
            match &item.message {
                Message::ToolResult(result) => answered.push(&result.call_id),
                Message::Assistant(response) => {
                    let mut calls = self.calls_of(item.seq, response);
                    // In format 1 a response may repeat an id, and its results are in order.
                    for id in answered {
                        let index = calls.iter().position(|open| open.call.id == *id);
                        index.map(|index| calls.remove(index));
                    }
                    return calls;
                }
                _ => break,
            }
        }
        Vec::new()
    }
}
