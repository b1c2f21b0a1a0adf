//! An answer that takes one press.

const MAX_LABEL_BYTES: usize = 75;

record! {
    /// An answer that is offered under a message. To press it is to write its text, so it allows
    /// nobody more than typing would.
    pub struct Button {
        /// What the button shows.
        label: String,
        /// What the press says. Only its first [`MAX_TEXT_BYTES`](Self::MAX_TEXT_BYTES) arrive.
        text: String,
    }
}

impl Button {
    /// The most that every platform carries with a press.
    pub const MAX_TEXT_BYTES: usize = 64;

    /// As much of the label as every platform shows, or else of the text.
    pub fn shown(&self) -> &str {
        let label = if self.label.trim().is_empty() { &self.text } else { &self.label };
        label.get(..label.floor_char_boundary(MAX_LABEL_BYTES)).unwrap_or_default()
    }

    /// As much of the button's text as arrives.
    pub fn data(&self) -> &str {
        self.text.get(..self.text.floor_char_boundary(Self::MAX_TEXT_BYTES)).unwrap_or_default()
    }
}
