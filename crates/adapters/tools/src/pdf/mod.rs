//! Reading PDFs in a child process, since a crafted file can make a parser loop, recurse or inflate
//! without end, and only a process can be held to limits.

#[cfg(feature = "pdf")]
mod child;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

/// The first argument of a reader. The second is the first page that is wanted.
const ARGUMENT: &str = "--cheliped-read-pdf";
pub(crate) const MAX_FILE_BYTES: usize = 64 << 20;
const MAX_OUTPUT_BYTES: u64 = 32 << 20;
const DEFAULT_PAGES: usize = 20;

/// The program that takes the text out of PDFs, for `read` and `web_fetch`: this same one, started again.
///
/// Each reading has 20 seconds, and on Linux 1 GiB of memory.
#[derive(Debug, Clone, PartialEq)]
pub struct PdfReader {
    program: PathBuf,
}

/// A line of a reader's output.
#[derive(Serialize, Deserialize)]
enum Line {
    /// How many pages there are. It comes first.
    Pages(usize),
    /// The next page's text, unless that page is damaged.
    Page(Option<String>),
    Locked,
    Damaged,
}

impl PdfReader {
    /// Call this first in `main`. If the process has been started as a reader, it does that work
    /// and exits. Otherwise it returns the reader, or `None` if the program cannot find itself.
    #[cfg(feature = "pdf")]
    pub fn init() -> Option<Self> {
        let mut arguments = std::env::args_os().skip(1);
        if arguments.next().is_some_and(|first| first == ARGUMENT) {
            child::run(arguments.next().and_then(|page| page.to_str()?.parse().ok()).unwrap_or(1));
        }
        // That name still works once an upgrade has replaced the file.
        let own = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
        own.or_else(|| std::env::current_exe().ok()).map(Self::at)
    }

    /// Uses another `program`, which calls `init` as it starts.
    pub fn at(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into() }
    }
}

pub(crate) fn is_pdf(head: &[u8]) -> bool {
    head.trim_ascii_start().starts_with(b"%PDF-")
}

/// Which pages to show.
#[derive(Clone, Copy)]
pub(crate) struct Pages {
    pub(crate) first: Option<usize>,
    pub(crate) limit: Option<NonZeroUsize>,
    /// No further page is begun that would go beyond this.
    pub(crate) max_chars: usize,
}

/// Some pages of a PDF.
pub(crate) struct Excerpt {
    pub(crate) text: String,
    /// The first page that is left, if any is.
    pub(crate) next: Option<usize>,
}

/// Each reader may take a gibibyte, so only this many run at once.
static READERS: Semaphore = Semaphore::const_new(4);

/// The text of the `wanted` pages of `file`. Blocks.
pub(crate) fn read(reader: Option<&PdfReader>, file: &[u8], wanted: Pages) -> io::Result<Excerpt> {
    let reader =
        reader.ok_or_else(|| io::Error::other("it is a PDF, and no PDF reader is set up"))?;
    let _seat = Handle::try_current().map(|runtime| runtime.block_on(READERS.acquire()));
    let first = wanted.first.unwrap_or(1).max(1);
    let mut command = Command::new(&reader.program);
    command.args([ARGUMENT, &first.to_string()]).env_clear();
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // A reader takes all of its input before it writes. If it dies first, its silence says so.
    let _ = child.stdin.take().map(|mut input| input.write_all(file));
    let output = child.stdout.take().map(|it| BufReader::new(it.take(MAX_OUTPUT_BYTES)));
    let lines = output.into_iter().flat_map(|output| output.lines().map_while(Result::ok));
    // The parser prints remarks of its own.
    let excerpt = collect(lines.filter_map(|line| serde_json::from_str(&line).ok()), first, wanted);
    let _ = child.kill();
    child.wait()?;
    excerpt.map_err(io::Error::other)
}

fn collect(
    mut lines: impl Iterator<Item = Line>,
    first: usize,
    wanted: Pages,
) -> Result<Excerpt, String> {
    let count = match lines.next() {
        Some(Line::Pages(count)) if first <= count => count,
        Some(Line::Pages(count)) => return Err(format!("it ends at page {count}")),
        Some(Line::Locked) => return Err("it is a PDF that is locked with a password".into()),
        Some(_) => return Err("it is a damaged PDF".into()),
        None => return Err("it is a PDF that takes too much time or memory to open".into()),
    };
    let mut text = String::new();
    let mut pages = first..count + 1;
    let mut next = None;
    for page in pages.by_ref().take(wanted.limit.map_or(DEFAULT_PAGES, NonZeroUsize::get)) {
        let line = lines.next();
        let body = match &line {
            Some(Line::Page(Some(body))) if !body.trim().is_empty() => body.trim(),
            Some(Line::Page(Some(_))) => "(It has no text. It is blank, or a scan that needs OCR.)",
            Some(_) => "(It is damaged, and cannot be read.)",
            None => "(It takes too much time or memory to read.)",
        };
        let room = wanted.max_chars.saturating_sub(text.chars().count());
        let kept = cheliped_types::text::prefix(body, room);
        if kept != body && page > first {
            next = Some(page);
            break;
        }
        let cut = if kept == body { "" } else { "\n[The rest of this page is cut.]" };
        text += &format!("[Page {page} of {count}]\n{kept}{cut}\n\n");
        if line.is_none() {
            break;
        }
    }
    Ok(Excerpt { text: text.trim_end().into(), next: next.or(pages.next()) })
}
