//! Our parsers on inputs that a seed decides: drawn from a grammar, and often damaged afterwards.

mod chunks;
mod directives;
mod json;
mod keys;
mod params;
#[cfg(unix)]
mod shell;
mod streams;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use tokio::runtime::{Builder, Runtime};

pub(crate) use self::json::Grammar;

/// Characters that change their length or their kind under trimming, case or encoding.
const AWKWARD: &[&str] = &[
    "\0", "\r", "\n", "\t", " ", "\u{85}", "\u{a0}", "\u{feff}", "\u{200d}", "\u{301}", "İ", "Σ",
    "\u{212a}", "ß", "🦀", "🇩", "\\", "\"", "'",
];

/// Checks what `generate` makes of each seed in `CHELIPED_SEEDS`, or else of the first `quick`.
pub(crate) fn fuzz<T: Debug>(
    quick: u64,
    generate: impl Fn(&mut Rng) -> T,
    mut check: impl FnMut(&T),
) {
    let range = std::env::var("CHELIPED_SEEDS").unwrap_or(format!("0..{quick}"));
    let (first, end) = range.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let input = generate(&mut Rng::with_seed(seed));
        if catch_unwind(AssertUnwindSafe(|| check(&input))).is_err() {
            panic!("seed {seed} failed, and replays with `cargo xtask fuzz 1 {seed}`: {input:?}");
        }
    }
    println!("{}: seeds {range} held", std::thread::current().name().unwrap_or_default());
}

pub(crate) fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

/// Up to `most` of `pieces`, now and then in a long run.
fn soup(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    let count = random.usize(..=most);
    let piece = |_| pick(random, pieces).repeat(if random.u8(..40) == 0 { 70 } else { 1 });
    (0..count).map(piece).collect()
}

/// `text` with a few stretches removed, repeated, moved or replaced.
pub(crate) fn mutate(random: &mut Rng, text: &str, pieces: &[&str]) -> String {
    let mut chars = Vec::from_iter(text.chars());
    for _ in 0..random.usize(1..=4) {
        let start = random.usize(..=chars.len());
        let stretch = start..chars.len().min(start + random.usize(..8));
        let new: Vec<_> = match random.u8(..5) {
            0 => Vec::new(),
            1 => chars[stretch.clone()].repeat(random.usize(2..5)),
            2 => chars.iter().skip(random.usize(..=chars.len())).take(12).copied().collect(),
            3 => pick(random, AWKWARD).chars().collect(),
            _ => pick(random, pieces).chars().collect(),
        };
        chars.splice(stretch, new);
    }
    chars.into_iter().collect()
}

/// `items` in pieces, none of them empty.
fn cut<T: Clone>(random: &mut Rng, mut items: &[T]) -> Vec<Vec<T>> {
    let (mut pieces, longest) = (Vec::new(), pick(random, &[3, 20, 200]));
    while !items.is_empty() {
        let length = random.usize(1..=longest).min(items.len());
        pieces.push(items.split_off(..length).unwrap().to_vec());
    }
    pieces
}
