//! BM25 over passages, each helped by how well its whole note matches.

use std::sync::Arc;

use super::index::{Bag, Note, Passage};
use super::terms::{Term, Word};

/// BM25's `k1`: how soon repeats of a term stop counting.
const SATURATION: f64 = 1.2;
/// BM25's `b`: how much a text's length counts against it.
const LENGTH_WEIGHT: f64 = 0.75;
/// What a word counts that has only its root in common with the query's.
const ROOT_WEIGHT: f64 = 0.25;
/// The subject is often named in other lines than the answer.
const NOTE_WEIGHT: f64 = 0.3;

/// The passages that have any of `words`. Equals stay in the order in which they came.
pub(super) fn best_first<'a>(
    notes: &'a [Arc<Note>],
    words: &[Word],
) -> impl Iterator<Item = (&'a Note, &'a Passage)> {
    let terms =
        Vec::from_iter(words.iter().flat_map(|it| [(it.stem, 1.0), (it.root, ROOT_WEIGHT)]));
    let of_notes = scores(notes.iter().map(|note| &note.terms).collect(), &terms);
    let passages = Vec::from_iter(notes.iter().zip(of_notes).flat_map(|(note, score)| {
        note.passages.iter().map(move |passage| (&**note, passage, score))
    }));
    let own = scores(passages.iter().map(|(_, passage, _)| &passage.terms).collect(), &terms);
    let hits = passages.into_iter().zip(own).filter(|(_, own)| *own > 0.0);
    let mut hits = Vec::from_iter(
        hits.map(|((note, passage, of_note), own)| (own + NOTE_WEIGHT * of_note, note, passage)),
    );
    hits.sort_by(|(a, ..), (b, ..)| b.total_cmp(a));
    hits.into_iter().map(|(_, note, passage)| (note, passage))
}

/// The score of each of `texts` for the weighted `terms`.
fn scores(texts: Vec<&Bag>, terms: &[(Term, f64)]) -> Vec<f64> {
    let total = texts.len() as f64;
    let mean_words = texts.iter().map(|text| text.words).sum::<usize>().max(1) as f64 / total;
    let mut scores = vec![0.0; texts.len()];
    for &(term, weight) in terms {
        let counts = Vec::from_iter(texts.iter().map(|text| f64::from(text.count(term))));
        let holders = counts.iter().filter(|count| **count > 0.0).count();
        let rarity = ((total + 1.0) / (holders as f64 + 0.5)).ln();
        for ((score, count), text) in scores.iter_mut().zip(counts).zip(&texts) {
            let bulk = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * text.words as f64 / mean_words;
            *score += weight * rarity * count / (count + SATURATION * bulk);
        }
    }
    scores
}
