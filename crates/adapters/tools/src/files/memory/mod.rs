//! The agent's notes: `MEMORY.md`, and the Markdown under `memory/`.

mod rank;

use std::io::{self, BufReader};
use std::num::NonZeroUsize;
use std::path::{Component, Path};

use cheliped_plugin::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use self::rank::Ranking;
use super::page::Page;
use super::path::ConfinedPath;
use super::walk::Listing;
use super::{Call, Scope, read};

const MAIN_FILE: &str = "MEMORY.md";
const FOLDER: &str = "memory";
const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_TOTAL_BYTES: usize = 32 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Search {
    query: String,
    max_results: Option<NonZeroUsize>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Get {
    path: String,
    from: Option<usize>,
    lines: Option<NonZeroUsize>,
}

impl Call for Search {
    const NAME: &str = "memory_search";
    const ONLY_READS: bool = true;
    const DESCRIPTION: &str = "Searches your notes, MEMORY.md and memory/, by keywords. Use it to \
                               recall people, preferences and past work.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        refuse_in_company(scope)?;
        let mut ranking =
            Ranking::new(&self.query).ok_or_else(|| ToolError::new("the query has no words"))?;
        let listing = scope.read(FOLDER, |place| match Listing::deep(place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Listing::default()),
            listing => listing,
        })?;
        // Notes are named by date, so this order favours the newest in a tie and at the cap.
        let notes = listing.entries.iter().rev().filter(|entry| entry.kind.is_file());
        let notes = notes.map(|entry| entry.path.as_path()).filter(|path| is_note(path));
        let notes = [Path::new(MAIN_FILE)].into_iter().chain(notes);
        let skipped = scope.read(".", |place| feed(place, notes, &mut ranking))?;

        let mut page = Page::new(self.max_results, 6);
        for hit in ranking.best_first() {
            let row = format!(
                "{}#L{}-L{}\n{}\n",
                hit.path.display(),
                hit.first,
                hit.last,
                hit.text.trim_end()
            );
            if page.push(&row).is_err() {
                page.note("More match. Refine the query or raise maxResults.");
                break;
            }
        }
        if skipped > 0 {
            page.note(&format!("Notes skipped as unreadable or too much: {skipped}. Try grep."));
        }
        listing.note_gaps(&mut page);
        Ok(page.or("No matches.").into())
    }
}

/// Adds `notes` to `ranking`, and counts those that it has to leave out.
fn feed<'a>(
    place: &ConfinedPath,
    notes: impl Iterator<Item = &'a Path>,
    ranking: &mut Ranking<'a>,
) -> io::Result<usize> {
    let mut room = MAX_TOTAL_BYTES;
    let mut skipped = 0;
    for path in notes {
        place.go_on()?;
        match place.load(path, room.min(MAX_FILE_BYTES)) {
            Ok(bytes) => {
                room -= bytes.len();
                ranking.add(path, &String::from_utf8_lossy(&bytes));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(_) => skipped += 1,
        }
    }
    Ok(skipped)
}

impl Call for Get {
    const NAME: &str = "memory_get";
    const ONLY_READS: bool = true;
    const DESCRIPTION: &str = "Reads lines of a note that memory_search cited.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        refuse_in_company(scope)?;
        scope.read(&self.path, |place| {
            if !is_note(&place.path) {
                return Err(io::Error::other("it is neither MEMORY.md nor Markdown in memory/"));
            }
            let file = BufReader::new(place.open(&place.path)?);
            Ok(read::lines(file, "from", self.from, self.lines)?.into())
        })
    }
}

fn is_note(path: &Path) -> bool {
    path == Path::new(MAIN_FILE)
        || path.starts_with(FOLDER)
            && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            && path.components().all(|part| matches!(part, Component::Normal(_)))
}

fn refuse_in_company(scope: &Scope) -> Result<(), ToolError> {
    let refusal = || ToolError::new("memory is private, and this is a group or channel");
    scope.context.may_show_notes().then_some(()).ok_or_else(refusal)
}
