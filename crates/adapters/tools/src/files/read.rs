use std::io::{self, BufRead, BufReader, Read as _};
use std::num::NonZeroUsize;
use std::path::Path;

use cheliped_plugin::{Image, ToolError, ToolOutput};
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::page::MAX_BYTES;
use super::path::ConfinedPath;
use super::{Call, Scope};
use crate::pdf::{self, Pages};

const MAX_LINES: usize = 2000;
const MAX_IMAGE_BYTES: usize = 20 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    #[serde(alias = "file_path")]
    path: String,
    /// First line or PDF page, from 1.
    offset: Option<usize>,
    /// Most lines or pages.
    limit: Option<NonZeroUsize>,
}

impl Call for Read {
    const NAME: &str = "read";
    const ONLY_READS: bool = true;
    const DESCRIPTION: &str = "Reads a text file, a PDF or an image. Paths start at the workspace.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        scope.read(&self.path, |place| {
            let mut file = BufReader::new(place.open(&place.path)?);
            let head = file.fill_buf()?;
            if head.is_empty() {
                return Ok("(The file is empty.)".into());
            }
            if pdf::is_pdf(head) {
                let pages = Pages { first: self.offset, limit: self.limit, max_chars: MAX_BYTES };
                return Ok(document(place, scope, pages)?.into());
            }
            // GIF's signature is three letters, with which a text may start too.
            let is_prose = head.starts_with(b"GIF") && !head.starts_with(b"GIF8");
            match infer::get(head).map(|format| format.mime_type()) {
                Some(mime) if Image::TYPES.contains(&mime) && !is_prose => image(place, mime),
                _ => {
                    Ok(with_base_dir(lines(file, "offset", self.offset, self.limit)?, place, scope)
                        .into())
                }
            }
        })
    }
}

fn document(place: &ConfinedPath, scope: &Scope, pages: Pages) -> io::Result<String> {
    let file = place.load(&place.path, pdf::MAX_FILE_BYTES)?;
    let excerpt = pdf::read(scope.files.config.pdf.as_ref(), &file, pages)?;
    let more =
        excerpt.next.map(|next| format!("\n[More pages follow. Read on with offset={next}.]"));
    Ok(excerpt.text + &more.unwrap_or_default())
}

/// Says what `{baseDir}` stands for in a skill. The text stays as it is, so that an edit matches it.
fn with_base_dir(text: String, place: &ConfinedPath, scope: &Scope) -> String {
    let root = place.readable_root.or(scope.context.workspace.as_deref()).unwrap_or(Path::new(""));
    let file = root.join(&place.path);
    match file.parent().filter(|_| file.ends_with("SKILL.md") && text.contains("{baseDir}")) {
        Some(folder) => format!("{}\n[{{baseDir}} is {}]", text.trim_end(), folder.display()),
        None => text,
    }
}

fn image(place: &ConfinedPath, mime_type: &str) -> io::Result<ToolOutput> {
    let bytes = place.load(&place.path, MAX_IMAGE_BYTES)?;
    let imagesize::ImageSize { width, height } =
        imagesize::blob_size(&bytes).map_err(|_| io::Error::other("it is a damaged image"))?;
    let mut output = ToolOutput::from(format!("An image of {width}x{height} pixels."));
    output.images.push(Image::new(mime_type, bytes));
    Ok(output)
}

/// One page of `file`. The note on a cut names `argument`, which gave `first`.
pub(super) fn lines(
    file: impl io::Read,
    argument: &str,
    first: Option<usize>,
    limit: Option<NonZeroUsize>,
) -> io::Result<String> {
    let mut file = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
    let first = first.unwrap_or(1).max(1);
    let limit = limit.map_or(MAX_LINES, |limit| limit.get().min(MAX_LINES));
    for line in 1..first {
        if file.skip_until(b'\n')? == 0 || file.fill_buf()?.is_empty() {
            return Err(io::Error::other(format!("it ends at line {line}")));
        }
    }
    let mut shown = String::new();
    let mut next = first;
    while !file.fill_buf()?.is_empty() {
        let mut line = Vec::new();
        // One character more than fits, so that the cut below meets only whole ones.
        file.by_ref().take(MAX_BYTES as u64 + 4).read_until(b'\n', &mut line)?;
        let line = String::from_utf8_lossy(&line);
        if next - first == limit || (next > first && shown.len() + line.len() > MAX_BYTES) {
            return Ok(format!("{shown}[More lines follow. Read on with {argument}={next}.]"));
        }
        if line.contains('\0') {
            return Err(io::Error::other("it is not text"));
        }
        shown.push_str(&line);
        next += 1;
        if shown.len() > MAX_BYTES {
            shown.truncate(shown.floor_char_boundary(MAX_BYTES));
            return Ok(format!(
                "{shown}\n[This line is cut. Any next one is at {argument}={next}.]"
            ));
        }
    }
    Ok(shown)
}
