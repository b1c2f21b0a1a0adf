//! BM25 over passages. There is no index to go stale: each query reads the notes.

use std::path::Path;

const MAX_TERMS: usize = 64;
const MAX_PASSAGE_BYTES: usize = 1000;
/// BM25's `k1`: how soon repeats of a term stop counting.
const SATURATION: f64 = 1.2;
/// BM25's `b`: how much a passage's length counts against it.
const LENGTH_WEIGHT: f64 = 0.75;

pub(super) struct Ranking<'a> {
    /// The query's terms, sorted.
    terms: Vec<String>,
    hits: Vec<Hit<'a>>,
    passages: u32,
    total_length: u32,
}

/// Some lines of a note.
pub(super) struct Passage<'a> {
    pub(super) path: &'a Path,
    pub(super) first: usize,
    pub(super) last: usize,
    pub(super) text: String,
}

struct Hit<'a> {
    passage: Passage<'a>,
    /// How often the passage has each of the query's terms.
    counts: Vec<u16>,
    /// How many terms the passage has in all.
    length: u32,
}

impl<'a> Ranking<'a> {
    /// `None` if `query` has no terms.
    pub(super) fn new(query: &str) -> Option<Self> {
        let query = query.to_lowercase();
        let mut terms = Vec::from_iter(terms(&query).take(MAX_TERMS).map(String::from));
        terms.sort_unstable();
        terms.dedup();
        (!terms.is_empty()).then(|| Self { terms, hits: Vec::new(), passages: 0, total_length: 0 })
    }

    pub(super) fn add(&mut self, path: &'a Path, note: &str) {
        for passage in passages(path, note) {
            let mut counts = vec![0; self.terms.len()];
            let mut length = 0;
            for term in terms(&passage.text.to_lowercase()) {
                let wanted = self.terms.binary_search_by(|wanted| wanted.as_str().cmp(term));
                if let Some(count) = wanted.ok().and_then(|index| counts.get_mut(index)) {
                    *count += 1;
                }
                length += 1;
            }
            self.passages += 1;
            self.total_length += length;
            if counts.iter().any(|&count| count > 0) {
                self.hits.push(Hit { passage, counts, length });
            }
        }
    }

    /// The passages that have any of the terms. Equals stay in the order in which they came.
    pub(super) fn best_first(self) -> impl Iterator<Item = Passage<'a>> {
        let passages = f64::from(self.passages);
        let mean_length = f64::from(self.total_length) / passages;
        let rarities = Vec::from_iter((0..self.terms.len()).map(|term| {
            let holders = self.hits.iter().filter(|hit| hit.counts.get(term) != Some(&0));
            ((passages + 1.0) / (holders.count() as f64 + 0.5)).ln()
        }));
        let mut scored = Vec::from_iter(self.hits.into_iter().map(|hit| {
            let bulk = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * f64::from(hit.length) / mean_length;
            let weights =
                hit.counts.into_iter().map(f64::from).map(|n| n / (n + SATURATION * bulk));
            let score: f64 = weights.zip(&rarities).map(|(weight, rarity)| weight * rarity).sum();
            (score, hit.passage)
        }));
        scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        scored.into_iter().map(|(_, passage)| passage)
    }
}

/// Splits `note` before each heading, and wherever a passage would grow too long.
fn passages<'a>(path: &'a Path, note: &str) -> Vec<Passage<'a>> {
    let mut passages = Vec::<Passage>::new();
    for (number, line) in (1..).zip(note.split_inclusive('\n')) {
        for piece in pieces(line) {
            let open = passages.last_mut().filter(|open| {
                !piece.starts_with('#') && open.text.len() + piece.len() <= MAX_PASSAGE_BYTES
            });
            match open {
                Some(open) => {
                    open.text.push_str(piece);
                    open.last = number;
                }
                None => {
                    passages.push(Passage { path, first: number, last: number, text: piece.into() })
                }
            }
        }
    }
    passages
}

/// `line` in parts that each fit a passage, split between words where it has any.
fn pieces(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (fits, rest) = line.split_at(line.floor_char_boundary(MAX_PASSAGE_BYTES));
        let gap = fits.rfind(' ').filter(|_| !rest.is_empty());
        let piece;
        (piece, line) = line.split_at(gap.map_or(fits.len(), |gap| gap + 1));
        (!piece.is_empty()).then_some(piece)
    })
}

/// The words of `text`. In a script that does not space them: each character and each pair.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() || is_unspaced(c));
    let grams = text.split(|c| !is_unspaced(c)).flat_map(|run| {
        let starts = run.char_indices().map(|(at, _)| run.split_at(at).1);
        starts.flat_map(|rest| {
            rest.char_indices().take(2).map(move |(at, c)| rest.split_at(at + c.len_utf8()).0)
        })
    });
    words.filter(|word| !word.is_empty()).chain(grams)
}

fn is_unspaced(c: char) -> bool {
    matches!(
        c,
        '\u{e00}'..='\u{eff}' // Thai and Lao
            | '\u{3040}'..='\u{30ff}' // kana
            | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}' // Han
            | '\u{ac00}'..='\u{d7af}' // Hangul, whose words carry their particles
    )
}
