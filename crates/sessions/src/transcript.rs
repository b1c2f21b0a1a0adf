use cheliped_types::{
    Block, Message, Note, Principal, ProvenanceKind, RunKey, Timestamp, is_default, record, words,
};

use crate::events::LINE_START;

record! {
    /// One message in a session's transcript.
    pub struct TranscriptEntry {
        /// The entry's position. Positions rise from zero, across resets. A rewind leaves a gap.
        seq: u64,
        /// When it was written.
        at: Timestamp,
        /// The message.
        message: Message,
    } optional {
        /// The run that wrote it, or whose input it is.
        run: Option<RunKey>,
        /// Who is shown it.
        audience: Audience,
        /// Whether a guest's run wrote it. Any other entry may hold what guests must not see.
        by_guest: bool,
    }

    /// The extent of a session's transcript.
    #[derive(Default, Copy)]
    pub struct Log {
        /// The position of the next entry.
        end: u64,
        /// The position at which the current conversation starts.
        start: u64,
        /// How many entries of the current conversation chat history shows.
        shown: u64,
    } optional {
        /// The entries before this position have been summarized.
        summarized: u64,
    }
}

words! {
    /// Who is shown a transcript entry.
    #[derive(Default)]
    pub enum Audience {
        /// People and models.
        #[default]
        All = "all",
        /// Chat history alone.
        People = "people",
        /// Workers alone.
        Models = "models",
        /// Only the model of the run that wrote it, which needs it to resume.
        Run = "run",
    }
}

impl Log {
    /// The positions of the entries that a turn reads.
    pub fn context(&self) -> std::ops::Range<u64> {
        self.start.max(self.summarized)..self.end
    }
}

impl Audience {
    /// Whether chat history shows such an entry.
    pub fn includes_people(self) -> bool {
        matches!(self, Self::All | Self::People)
    }
}

/// The part of `message` that everyone in its chat has read: no tool call or result, no reasoning,
/// and no notice or report of the gateway's. A summary passes, since in a session with guests it is
/// made of these parts alone.
pub fn said_in_chat(mut message: Message) -> Option<Message> {
    let is_said = match &mut message {
        Message::User(input) => {
            input.preamble.retain(|paragraph| !paragraph.starts_with(LINE_START));
            input.provenance.as_ref().is_none_or(|from| from.kind == ProvenanceKind::ExternalUser)
        }
        Message::Assistant(response) => {
            response.content.retain(|block| matches!(block, Block::Text(_)));
            !response.content.is_empty()
        }
        Message::Note(Note::Compaction { .. }) => true,
        _ => false,
    };
    is_said.then_some(message)
}

impl TranscriptEntry {
    /// What the run `run` of `reader` may see of this entry. A guest sees what guests' runs have
    /// written, and of all else only [what was said in the chat](said_in_chat).
    pub fn as_seen_by(mut self, reader: &Principal, run: &RunKey) -> Option<Self> {
        if self.run.as_ref() == Some(run) {
            return Some(self);
        }
        match (reader.is_owner(), self.by_guest) {
            // That copy of the file is in the guest's folder, and the owner's run makes its own.
            (true, true) if matches!(self.message, Message::Note(Note::Saved { .. })) => {
                return None;
            }
            (false, false) => self.message = said_in_chat(self.message)?,
            _ => {}
        }
        Some(self)
    }

    /// Whether the model of `run` is shown this entry.
    pub fn is_context_for(&self, run: &RunKey) -> bool {
        match self.audience {
            Audience::All | Audience::Models => true,
            Audience::People => false,
            Audience::Run => self.run.as_ref() == Some(run),
        }
    }
}
