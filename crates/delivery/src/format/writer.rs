//! One message in the making, which knows at every step how long it would be once closed.

use super::atom::{Atom, Kind};
use super::document::{Mark, shared};
use super::{Markup, units};

/// Keeps apart, unseen, characters that would mean something together.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

pub(super) struct Writer {
    markup: Markup,
    /// Whose broadcasts to defuse. A plain copy goes to the same platform as the styled one.
    platform: Markup,
    text: String,
    /// The open marks from the outermost inwards, and what closes each.
    marks: Vec<Mark>,
    closers: Vec<String>,
    /// Both include the closers.
    units: usize,
    lines: usize,
}

impl Writer {
    pub(super) fn new(markup: Markup, platform: Markup) -> Self {
        let marks = Vec::new();
        let closers = Vec::new();
        Self { markup, platform, text: String::new(), marks, closers, units: 0, lines: 1 }
    }

    pub(super) fn units(&self) -> usize {
        self.units
    }

    pub(super) fn lines(&self) -> usize {
        self.lines
    }

    /// Marks close before the gap and open after it: a delimiter must touch its text.
    pub(super) fn write(&mut self, atom: &Atom<'_>) {
        let first = self.text.is_empty();
        let blocks = atom.marks.iter().take_while(|mark| mark.is_block()).count();
        let (line_ends, indent) = match atom.gap.rsplit_once('\n') {
            Some((_, indent)) => (atom.gap.matches('\n').count(), indent),
            None if first && blocks == 0 => (0, ""),
            // A block resumes on a new line after an atom that had no room for it.
            None if !first && self.marks.len() < blocks => (1, atom.gap),
            None => (0, atom.gap),
        };
        let mut kept = shared(&self.marks, atom.marks).min(atom.continued);
        if line_ends > 0 && self.markup.is_punctuated() {
            kept = kept.min(blocks);
        }

        self.close_to(kept);
        if !first {
            let quoted = self.markup != Markup::Html && self.marks.contains(&Mark::Quote);
            self.push(&if quoted { "\n> " } else { "\n" }.repeat(line_ends));
        }
        self.open_to(blocks, atom.marks);
        self.push(indent);
        self.open_to(atom.marks.len(), atom.marks);
        match atom.kind {
            Kind::Mention => self.push(atom.text),
            Kind::Address => self.escape(&self.platform.defuse_address(atom.text), true, false),
            Kind::Grapheme => {
                let verbatim = atom.marks.iter().any(Mark::is_code);
                self.escape(atom.text, verbatim, first || line_ends > 0);
            }
        }
    }

    pub(super) fn finish(mut self) -> String {
        self.close_to(0);
        self.text
    }

    fn open_to(&mut self, depth: usize, marks: &[Mark]) {
        let outer = self.marks.len();
        for (index, mark) in marks.iter().enumerate().take(depth).skip(outer) {
            let (opener, closer) = self.markup.delimiters(mark);
            // The stars that end one style and start the next would be read as a single run.
            if index == outer && opener.starts_with('*') && self.text.ends_with('*') {
                self.push_char(ZERO_WIDTH_SPACE);
            }
            self.push(&opener);
            self.count(&closer);
            self.marks.push(mark.clone());
            self.closers.push(closer);
        }
    }

    fn close_to(&mut self, depth: usize) {
        self.marks.truncate(depth);
        self.text.extend(self.closers.drain(self.marks.len()..).rev());
    }

    /// In `verbatim` text, Discord would show a backslash instead of obeying it.
    fn escape(&mut self, text: &str, verbatim: bool, starts_line: bool) {
        for c in text.chars() {
            let special = "\\*_~`|[]".contains(c) || starts_line && "#>-".contains(c);
            match (self.markup, c) {
                (Markup::Html | Markup::Mrkdwn, '&') => self.push("&amp;"),
                (Markup::Html | Markup::Mrkdwn, '<') => self.push("&lt;"),
                (Markup::Html | Markup::Mrkdwn, '>') => self.push("&gt;"),
                (Markup::Markdown, _) if special && !verbatim => {
                    self.push_char('\\');
                    self.push_char(c);
                }
                // A third backtick would make a fence.
                (Markup::Mrkdwn | Markup::Markdown, '`') if self.text.ends_with("``") => {
                    self.push_char(ZERO_WIDTH_SPACE);
                    self.push_char(c);
                }
                _ => self.push_char(c),
            }
            self.defuse();
        }
    }

    /// Looks at the output, because a broadcast can come together from several runs.
    fn defuse(&mut self) {
        let mut broadcasts = self.platform.broadcasts().iter();
        if let Some(before) = broadcasts.find_map(|word| self.text.strip_suffix(word)) {
            // Every broadcast starts with a character of one byte.
            self.text.insert(before.len() + 1, ZERO_WIDTH_SPACE);
            self.units += ZERO_WIDTH_SPACE.len_utf16();
        }
    }

    fn push_char(&mut self, c: char) {
        self.push(c.encode_utf8(&mut [0; 4]));
    }

    fn push(&mut self, text: &str) {
        self.count(text);
        self.text.push_str(text);
    }

    fn count(&mut self, text: &str) {
        self.units += units(text);
        self.lines += text.bytes().filter(|byte| *byte == b'\n').count();
    }
}
