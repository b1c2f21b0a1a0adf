//! The terms of notes, kept in memory. Each search looks at the files' sizes and times, and reads
//! only those that have changed. The index holds no text.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use parking_lot::Mutex;

use super::super::path::ConfinedPath;
use super::terms::{Lexicon, Term, Word};

const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_TOTAL_BYTES: usize = 32 << 20;
/// How many bytes of notes stay indexed, over all folders. Past that, the others are forgotten.
const MAX_KEPT_BYTES: usize = 64 << 20;
const MAX_PASSAGE_BYTES: usize = 1000;
/// A file that is this young may change again without its time showing it.
const CLOCK_GRAIN: Duration = Duration::from_secs(2);

type Notes = HashMap<PathBuf, Arc<Note>>;

/// The notes of each working folder.
#[derive(Default)]
pub(in crate::files) struct Index(Mutex<HashMap<PathBuf, Notes>>);

pub(super) struct Note {
    pub(super) path: PathBuf,
    pub(super) passages: Vec<Passage>,
    pub(super) terms: Bag,
    bytes: usize,
    /// `None` if the time does not prove that the file is unchanged.
    modified: Option<SystemTime>,
}

/// Some lines of a note.
pub(super) struct Passage {
    pub(super) lines: RangeInclusive<usize>,
    /// Where they are in the note's text.
    pub(super) span: Range<usize>,
    pub(super) terms: Bag,
}

/// How often a text has each term.
#[derive(Default)]
pub(super) struct Bag {
    counts: Box<[(Term, u32)]>,
    pub(super) words: usize,
}

impl Bag {
    fn new(words: &[Word], name: &[Word]) -> Self {
        let mut terms = Vec::from_iter(words.iter().chain(name).flat_map(|it| [it.stem, it.root]));
        terms.sort_unstable();
        let runs =
            terms.chunk_by(Term::eq).filter_map(|run| Some((*run.first()?, run.len() as u32)));
        Self { counts: runs.collect(), words: words.len() + name.len() }
    }

    pub(super) fn count(&self, term: Term) -> u32 {
        let index = self.counts.binary_search_by_key(&term, |(term, _)| *term).ok();
        index.and_then(|index| self.counts.get(index)).map_or(0, |(_, count)| *count)
    }
}

impl Index {
    /// The notes at `paths` in `folder` as they are now, and how many had to be left out.
    pub(super) fn refresh<'a>(
        &self,
        folder: &Path,
        place: &ConfinedPath,
        paths: impl Iterator<Item = &'a Path>,
    ) -> io::Result<(Vec<Arc<Note>>, usize)> {
        let mut known = self.0.lock().get(folder).cloned().unwrap_or_default();
        let (mut notes, mut skipped, mut room) = (Vec::new(), 0, MAX_TOTAL_BYTES);
        let mut lexicon = Lexicon::default();
        for path in paths {
            place.go_on()?;
            match Note::current(place, path, known.remove(path), room, &mut lexicon) {
                Ok(note) => {
                    room = room.saturating_sub(note.bytes);
                    notes.push(note);
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(_) => skipped += 1,
            }
        }
        let mut all = self.0.lock();
        all.remove(folder);
        if all.values().flat_map(Notes::values).map(|it| it.bytes).sum::<usize>()
            > MAX_KEPT_BYTES - MAX_TOTAL_BYTES
        {
            all.clear();
        }
        if !notes.is_empty() {
            all.insert(
                folder.into(),
                notes.iter().map(|it| (it.path.clone(), it.clone())).collect(),
            );
        }
        Ok((notes, skipped))
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index").finish_non_exhaustive()
    }
}

pub(super) fn text(place: &ConfinedPath, path: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&place.load(path, MAX_FILE_BYTES)?).0.into_owned())
}

impl Note {
    fn current(
        place: &ConfinedPath,
        path: &Path,
        known: Option<Arc<Self>>,
        room: usize,
        lexicon: &mut Lexicon,
    ) -> io::Result<Arc<Self>> {
        let found = place.dir.metadata(path)?;
        let bytes = usize::try_from(found.len()).ok().filter(|bytes| *bytes <= room);
        let bytes = bytes.ok_or(io::ErrorKind::FileTooLarge)?;
        let modified = found.modified()?.into_std();
        if let Some(known) = known.filter(|it| (it.bytes, it.modified) == (bytes, Some(modified))) {
            return Ok(known);
        }
        let modified = Some(modified).filter(|at| at.elapsed().is_ok_and(|age| age > CLOCK_GRAIN));
        let (text, name) = (text(place, path)?, lexicon.name(path));
        let (mut passages, mut all) = (passages(&text), Vec::new());
        for passage in &mut passages {
            let words = lexicon.words(text.get(passage.span.clone()).unwrap_or_default());
            passage.terms = Bag::new(&words, &name);
            all.extend(words);
        }
        Ok(Self { path: path.into(), passages, terms: Bag::new(&all, &name), bytes, modified }
            .into())
    }
}

/// Splits `note` before each heading, and wherever a passage would grow too long.
fn passages(note: &str) -> Vec<Passage> {
    let mut passages = Vec::<Passage>::new();
    let mut end = 0;
    for (number, line) in (1..).zip(note.split_inclusive('\n')) {
        for piece in pieces(line) {
            let span = end..end + piece.len();
            end = span.end;
            let has_room = |open: &&mut Passage| end - open.span.start <= MAX_PASSAGE_BYTES;
            match passages.last_mut().filter(has_room).filter(|_| !piece.starts_with('#')) {
                Some(open) => (open.span.end, open.lines) = (end, *open.lines.start()..=number),
                None => {
                    passages.push(Passage { lines: number..=number, span, terms: Bag::default() })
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
