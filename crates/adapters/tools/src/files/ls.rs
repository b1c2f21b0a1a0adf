use std::ffi::OsStr;
use std::num::NonZeroUsize;

use cheliped_plugin::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::page::Page;
use super::walk::Listing;
use super::{Call, Scope};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Ls {
    path: Option<String>,
    limit: Option<NonZeroUsize>,
    /// Start after this name.
    after: Option<String>,
}

impl Call for Ls {
    const NAME: &str = "ls";
    const ONLY_READS: bool = true;
    const DESCRIPTION: &str = "Lists a folder.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        let listing = scope.read(self.path.as_deref().unwrap_or("."), Listing::shallow)?;
        let after = self.after.as_deref().map(|name| OsStr::new(name.trim_end_matches('/')));
        let mut page = Page::new(self.limit, 500);
        let mut last = String::new();
        for entry in listing.entries.iter().filter(|entry| entry.path.file_name() > after) {
            let name = entry.path.file_name().unwrap_or_default().display();
            let row = serde_json::to_string(&format!("{name}{}", entry.suffix()))?;
            if page.push(&row).is_err() {
                page.note(&format!("More follow. Go on with after={last}."));
                break;
            }
            last = row;
        }
        listing.note_gaps(&mut page);
        Ok(page.or("No entries.").into())
    }
}
