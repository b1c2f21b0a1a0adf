//! The process that parses one PDF.

use std::io::{self, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use std::{process, thread};

use pdf_extract::{Document, PlainTextOutput};

use super::Line;

const TIME: Duration = Duration::from_secs(20);
#[cfg(unix)]
const MEMORY_BYTES: u64 = 1 << 30;

/// Reads a PDF from the standard input, and prints its pages from `first` on.
pub(super) fn run(first: u32) -> ! {
    thread::spawn(|| {
        thread::sleep(TIME);
        process::exit(1)
    });
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, setrlimit};

        // It fails only where a limit is lower already, or the system has none.
        for (resource, most) in [(Resource::Data, MEMORY_BYTES), (Resource::Core, 0)] {
            let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
        }
    }
    process::exit(print_pages(first).is_err().into())
}

fn print_pages(first: u32) -> io::Result<()> {
    let mut file = Vec::new();
    io::stdin().read_to_end(&mut file)?;
    let document = match catch_unwind(|| open(&file)).unwrap_or(Err(Line::Damaged)) {
        Ok(document) => document,
        Err(why) => return print(&why),
    };
    let pages = document.get_pages();
    print(&if pages.is_empty() { Line::Damaged } else { Line::Pages(pages.len()) })?;
    for (&page, _) in pages.range(first..) {
        let mut text = String::new();
        let read =
            || pdf_extract::output_doc_page(&document, &mut PlainTextOutput::new(&mut text), page);
        let is_read = matches!(catch_unwind(AssertUnwindSafe(read)), Ok(Ok(())));
        print(&Line::Page(is_read.then_some(text)))?;
    }
    Ok(())
}

fn open(file: &[u8]) -> Result<Document, Line> {
    let mut document = Document::load_mem(file).map_err(|_| Line::Damaged)?;
    // Many files are encrypted only to forbid changes, and open with an empty password.
    if document.is_encrypted() && document.decrypt("").is_err() {
        return Err(Line::Locked);
    }
    Ok(document)
}

fn print(line: &Line) -> io::Result<()> {
    writeln!(io::stdout(), "\n{}", serde_json::to_string(line)?)
}
