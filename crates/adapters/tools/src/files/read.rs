use std::io::{self, BufRead, BufReader, Read as _};
use std::num::NonZeroUsize;

use cheliped_plugin::{Image, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::page::MAX_BYTES;
use super::path::ConfinedPath;
use super::{Call, Scope};

const MAX_LINES: usize = 2000;
const MAX_IMAGE_BYTES: usize = 20 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    #[serde(alias = "file_path")]
    path: String,
    /// First line, from 1.
    offset: Option<usize>,
    /// Most lines.
    limit: Option<NonZeroUsize>,
}

impl Call for Read {
    const NAME: &str = "read";
    const ONLY_READS: bool = true;
    const DESCRIPTION: &str = "Reads a text file or an image. Paths start at the workspace.";

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError> {
        scope.read(&self.path, |place| {
            let mut file = BufReader::new(place.open(&place.path)?);
            let head = file.fill_buf()?;
            if head.is_empty() {
                return Ok("(The file is empty.)".into());
            }
            // GIF's signature is three letters, with which a text may start too.
            let is_prose = head.starts_with(b"GIF") && !head.starts_with(b"GIF8");
            match infer::get(head).map(|format| format.mime_type()) {
                Some(mime) if Image::TYPES.contains(&mime) && !is_prose => image(place, mime),
                _ => Ok(lines(file, "offset", self.offset, self.limit)?.into()),
            }
        })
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
    mut file: impl BufRead,
    argument: &str,
    first: Option<usize>,
    limit: Option<NonZeroUsize>,
) -> io::Result<String> {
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
            return Err(io::Error::other("it is not UTF-8 text"));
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
