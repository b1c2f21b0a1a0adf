//! Styled text without a tree, so that no depth of nesting in the source costs stack.

use std::rc::Rc;

/// One style.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Mark {
    Quote,
    /// A code block, with its language or an empty string.
    Fence(Rc<str>),
    Bold,
    Italic,
    Strike,
    Spoiler,
    Code,
    Link(Rc<str>),
}

impl Mark {
    /// Whether the mark covers whole lines.
    pub(super) fn is_block(&self) -> bool {
        matches!(self, Self::Quote | Self::Fence(_))
    }

    pub(super) fn is_code(&self) -> bool {
        matches!(self, Self::Code | Self::Fence(_))
    }
}

/// How many of their outer marks two styles have in common.
pub(super) fn shared(a: &[Mark], b: &[Mark]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// A stretch of a document in one style.
#[derive(Debug)]
pub(super) struct Run {
    /// The byte at which it ends.
    pub(super) end: usize,
    /// From the outermost inwards.
    pub(super) marks: Vec<Mark>,
    /// Whether the source had it as code, in which nothing is a mention or an address.
    pub(super) literal: bool,
}

/// What a reader sees, and the runs that cover it.
#[derive(Debug, Default)]
pub(super) struct Document {
    pub(super) text: String,
    pub(super) runs: Vec<Run>,
}

impl Document {
    pub(super) fn push(&mut self, text: &str, marks: &[Mark], literal: bool) {
        if text.is_empty() {
            return;
        }
        self.text.push_str(text);
        let end = self.text.len();
        match self.runs.last_mut() {
            Some(last) if last.marks == marks && last.literal == literal => last.end = end,
            _ => self.runs.push(Run { end, marks: marks.to_vec(), literal }),
        }
    }

    /// The text from byte `start` on.
    pub(super) fn since(&self, start: usize) -> &str {
        self.text.get(start..).unwrap_or_default()
    }

    /// Removes and returns the text from byte `start` on.
    pub(super) fn take(&mut self, start: usize) -> String {
        let taken = self.since(start).to_owned();
        self.text.truncate(self.text.len() - taken.len());
        self.runs.truncate(self.runs.partition_point(|run| run.end < start) + 1);
        if let Some(last) = self.runs.last_mut() {
            last.end = self.text.len();
        }
        taken
    }
}
