//! A command's output as text of bounded size.

use std::fmt;

/// Keeps the first and the last `KEEP` bytes of a text.
#[derive(Debug, Default)]
pub(super) struct Output<const KEEP: usize> {
    head: String,
    omitted: usize,
    tail: String,
}

impl<const KEEP: usize> Output<KEEP> {
    pub(super) fn push(&mut self, text: &str) {
        let is_past_head = self.omitted > 0 || !self.tail.is_empty();
        let room = if is_past_head { 0 } else { KEEP - self.head.len() };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(head);
        self.tail.push_str(tail);
        let excess = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(KEEP));
        self.tail.drain(..excess);
        self.omitted += excess;
    }
}

impl<const KEEP: usize> fmt::Display for Output<KEEP> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { head, omitted: 0, tail } => write!(f, "{head}{tail}"),
            Self { head, omitted, tail } => write!(f, "{head}\n[{omitted} bytes omitted]\n{tail}"),
        }
    }
}

/// Takes the text out of `bytes`, and leaves a last character that the next read may complete.
pub(super) fn take_text(bytes: &mut Vec<u8>) -> String {
    let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    let whole: Vec<u8> = bytes.drain(..bytes.len() - unfinished).collect();
    String::from_utf8_lossy(&whole).into_owned()
}
