use std::io::{self, BufRead, BufReader, Read as _};
use std::num::NonZeroUsize;

use cheliped_worker::{Tool, ToolContext, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::workspace::read_file;

const MAX_LINES: usize = 2000;
const MAX_BYTES: usize = 50 << 10;

/// The `read` tool: a text file of the workspace, up to 2000 lines or 50 KiB at a time.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Read;

/// The arguments of [`Read`].
#[derive(Debug, Deserialize, JsonSchema)]
pub struct ReadArgs {
    /// The file, relative to the workspace.
    #[serde(alias = "file_path")]
    path: String,
    /// The first line to show, from 1.
    offset: Option<usize>,
    /// The most lines to show.
    limit: Option<NonZeroUsize>,
}

impl Tool for Read {
    const NAME: &str = "read";
    const DESCRIPTION: &str = "Reads a text file in the workspace. Long files come in parts.";
    type Args = ReadArgs;

    async fn call(&self, args: ReadArgs, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let first = args.offset.unwrap_or(1).max(1);
        let limit = args.limit.map_or(MAX_LINES, |limit| limit.get().min(MAX_LINES));
        let text = read_file(context, args.path, move |workspace, path| {
            // Opening a pipe would wait for ever.
            if !workspace.metadata(path)?.is_file() {
                return Err(io::Error::other("it is not a file"));
            }
            lines(BufReader::new(workspace.open(path)?), first, limit)
        });
        Ok(text.await?.into())
    }
}

fn lines(mut file: impl BufRead, first: usize, limit: usize) -> io::Result<String> {
    for line in 1..first {
        if file.skip_until(b'\n')? == 0 || file.fill_buf()?.is_empty() {
            return Err(io::Error::other(format!("it ends at line {line}")));
        }
    }
    let (mut shown, mut next, mut note) = (Vec::new(), first, None);
    while note.is_none() && !file.fill_buf()?.is_empty() {
        let mut line = Vec::new();
        file.by_ref().take(MAX_BYTES as u64).read_until(b'\n', &mut line)?;
        if next - first == limit || shown.len() + line.len() > MAX_BYTES {
            note = Some(format!("[More lines follow. Read on with offset={next}.]"));
            break;
        }
        next += 1;
        if !line.ends_with(b"\n") && !file.fill_buf()?.is_empty() {
            note = Some(format!("\n[This line is cut. The next is at offset={next}.]"));
        }
        shown.extend(line);
    }
    if shown.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    Ok(String::from_utf8_lossy(&shown).into_owned() + &note.unwrap_or_default())
}
