//! The agent's notes: `MEMORY.md`, and the Markdown under `memory/`.

mod index;
mod rank;
mod terms;

use std::io;
use std::num::NonZeroUsize;
use std::path::{Component, Path};

use cheliped_plugin::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use self::index::Index;
use self::terms::Lexicon;
use super::page::Page;
use super::walk::Listing;
use super::{Call, Scope, read};

const MAIN_FILE: &str = "MEMORY.md";
const FOLDER: &str = "memory";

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
    const DESCRIPTION: &str = "Searches your notes, MEMORY.md and memory/, by words or dates. Use it to \
                               recall people, preferences and past work.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        refuse_in_company(scope)?;
        let words = Lexicon::default().query(&self.query);
        if words.is_empty() {
            return Err(ToolError::new("the query has no words"));
        }
        let listing = scope.read(FOLDER, |place| match Listing::deep(place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Listing::default()),
            listing => listing,
        })?;
        // Notes are named by date, so this order favours the newest in a tie and at the cap.
        let notes = listing.entries.iter().rev().filter(|entry| entry.kind.is_file());
        let notes = notes.map(|entry| entry.path.as_path()).filter(|path| is_note(path));
        let notes = [Path::new(MAIN_FILE)].into_iter().chain(notes);
        let folder = scope.context.workspace.as_deref().unwrap_or(Path::new(""));
        let (notes, skipped) =
            scope.read(".", |place| scope.files.notes.refresh(folder, place, notes))?;

        let mut page = Page::new(self.max_results, 6);
        for (note, passage) in rank::best_first(&notes, &words) {
            // The note may have changed this very moment.
            let Ok(text) = scope.read(".", |place| index::text(place, &note.path)) else {
                continue;
            };
            let Some(text) = text.get(passage.span.clone()) else { continue };
            let (path, first, last) =
                (note.path.display(), passage.lines.start(), passage.lines.end());
            let row = format!("{path}#L{first}-L{last}\n{}\n", text.trim_end());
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
            let file = place.open(&place.path)?;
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
