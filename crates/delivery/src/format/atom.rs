//! The pieces of a document between which a message may end.

use std::collections::VecDeque;

use unicode_segmentation::UnicodeSegmentation;

use super::document::{Document, Mark, shared};
use super::markup::is_web_address;
use super::{Format, Markup};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Grapheme,
    /// A bare web address, which a backslash would break.
    Address,
    /// A user, channel or emoji in the platform's own syntax.
    Mention,
}

/// What lies between two atoms, from the worst place for a cut to the best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Boundary {
    Grapheme,
    Space,
    Line,
    Paragraph,
}

/// Something visible, with the white space before it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Atom<'a> {
    pub(super) gap: &'a str,
    pub(super) text: &'a str,
    pub(super) kind: Kind,
    pub(super) marks: &'a [Mark],
    /// How many of the marks carry on from the atom before, across the gap.
    pub(super) continued: usize,
}

impl Atom<'_> {
    pub(super) fn boundary(&self) -> Boundary {
        let in_code = self.marks.iter().take(self.continued).any(Mark::is_code);
        match self.gap.matches('\n').count() {
            0 if self.gap.is_empty() => Boundary::Grapheme,
            0 => Boundary::Space,
            2.. if !in_code => Boundary::Paragraph,
            _ => Boundary::Line,
        }
    }

    /// What stands in for an atom too large for a message of its own. It gives up the least it
    /// can, and repeating it ends at single characters.
    pub(super) fn reduced(self) -> Vec<Self> {
        let continued = self.marks.len();
        let piece = |text| Self { text, kind: Kind::Grapheme, continued, ..self };
        if !self.gap.is_empty() {
            vec![Self { gap: "", ..self }]
        } else if self.kind != Kind::Address && !self.marks.is_empty() {
            vec![Self { marks: &[], continued: 0, ..self }]
        } else if self.kind != Kind::Grapheme {
            self.text.graphemes(true).map(piece).collect()
        } else {
            self.text.matches(|c: char| !c.is_whitespace()).map(piece).collect()
        }
    }
}

pub(super) fn atoms(document: &Document, format: Format) -> VecDeque<Atom<'_>> {
    let slice = |start, end| document.text.get(start..end).unwrap_or_default();
    let mut graphemes = document.text.grapheme_indices(true).peekable();
    let mut atoms = VecDeque::new();
    let (mut gap_start, mut searched) = (0, 0);
    let mut continued: &[Mark] = &[];
    for run in &document.runs {
        let linked = run.marks.iter().any(|mark| matches!(mark, Mark::Link(_)));
        continued = continued.get(..shared(continued, &run.marks)).unwrap_or_default();
        while let Some((start, grapheme)) = graphemes.next_if(|(start, _)| *start < run.end) {
            if grapheme.trim_start().is_empty() {
                continue;
            }
            let search = !run.literal && !linked && start >= searched;
            let found = search.then(|| whole(slice(start, run.end), format.markup)).flatten();
            if let Some((_, length)) = found {
                searched = start + length;
            }
            // What cannot stay whole anyway may as well fill the message before it.
            let found = found.filter(|(_, length)| *length <= format.max_units);
            let (kind, length) = found.unwrap_or((Kind::Grapheme, 0));
            let mut end = start + grapheme.len();
            while let Some((_, next)) = graphemes.next_if(|(at, _)| *at < start + length) {
                end += next.len();
            }
            atoms.push_back(Atom {
                gap: slice(gap_start, start),
                text: slice(start, end),
                kind,
                marks: &run.marks,
                continued: continued.len(),
            });
            (gap_start, continued) = (end, &run.marks);
        }
    }
    atoms
}

/// The kind and the length in bytes of what starts `text`, if it must be kept whole.
fn whole(text: &str, markup: Markup) -> Option<(Kind, usize)> {
    if is_web_address(text) {
        let end = text.find(|c: char| c.is_whitespace() || c == '<');
        return Some((Kind::Address, end.unwrap_or(text.len())));
    }
    Some((Kind::Mention, markup.mention(text)?))
}
