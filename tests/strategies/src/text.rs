//! Texts made of given pieces, damage to a text, and ways to cut one.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// Characters that change their length or their kind under trimming, case or encoding.
pub const AWKWARD: &[&str] = &[
    "\0", "\r", "\n", "\t", " ", "\u{85}", "\u{a0}", "\u{feff}", "\u{200d}", "\u{301}", "İ", "Σ",
    "\u{212a}", "ß", "🦀", "🇩", "\\", "\"", "'",
];

/// A text of up to `most` of `pieces`, one in forty of them repeated in a long run.
pub fn soup(pieces: &[&'static str], most: usize) -> BoxedStrategy<String> {
    let piece = (select(pieces.to_vec()), prop::bool::weighted(1.0 / 40.0))
        .prop_map(|(piece, is_long)| piece.repeat(if is_long { 70 } else { 1 }));
    vec(piece, 0..=most).prop_map(|pieces| pieces.concat()).boxed()
}

/// A few stretches to remove, repeat or replace, in a text of any length.
#[derive(Clone, Debug)]
pub struct Damage(Vec<Edit>);

#[derive(Clone, Debug)]
struct Edit {
    start: Index,
    length: usize,
    change: Change,
}

#[derive(Clone, Debug)]
enum Change {
    Remove,
    Replace(&'static str),
    Repeat(usize),
    CopyFrom(Index),
}

impl Damage {
    /// Returns `text` with the damage done.
    pub fn apply(&self, text: &str) -> String {
        let mut chars = Vec::from_iter(text.chars());
        for Edit { start, length, change } in &self.0 {
            let start = start.index(chars.len() + 1);
            let stretch = start..chars.len().min(start + length);
            let new = match change {
                Change::Remove => Vec::new(),
                Change::Replace(piece) => piece.chars().collect(),
                Change::Repeat(times) => chars[stretch.clone()].repeat(*times),
                Change::CopyFrom(source) => {
                    chars.iter().skip(source.index(chars.len() + 1)).take(12).copied().collect()
                }
            };
            chars.splice(stretch, new);
        }
        chars.into_iter().collect()
    }
}

/// One to four edits, which insert `pieces`, [`AWKWARD`] characters and parts of the text itself.
pub fn damage(pieces: &[&'static str]) -> BoxedStrategy<Damage> {
    let change = prop_oneof![
        Just(Change::Remove),
        select(pieces.to_vec()).prop_map(Change::Replace),
        select(AWKWARD).prop_map(Change::Replace),
        (2..5_usize).prop_map(Change::Repeat),
        any::<Index>().prop_map(Change::CopyFrom),
    ];
    let edit = (any::<Index>(), 0..8_usize, change).prop_map(|(start, length, change)| Edit {
        start,
        length,
        change,
    });
    vec(edit, 1..=4).prop_map(Damage).boxed()
}

/// The values of `text`, half of them with [`damage`].
pub fn sometimes_damaged(
    text: impl Strategy<Value = String> + 'static,
    pieces: &[&'static str],
) -> BoxedStrategy<String> {
    (text, option::of(damage(pieces)))
        .prop_map(|(text, damage)| match damage {
            Some(damage) => damage.apply(&text),
            None => text,
        })
        .boxed()
}

/// The lengths of the pieces to cut a sequence into. They repeat until the sequence ends.
#[derive(Clone, Debug)]
pub struct Cuts(Vec<usize>);

impl Cuts {
    /// Returns `items` in pieces, none of them empty.
    pub fn apply<T: Clone>(&self, mut items: &[T]) -> Vec<Vec<T>> {
        let mut pieces = Vec::new();
        for length in self.0.iter().cycle() {
            if items.is_empty() {
                break;
            }
            let (piece, rest) = items.split_at(items.len().min(*length));
            pieces.push(piece.to_vec());
            items = rest;
        }
        pieces
    }

    /// Returns `text` in pieces of whole characters, none of them empty.
    pub fn apply_to_text(&self, text: &str) -> Vec<String> {
        self.apply(&Vec::from_iter(text.chars())).into_iter().map(String::from_iter).collect()
    }
}

/// Cuts into pieces of up to 3, 20 or 200 items.
pub fn cuts() -> impl Strategy<Value = Cuts> {
    let lengths = |longest: usize| vec(1..=longest, 1..32);
    prop_oneof![lengths(200), lengths(20), lengths(3)].prop_map(Cuts)
}
