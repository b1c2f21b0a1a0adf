use std::num::NonZeroUsize;

use cheliped_plugin::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::page::Page;
use super::walk::{Glob, Listing};
use super::{Call, Scope};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Find {
    pattern: String,
    path: Option<String>,
    limit: Option<NonZeroUsize>,
}

impl Call for Find {
    const NAME: &str = "find";
    const ONLY_READS: bool = true;
    const DESCRIPTION: &str = "Finds files by a glob, such as *.md or src/**/*.rs.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        let glob = Glob::new(&self.pattern)?;
        scope.read(self.path.as_deref().unwrap_or("."), |place| {
            let listing = Listing::deep(place)?;
            let mut page = Page::new(self.limit, 1000);
            for entry in listing.entries.iter().filter(|entry| glob.matches(place, entry)) {
                if page.push(&(place.show(&entry.path) + entry.suffix())).is_err() {
                    page.note("More match. Narrow the pattern or path, or raise limit.");
                    break;
                }
            }
            listing.note_gaps(&mut page);
            Ok(page.or("No matches.").into())
        })
    }
}
