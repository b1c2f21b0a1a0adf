//! Where each message ends.

use std::collections::VecDeque;

use super::atom::{Atom, Boundary};
use super::writer::Writer;
use super::{Chunk, ChunkMode, Format, Markup};

pub(super) fn pack(mut atoms: VecDeque<Atom<'_>>, format: Format) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    while !atoms.is_empty() {
        let fitting = fitting(&atoms, format);
        if fitting == 0 {
            let pieces = atoms.pop_front().map(Atom::reduced).unwrap_or_default();
            pieces.into_iter().rev().for_each(|piece| atoms.push_front(piece));
            continue;
        }
        let [mut text, mut plain] = writers(format);
        for atom in atoms.drain(..cut(&atoms, fitting, format.chunk_mode)) {
            text.write(&atom);
            plain.write(&atom);
        }
        chunks.push(Chunk { text: text.finish(), plain: plain.finish() });
    }
    chunks
}

fn writers(format: Format) -> [Writer; 2] {
    [format.markup, Markup::Plain].map(|markup| Writer::new(markup, format.markup))
}

/// How many of the first atoms fit into one message, both with markup and without.
fn fitting(atoms: &VecDeque<Atom<'_>>, format: Format) -> usize {
    let [mut text, mut plain] = writers(format);
    let overflow = atoms.iter().enumerate().position(|(index, atom)| {
        text.write(atom);
        plain.write(atom);
        let too_tall = format.max_lines.is_some_and(|max| text.lines() > max);
        text.units().max(plain.units()) > format.max_units
            || too_tall && index > 0 && atom.boundary() >= Boundary::Line
    });
    overflow.unwrap_or(atoms.len())
}

/// How many atoms to take: up to the last of the best boundaries within reach.
///
/// The first quarter is passed over. That spares the reader a heading sent alone, and bounds how
/// often an atom is measured.
fn cut(atoms: &VecDeque<Atom<'_>>, fitting: usize, mode: ChunkMode) -> usize {
    let best = match mode {
        ChunkMode::Length => Boundary::Line,
        ChunkMode::Newline => Boundary::Paragraph,
    };
    let rank = |index: &usize| atoms.get(*index).map_or(best, |atom| atom.boundary().min(best));
    (fitting.div_ceil(4)..=fitting).max_by_key(rank).unwrap_or(fitting)
}
