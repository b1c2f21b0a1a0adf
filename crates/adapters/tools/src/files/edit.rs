use std::io;
use std::ops::Range;

use cheliped_plugin::{ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Scope};

const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_EDITS: usize = 100;
const BOM: char = '\u{feff}';

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["edits", "path"]))]
pub(super) struct Edit {
    #[serde(alias = "file_path")]
    path: String,
    edits: Option<Vec<Replacement>>,
    // Many models are trained to put a single edit here.
    #[serde(alias = "old_string")]
    #[schemars(skip)]
    old_text: Option<String>,
    #[serde(alias = "new_string")]
    #[schemars(skip)]
    new_text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Replacement {
    #[serde(alias = "old_string")]
    old_text: String,
    #[serde(alias = "new_string")]
    new_text: String,
}

impl Call for Edit {
    const NAME: &str = "edit";
    const DESCRIPTION: &str =
        "Replaces exact text. Each oldText must occur once in the original file, without overlaps.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        let mut edits = self.edits.unwrap_or_default();
        match (self.old_text, self.new_text) {
            (Some(old_text), Some(new_text)) => edits.push(Replacement { old_text, new_text }),
            (None, None) => {}
            _ => return Err(ToolError::new("an edit needs both oldText and newText")),
        }
        if !(1..=MAX_EDITS).contains(&edits.len()) {
            return Err(ToolError::new(format!("give from 1 to {MAX_EDITS} edits")));
        }
        scope.write(&self.path, |place| {
            let text = String::from_utf8(place.load(&place.path, MAX_FILE_BYTES)?)
                .map_err(|_| io::Error::other("it is not UTF-8 text"))?;
            let edited = apply(&text, &edits)
                .map_err(|why| io::Error::other(format!("{why}. Nothing was changed.")))?;
            place.replace(edited.as_bytes())
        })?;
        Ok(format!("Edited {}.", self.path).into())
    }
}

/// Matches as if every line ended in LF, and leaves each byte outside the matches as it was.
fn apply(text: &str, edits: &[Replacement]) -> Result<String, String> {
    let plain = text.replace("\r\n", "\n");
    // The offsets in `plain` of the line ends that lost a CR.
    let crlfs = text.match_indices("\r\n").enumerate().map(|(earlier, (at, _))| at - earlier);
    let crlfs = Vec::from_iter(crlfs);
    let in_text = |offset: usize| offset + crlfs.partition_point(|&at| at < offset);
    let line_end = if crlfs.len() * 2 > plain.matches('\n').count() { "\r\n" } else { "\n" };
    // A model may copy the mark from what it read. The file's own stays in any case.
    let normal = |text: &str| text.trim_start_matches(BOM).replace("\r\n", "\n");

    let mut spans = Vec::new();
    for (number, edit) in (1..).zip(edits) {
        let span = find_once(&plain, &normal(&edit.old_text))
            .map_err(|why| format!("the oldText of edit {number} {why}"))?;
        spans.push((in_text(span.start)..in_text(span.end), number, edit));
    }
    spans.sort_by_key(|(span, ..)| span.start);

    let mut edited = String::new();
    let mut done = 0;
    for (span, number, edit) in spans {
        let kept = text.get(done..span.start);
        edited += kept.ok_or_else(|| format!("edit {number} overlaps another"))?;
        edited += &normal(&edit.new_text).replace('\n', line_end);
        done = span.end;
    }
    Ok(edited + text.get(done..).unwrap_or_default())
}

fn find_once(text: &str, wanted: &str) -> Result<Range<usize>, &'static str> {
    match text.find(wanted) {
        _ if wanted.is_empty() => Err("is empty"),
        None => find_loosely(text, wanted)
            .ok_or("is not in the file; it must match exactly, with its whitespace"),
        Some(at) if text.rfind(wanted) == Some(at) => Ok(at..at + wanted.len()),
        Some(_) => Err("occurs more than once; add some of the text around it"),
    }
}

/// The one match of `wanted` apart from what models get wrong when they copy.
fn find_loosely(text: &str, wanted: &str) -> Option<Range<usize>> {
    let (plain, origins) = typed(text);
    let (wanted, _) = typed(wanted);
    let at =
        plain.find(&wanted).filter(|&at| !wanted.is_empty() && plain.rfind(&wanted) == Some(at))?;
    let last = *origins.get(at + wanted.len() - 1)?;
    Some(*origins.get(at)?..text.ceil_char_boundary(last + 1))
}

/// `text` with a keyboard's quotes, dashes and spaces, and no blanks at the ends of lines. For each
/// of its bytes, where the character starts in `text`.
fn typed(text: &str) -> (String, Vec<usize>) {
    let mut plain = String::new();
    let mut origins = Vec::new();
    for (at, c) in text.char_indices() {
        if c == '\n' {
            plain.truncate(plain.trim_end_matches([' ', '\t']).len());
            origins.truncate(plain.len());
        }
        plain.push(match c {
            '‘' | '’' => '\'',
            '“' | '”' => '"',
            '‐'..='―' | '−' => '-',
            '\u{a0}' => ' ',
            other => other,
        });
        origins.resize(plain.len(), at);
    }
    (plain, origins)
}
