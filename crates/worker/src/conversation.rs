//! A turn's copy of its transcript, kept in step with the stored one.

use std::ops::Range;

use cheliped_sessions::{TranscriptEntry, call_key};
use cheliped_types::{
    AssistantMessage, Attachment, Block, CallKey, CallState, Message, ModelRef, Note, Repair, Task,
    ToolCall, Usage, UserMessage,
};

use crate::files::Files;
use crate::{Host, HostError, Turn};

/// The most entries that a turn reads. Compaction starts well before that.
pub(crate) const MAX_ENTRIES: u64 = 4000;
/// How many calls without progress make a loop.
const LOOP_CALLS: usize = 20;
const LEFT_OUT: &str = "[A message that you could not be shown is left out here.]";

#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) seq: u64,
    pub(crate) message: Message,
    /// Whether this run wrote it.
    pub(crate) is_own: bool,
}

impl Item {
    /// The files that are for the model.
    pub(crate) fn files(&self) -> &[Attachment] {
        match &self.message {
            Message::User(input) => &input.attachments,
            Message::ToolResult(result) => &result.images,
            _ => &[],
        }
    }
}

/// A stored call that has no result.
pub(crate) struct OpenCall {
    pub(crate) call: ToolCall,
    pub(crate) key: CallKey,
    pub(crate) state: CallState,
}

