//! From text to the terms by which it is found.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use cheliped_types::text;
use rust_stemmers::{Algorithm, Stemmer};

const MAX_QUERY_WORDS: usize = 64;
/// Words that share this many letters are related, as "allergy" and "allergic" are, in any language.
const ROOT_CHARS: usize = 5;
const MONTHS: &str =
    "january february march april may june july august september october november december";
/// English words that say nothing about what is sought.
const FILLERS: &str = "a an and are as at be been but by did do does for from had has have he her his \
    how i if in is it its me my of on or our s she so t that the their them they this to was we were \
    what when where which who whom why will with would you your";

/// A hash, which takes less room in an index than its word.
pub(super) type Term = u64;

/// The two terms of a word.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Word {
    /// What the word's inflections share.
    pub(super) stem: Term,
    pub(super) root: Term,
}

/// Stems each word once.
#[derive(Default)]
pub(super) struct Lexicon(HashMap<String, Word>);

impl Lexicon {
    pub(super) fn words(&mut self, text: &str) -> Vec<Word> {
        split(&text.to_lowercase()).map(|word| self.word(word)).collect()
    }

    /// The distinct words of a query. Fillers count only if it has nothing else.
    pub(super) fn query(&mut self, query: &str) -> Vec<Word> {
        let query = query.to_lowercase();
        let is_filler = |word: &str| FILLERS.split(' ').any(|filler| filler == word);
        let has_more = !split(&query).all(is_filler);
        let words = split(&query).filter(|word| !(has_more && is_filler(word)));
        let mut words = Vec::from_iter(words.take(MAX_QUERY_WORDS).map(|word| self.word(word)));
        words.sort_unstable();
        words.dedup();
        words
    }

    /// The words of a note's name, with the month's name if that has a date.
    pub(super) fn name(&mut self, path: &Path) -> Vec<Word> {
        let name = path.strip_prefix("memory").map(|it| it.with_extension(""));
        let name = name.unwrap_or_default().to_string_lossy().into_owned();
        let parts = Vec::from_iter(name.split(|c: char| !c.is_alphanumeric()));
        let month = parts.array_windows().find_map(|[year, month]| {
            year.parse::<u16>().ok().filter(|_| year.len() == 4)?;
            MONTHS.split(' ').nth(month.parse::<usize>().ok()?.checked_sub(1)?)
        });
        self.words(&format!("{name} {}", month.unwrap_or_default()))
    }

    fn word(&mut self, word: &str) -> Word {
        if let Some(known) = self.0.get(word) {
            return *known;
        }
        let stem = match word.trim_end_matches(char::is_alphabetic).parse::<u32>() {
            // "3rd" and "03" are the same day.
            Ok(number) if number < 32 && word.len() <= 4 => number.to_string().into(),
            _ => Stemmer::create(Algorithm::English).stem(word),
        };
        let is_number = stem.starts_with(|c: char| c.is_numeric());
        let root = if is_number { &stem } else { text::prefix(&stem, ROOT_CHARS) };
        *self
            .0
            .entry(word.into())
            .or_insert(Word { stem: hash(&(0, &stem)), root: hash(&(1, root)) })
    }
}

fn hash(value: &impl Hash) -> Term {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The words of `text`. In a script that does not space them: each character and each pair.
fn split(text: &str) -> impl Iterator<Item = &str> {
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
