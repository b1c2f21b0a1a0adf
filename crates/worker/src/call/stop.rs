//! Ending a response at a stop sequence. Not every provider can, so it is done here for all.

/// Lets a response's text through up to the first stop sequence, wherever its pieces are split.
pub(super) struct StopFilter {
    sequences: Vec<String>,
    /// The end of the text so far, which may turn out to start a sequence.
    held: String,
    has_stopped: bool,
}

impl StopFilter {
    pub(super) fn new(sequences: &[String]) -> Self {
        let sequences = sequences.iter().filter(|sequence| !sequence.is_empty()).cloned().collect();
        Self { sequences, held: String::new(), has_stopped: false }
    }

    pub(super) fn reset(&mut self) {
        (self.held, self.has_stopped) = Default::default();
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    /// Takes the next `piece`, and returns the text that is now known to come before any sequence.
    pub(super) fn pass(&mut self, piece: String) -> String {
        if self.has_stopped {
            return String::new();
        }
        if self.sequences.is_empty() {
            return piece;
        }
        let mut text = self.take_held() + &piece;
        if let Some(at) = self.sequences.iter().filter_map(|sequence| text.find(sequence)).min() {
            self.has_stopped = true;
            text.truncate(at);
            return text;
        }
        let may_start = |at: &usize| {
            let rest = text.get(*at..).unwrap_or_default();
            self.sequences.iter().any(|sequence| sequence.starts_with(rest))
        };
        let undecided = text.char_indices().map(|(at, _)| at).find(may_start);
        self.held = text.split_off(undecided.unwrap_or(text.len()));
        text
    }

    /// Returns the text that was held back, for when no more will come.
    pub(super) fn take_held(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}
