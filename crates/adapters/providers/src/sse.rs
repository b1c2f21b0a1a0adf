//! Server-sent events, with a cap on their size. Only `data` is kept: every format that we read
//! repeats the event's name inside it.

use cheliped_plugin::ModelError;
use cheliped_types::FailureKind;

const MAX_EVENT_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Sse {
    line: Vec<u8>,
    data: Vec<u8>,
    after_cr: bool,
}

impl Sse {
    /// Takes the next bytes, cut anywhere, and returns the data of the events that they complete.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, ModelError> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let rest_of_crlf = self.after_cr && piece == b"\n";
            self.after_cr = piece.ends_with(b"\r");
            if self.line.len() + self.data.len() + piece.len() > MAX_EVENT_BYTES {
                return Err(ModelError::new(
                    FailureKind::Limit,
                    "it sent an event of more than 8 MiB",
                ));
            }
            match piece {
                _ if rest_of_crlf => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(text);
                    events.extend(self.end_line());
                }
                text => self.line.extend_from_slice(text),
            }
        }
        Ok(events)
    }

    /// The last event, if the stream ended without the blank line after it. If it was cut short,
    /// its data will not parse.
    pub(crate) fn finish(&mut self) -> Option<Vec<u8>> {
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        if self.line.is_empty() {
            return Some(std::mem::take(&mut self.data))
                .filter(|data| !data.trim_ascii().is_empty());
        }
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        if let Some(value) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
            self.data.push(b'\n');
        }
        self.line.clear();
        None
    }
}
