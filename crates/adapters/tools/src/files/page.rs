//! Bounded output.

use std::num::NonZeroUsize;

/// The most that one call shows, notes aside.
pub(super) const MAX_BYTES: usize = 50 << 10;

/// Rows of output, until there are too many of them or of their bytes.
pub(super) struct Page {
    text: String,
    rows_left: usize,
}

/// A row did not fit.
pub(super) struct Full;

impl Page {
    pub(super) fn new(limit: Option<NonZeroUsize>, default: usize) -> Self {
        Self { text: String::new(), rows_left: limit.map_or(default, NonZeroUsize::get) }
    }

    pub(super) fn push(&mut self, row: &str) -> Result<(), Full> {
        if self.rows_left == 0 || self.text.len() + row.len() >= MAX_BYTES {
            return Err(Full);
        }
        self.rows_left -= 1;
        self.text.extend([row, "\n"]);
        Ok(())
    }

    /// Says what is left out, and how to get at it.
    pub(super) fn note(&mut self, note: &str) {
        self.text.extend(["[", note, "]\n"]);
    }

    pub(super) fn or(mut self, if_empty: &str) -> String {
        if self.text.pop().is_some() { self.text } else { if_empty.into() }
    }
}