#[derive(Clone)]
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
    pub(crate) files: Files,
    pub(crate) wants_plain_schemas: Vec<ModelRef>,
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
            files: Files::default(),
            wants_plain_schemas: Vec::new(),
            max_result_bytes: usize::MAX,
        };
        let (mut entries, mut end) = (Vec::new(), end);
        // An edit leaves a gap in the positions, so one read may find fewer than it asks for.
        while end > start && (entries.len() as u64) < MAX_ENTRIES {
            let from = start.max(end.saturating_sub(MAX_ENTRIES - entries.len() as u64));
            entries.splice(..0, host.transcript(from..end).await?);
            end = from;
        }
        this.add(entries);
        Ok(this)
    }

    fn add(&mut self, entries: Vec<TranscriptEntry>) {
        for entry in entries {
            let is_own = entry.run.as_ref() == Some(&self.turn.run);
            if entry.is_context_for(&self.turn.run) && (is_own || !self.turn.spec.one_shot) {
                self.push(Item { seq: entry.seq, message: entry.message, is_own });
            }
        }
    }

    fn push(&mut self, item: Item) {
        match &item.message {
            Message::Note(Note::Compaction { summary, first_kept, .. }) => {
                let text =
                    format!("System: The earlier conversation is summarized here.\n\n{summary}");
                self.summary = Some((Message::User(UserMessage::new(text)), *first_kept));
            }
            Message::Note(Note::Repaired(repair)) => self.repair(repair),
            Message::Note(Note::Transcribed { blob, words }) => self.add_transcript(blob, words),
            Message::Note(note) => self.files.heed(note),
            _ => {}
        }
        self.items.push(item);
    }

    /// The words join the input's text, so that summaries and outside runtimes have them too.
    fn add_transcript(&mut self, blob: &str, words: &Result<String, String>) {
        let input = self.items.iter_mut().rev().find_map(|item| match &mut item.message {
            Message::User(input) if input.attachments.iter().any(|it| it.blob == blob) => {
                Some(input)
            }
            _ => None,
        });
        let Some(input) = input else { return };
        let told = match words.as_deref() {
            Ok("") => "[No speech was heard in the recording.]".into(),
            Ok(words) => format!("[Transcript of the recording]\n{words}"),
            Err(why) => format!("[The recording has no transcript: {why}.]"),
        };
        input.text = format!("{}\n\n{told}", input.text).trim_start().into();
    }

    /// The recordings among this turn's inputs that no transcriber has been asked about.
    pub(crate) fn unheard_recordings(&self) -> Vec<Attachment> {
        let start = self.turn_start();
        let mut unheard = Vec::<Attachment>::new();
        for item in self.items.iter().filter(|item| item.seq >= start) {
            match &item.message {
                Message::User(input) => {
                    let is_sound = |file: &&Attachment| {
                        file.mime_type.starts_with("audio/") || file.mime_type == "application/ogg"
                    };
                    unheard.extend(input.attachments.iter().filter(is_sound).cloned());
                }
                Message::Note(Note::Transcribed { blob, .. }) => {
                    unheard.retain(|it| it.blob != *blob)
                }
                _ => {}
            }
        }
        unheard
    }

    fn repair(&mut self, repair: &Repair) {
        match repair {
            Repair::Reasoning(end) => {
                for item in self.items.iter_mut().take_while(|item| item.seq < *end) {
                    if let Message::Assistant(response) = &mut item.message {
                        response.content.retain(|block| !matches!(block, Block::Thinking(_)));
                    }
                }
            }
            Repair::Messages(positions) => {
                for item in self.items.iter_mut().filter(|item| positions.contains(&item.seq)) {
                    match &mut item.message {
                        Message::User(input) => *input = UserMessage::new(LEFT_OUT),
                        Message::ToolResult(result) => {
                            (result.text, result.images) = (LEFT_OUT.into(), Vec::new());
                        }
                        _ => {}
                    }
                }
            }
            Repair::Images(model, blobs) => {
                self.files.refused.entry(model.clone()).or_default().extend(blobs.clone());
            }
            Repair::Schemas(model) => self.wants_plain_schemas.push(model.clone()),
            _ => {}
        }
    }

    /// Gets the contents of the attachments that models are to be shown.
    pub(crate) async fn fetch_files(&mut self) -> Result<(), HostError> {
        let start = self.turn_start();
        let attached = self.kept().rev().flat_map(|item| {
            item.files().iter().rev().map(move |file| (file.clone(), item.seq >= start))
        });
        let attached = attached.collect();
        let scaled = self.files.fetch(self.host, attached).await?;
        self.record(scaled.into_iter().map(Message::Note).collect()).await
    }

    /// The inputs and the results of the earlier runs that have failed since the last answer.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = &Item> {
        let start = self.turn_start();
        let earlier = self.kept().rev().skip_while(move |item| item.seq >= start);
        let is_answer = |item: &&Item| matches!(&item.message, Message::Assistant(it) if it.tool_calls().next().is_none());
        earlier.take_while(move |item| !is_answer(item)).filter(|item| match &item.message {
            Message::User(input) => input.text != LEFT_OUT,
            Message::ToolResult(result) => result.text != LEFT_OUT,
            _ => false,
        })
    }

    /// The position at which this turn begins, or the part of it that no summary covers. Inputs that
    /// have joined the turn come after that, although other runs have written them.
    pub(crate) fn turn_start(&self) -> u64 {
        let first_kept = self.summary.as_ref().map_or(0, |(_, first_kept)| *first_kept);
        let own = self.items.iter().find(|item| item.is_own);
        own.map_or(self.end, |item| item.seq).max(first_kept)
    }

    /// The messages of this turn.
    pub(crate) fn current(&self) -> impl Iterator<Item = &Message> {
        let start = self.turn_start();
        self.kept().filter(move |item| item.seq >= start).map(|item| &item.message)
    }

    /// The inputs of this turn.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Message> {
        self.current().filter(|message| matches!(message, Message::User(_)))
    }

    /// Heeds `note` in this attempt, without storing it.
    pub(crate) fn suppose(&mut self, note: Note) {
        self.push(Item { seq: self.end, message: Message::Note(note), is_own: true });
    }

    /// Stores `messages` durably before the turn goes on.
    pub(crate) async fn record(&mut self, messages: Vec<Message>) -> Result<(), HostError> {
        if !messages.is_empty() {
            self.end = self.host.record(&messages).await?.end;
            for (seq, message) in (self.end.saturating_sub(messages.len() as u64)..).zip(messages) {
                self.push(Item { seq, message, is_own: true });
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
            let entries = self.host.transcript(start..end).await?;
            self.add(entries);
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
        files.filter(|file| self.files.path(file).is_none()).cloned().collect()
    }

    /// The files that this run's tools returned for the user.
    pub(crate) fn files_for_user(&self) -> impl Iterator<Item = Attachment> {
        self.own().flat_map(|message| match message {
            Message::ToolResult(result) => result.files.clone(),
            _ => Vec::new(),
        })
    }

    /// What this run has had to leave out, in words for the user.
    pub(crate) fn omissions(&self) -> impl Iterator<Item = &str> {
        self.own().filter_map(|message| match message {
            Message::Notice(notice) => Some(notice.text.as_str()),
            _ => None,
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

    /// Whether the run's last calls are one or two over and over, each with the same result.
    pub(crate) fn is_looping(&self) -> bool {
        let calls = self.own_responses().flat_map(AssistantMessage::tool_calls);
        let results = self.own().filter_map(|message| match message {
            Message::ToolResult(result) => Some(&result.text),
            _ => None,
        });
        let steps = Vec::from_iter(calls.map(|call| (&call.name, &call.arguments)).zip(results));
        let last = steps.last_chunk::<LOOP_CALLS>();
        last.is_some_and(|last| last.iter().zip(last.iter().skip(2)).all(|(a, b)| a == b))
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
