use cheliped_protocol::{Block, Message, Principal, RunKey, Timestamp, is_default, record, words};

use crate::events::LINE_START;

record! {
    /// One message in a session's transcript.
    pub struct TranscriptEntry {
        /// Its position. They count from zero without gaps, across resets.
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
        /// Whether an owner's run wrote it, so that it may hold what guests must not see.
        private: bool,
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

impl TranscriptEntry {
    /// What `reader` may see of this entry. Of an owner's run, a guest sees the words of the chat,
    /// and no tool call, result, reasoning, summary, notice or report.
    pub fn as_seen_by(mut self, reader: &Principal) -> Option<Self> {
        if reader.is_owner() || !self.private {
            return Some(self);
        }
        let is_shown = match &mut self.message {
            Message::User(input) => {
                input.preamble.retain(|paragraph| !paragraph.starts_with(LINE_START));
                input.provenance.is_none()
            }
            Message::Assistant(response) => {
                response.content.retain(|block| matches!(block, Block::Text(_)));
                !response.content.is_empty()
            }
            _ => false,
        };
        is_shown.then_some(self)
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
