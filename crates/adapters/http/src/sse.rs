//! A decoder for [server-sent events](https://html.spec.whatwg.org/multipage/server-sent-events.html)
//! that bounds their size and does no I/O.

use std::mem;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Turns the chunks of a `text/event-stream` body into the data of its events.
///
/// A chunk may end anywhere, even inside a character or a CRLF. An event's `data` lines are joined
/// with line feeds. Other fields, comments and events with blank data are dropped.
///
/// ```
/// use cheliped_http::sse::Decoder;
///
/// let mut decoder = Decoder::new(1 << 20);
/// assert_eq!(decoder.feed(b"data: one\n\nda")?, [b"one"]);
/// assert!(decoder.feed(b"ta: two")?.is_empty());
/// assert_eq!(decoder.finish(), Some(b"two".to_vec()));
/// # Ok::<(), cheliped_http::sse::EventTooLarge>(())
/// ```
#[derive(Debug)]
pub struct Decoder {
    max_event_bytes: usize,
    /// The line that has not ended yet.
    line: Vec<u8>,
    /// The data lines of the current event, each followed by a line feed.
    data: Vec<u8>,
    is_after_cr: bool,
}

/// An event has outgrown the limit of its [`Decoder`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("an event has more than {max_event_bytes} bytes")]
#[non_exhaustive]
pub struct EventTooLarge {
    /// The limit that was exceeded.
    pub max_event_bytes: usize,
}

impl Decoder {
    /// Creates a decoder that buffers at most `max_event_bytes`, counting an event's data so far
    /// and the line that is being read.
    pub fn new(max_event_bytes: usize) -> Self {
        Self { max_event_bytes, line: Vec::new(), data: Vec::new(), is_after_cr: false }
    }

    /// Takes the next chunk of the body, and returns the data of each event that it completes.
    ///
    /// # Errors
    ///
    /// Fails as soon as an event exceeds the limit. The rest of the stream cannot be decoded then.
    pub fn feed(&mut self, chunk: &[u8]) -> Result<Vec<Vec<u8>>, EventTooLarge> {
        let mut events = Vec::new();
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let is_rest_of_crlf = self.is_after_cr && piece == b"\n";
            self.is_after_cr = piece.ends_with(b"\r");
            if self.line.len() + self.data.len() + piece.len() > self.max_event_bytes {
                return Err(EventTooLarge { max_event_bytes: self.max_event_bytes });
            }
            match piece {
                _ if is_rest_of_crlf => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(text);
                    events.extend(self.end_line());
                }
                text => self.line.extend_from_slice(text),
            }
        }
        Ok(events)
    }

    /// Returns the data of the last event, if the body ended before the blank line that closes it.
    ///
    /// Some servers leave out that line, but a broken connection looks the same. So call this only
    /// if cut data can be told from whole data, as with a JSON object. Otherwise drop the decoder,
    /// which discards the event as the standard does.
    pub fn finish(&mut self) -> Option<Vec<u8>> {
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        if self.line.is_empty() {
            let mut data = mem::take(&mut self.data);
            data.pop();
            return Some(data).filter(|data| !data.trim_ascii().is_empty());
        }
        let line = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line);
        if let Some(value) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
            self.data.push(b'\n');
        }
        self.line.clear();
        None
    }
}
