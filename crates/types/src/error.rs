use crate::text::preview;

/// Text that is not a value of the expected kind.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{found:?} is not {expected}")]
pub struct ParseError {
    found: String,
    expected: String,
}

impl ParseError {
    /// An error that reads "`found` is not `expected`". Only the first 80 characters of `found` are
    /// kept.
    pub fn new(found: &str, expected: impl Into<String>) -> Self {
        Self { found: preview(found, 80), expected: expected.into() }
    }
}
