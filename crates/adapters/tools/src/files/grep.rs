use std::collections::VecDeque;
use std::io;
use std::num::NonZeroUsize;

use cheliped_plugin::{Secrets, ToolError, ToolOutput};
use cheliped_types::text;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::page::{Full, Page};
use super::path::ConfinedPath;
use super::walk::{Glob, Listing};
use super::{Call, Scope};

const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_TOTAL_BYTES: usize = 256 << 20;
const MAX_REGEX_BYTES: usize = 2 << 20;
const MAX_CONTEXT_LINES: usize = 10;
const MAX_LINE_CHARS: usize = 400;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
    literal: Option<bool>,
    /// Lines around each match.
    context: Option<usize>,
    limit: Option<NonZeroUsize>,
}

impl Call for Grep {
    const NAME: &str = "grep";
    const ONLY_READS: bool = true;
    const DESCRIPTION: &str = "Finds the lines of files that match a regex.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        let pattern =
            if self.literal == Some(true) { regex::escape(&self.pattern) } else { self.pattern };
        let search = Search {
            regex: RegexBuilder::new(&pattern)
                .case_insensitive(self.ignore_case == Some(true))
                .size_limit(MAX_REGEX_BYTES)
                .build()?,
            glob: Glob::new(self.glob.as_deref().filter(|glob| !glob.is_empty()).unwrap_or("*"))?,
            context: self.context.unwrap_or(0).min(MAX_CONTEXT_LINES),
            page: Page::new(self.limit, 100),
        };
        let path = self.path.as_deref().unwrap_or(".");
        scope.read(path, |place| Ok(search.run(place, &scope.context.secrets)?.into()))
    }
}

struct Search {
    regex: Regex,
    glob: Glob,
    context: usize,
    page: Page,
}

impl Search {
    fn run(mut self, place: &ConfinedPath, secrets: &Secrets) -> io::Result<String> {
        let listing = Listing::deep(place)?;
        let mut searched = 0;
        let mut skipped = 0;
        for entry in &listing.entries {
            place.go_on()?;
            if !entry.kind.is_file() || !self.glob.matches(place, entry) {
                continue;
            }
            let name = place.show(&entry.path);
            if searched > MAX_TOTAL_BYTES {
                self.page.note(&format!("The search stopped at {name}. Narrow the path or glob."));
                break;
            }
            let Ok(bytes) = place.load(&entry.path, MAX_FILE_BYTES) else {
                skipped += 1;
                continue;
            };
            searched += bytes.len();
            // Before a long line is cut, which could leave half of a key.
            let text = secrets.mask(encoding_rs::UTF_8.decode(&bytes).0);
            if !text.contains('\0') && self.file(&name, &text).is_err() {
                self.page.note("More match. Narrow the pattern, path or glob, or raise limit.");
                break;
            }
        }
        if skipped > 0 {
            let size = MAX_FILE_BYTES >> 20;
            self.page.note(&format!("Files skipped as unreadable or over {size} MiB: {skipped}."));
        }
        listing.note_gaps(&mut self.page);
        Ok(self.page.or("No matches."))
    }

    /// Adds a row for each match, with those lines around it that no other row has.
    fn file(&mut self, name: &str, text: &str) -> Result<(), Full> {
        let nearby = |(number, line)| format!("{name}-{number}- {}", excerpt(line, 0));
        let mut lines = (1_usize..).zip(text.lines()).peekable();
        let mut before = VecDeque::new();
        while let Some((number, line)) = lines.next() {
            let Some(found) = self.regex.find(line) else {
                before.push_back((number, line));
                if before.len() > self.context {
                    before.pop_front();
                }
                continue;
            };
            let after =
                std::iter::from_fn(|| lines.next_if(|(_, line)| !self.regex.is_match(line)));
            let mut row = Vec::from_iter(before.drain(..).map(nearby));
            row.push(format!("{name}:{number}: {}", excerpt(line, found.start())));
            row.extend(after.take(self.context).map(nearby));
            self.page.push(&row.join("\n"))?;
        }
        Ok(())
    }
}

/// `line`, or if it is long the part of it around the offset `at`.
fn excerpt(line: &str, at: usize) -> String {
    if text::prefix(line, MAX_LINE_CHARS) == line {
        return line.into();
    }
    let (head, rest) = line.split_at(line.floor_char_boundary(at.saturating_sub(100)));
    let shown = text::prefix(rest, MAX_LINE_CHARS);
    let mark = |is_cut| if is_cut { "[…]" } else { "" };
    [mark(!head.is_empty()), shown, mark(shown != rest)].concat()
}
