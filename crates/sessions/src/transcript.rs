use cheliped_protocol::{Message, RunKey, Timestamp, is_default, record, words};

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
    /// Whether the model of `run` is shown this entry.
    pub fn is_context_for(&self, run: &RunKey) -> bool {
        match self.audience {
            Audience::All | Audience::Models => true,
            Audience::People => false,
            Audience::Run => self.run.as_ref() == Some(run),
        }
    }
}
