//! From a response's bytes to a model's events, for any format.

use std::time::Duration;

use cheliped_http::sse;
use cheliped_plugin::{ModelError, ModelEvent, ModelStream};
use cheliped_types::FailureKind;
use cheliped_types::json::Rejoiner;
use futures::{StreamExt, stream};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::errors;

/// How long the end of a finished response's body is waited for, to reuse its connection.
const LINGER: Duration = Duration::from_millis(20);
const MAX_EVENT_BYTES: usize = 8 << 20;

/// What parts the events of a stream.
#[derive(PartialEq)]
pub(crate) enum Framing {
    ServerSentEvents,
    Lines,
}

/// One format's reading of a stream.
pub(crate) trait Decode: Send + 'static {
    const FRAMING: Framing = Framing::ServerSentEvents;

    /// Reads the data of one event.
    fn event(&mut self, data: &[u8], out: &mut Vec<ModelEvent>) -> Result<(), ModelError>;

    /// Called when the body has ended without a [`ModelEvent::Finished`].
    fn end(&mut self, _out: &mut Vec<ModelEvent>) {}
}

/// An event that cannot be read is an error: skipping it would silently change the answer.
pub(crate) fn parse<T: DeserializeOwned>(data: &[u8]) -> Result<T, ModelError> {
    serde_json::from_slice(data).map_err(|error| {
        ModelError::new(
            FailureKind::ServerError,
            format!("it sent an event that cannot be read ({error})"),
        )
    })
}

/// Reads an event of a format that tells them apart by `type`. Errors come with and without one.
/// `None` is the `[DONE]` that some proxies add to every format.
pub(crate) fn parse_typed<T: DeserializeOwned>(data: &[u8]) -> Result<Option<T>, ModelError> {
    #[derive(Deserialize)]
    struct Head {
        r#type: Option<String>,
        error: Option<Value>,
    }

    if data.trim_ascii() == b"[DONE]" {
        return Ok(None);
    }
    let head: Head = parse(data)?;
    if head.error.is_some() || head.r#type.as_deref() == Some("error") {
        return Err(errors::reported(None, &parse(data)?));
    }
    head.r#type.map(|_| parse(data)).transpose()
}

/// An empty piece is a keep-alive, not text.
pub(crate) fn push_text(text: Option<String>, out: &mut Vec<ModelEvent>) {
    out.extend(text.filter(|text| !text.is_empty()).map(ModelEvent::Text));
}

/// Counts the bytes of tool calls and reasoning that a decoder keeps until they are whole.
#[derive(Default)]
pub(crate) struct BufferedBytes(usize);

impl BufferedBytes {
    /// More bytes are progress. None are a keep-alive.
    pub(crate) fn add(
        &mut self,
        bytes: usize,
        out: &mut Vec<ModelEvent>,
    ) -> Result<(), ModelError> {
        self.0 += bytes;
        if self.0 > 8 << 20 {
            return Err(ModelError::new(FailureKind::Limit, "its response grew past 8 MiB"));
        }
        out.extend((bytes > 0).then_some(ModelEvent::Progress));
        Ok(())
    }
}

pub(crate) fn decode(response: Response, decoder: impl Decode) -> ModelStream {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    if content_type
        .is_some_and(|kind| kind.starts_with("application/json") || kind.starts_with("text/html"))
    {
        // Some servers report a failure as a plain body under status 200.
        return stream::once(async { Err(errors::response(response).await) }).boxed();
    }
    let reader = Reader {
        response,
        sse: sse::Decoder::new(MAX_EVENT_BYTES),
        line: Vec::new(),
        pairs: Rejoiner::default(),
        decoder,
    };
    let batches = stream::unfold(Some(reader), |reader| async {
        let mut reader = reader?;
        let mut events = Vec::new();
        let more = reader.read(&mut events).await;
        let reader = matches!(more, Ok(true)).then_some(reader);
        Some((stream::iter(events.into_iter().map(Ok).chain(more.err().map(Err))), reader))
    });
    batches.flatten().boxed()
}

struct Reader<D> {
    response: Response,
    sse: sse::Decoder,
    /// The line that has not ended yet.
    line: Vec<u8>,
    pairs: Rejoiner,
    decoder: D,
}

fn too_large() -> ModelError {
    ModelError::new(FailureKind::Limit, "it sent an event of more than 8 MiB")
}

impl<D: Decode> Reader<D> {
    fn lines(&mut self, chunk: &[u8]) -> Result<Vec<Vec<u8>>, ModelError> {
        let mut lines = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if self.line.len() > MAX_EVENT_BYTES {
                return Err(too_large());
            }
            lines.extend(piece.ends_with(b"\n").then(|| std::mem::take(&mut self.line)));
        }
        lines.retain(|line| !line.trim_ascii().is_empty());
        Ok(lines)
    }

    /// Reads one chunk of the body, and says whether to read another.
    async fn read(&mut self, out: &mut Vec<ModelEvent>) -> Result<bool, ModelError> {
        let chunk = self.response.chunk().await.map_err(errors::transport)?;
        let events = match &chunk {
            _ if D::FRAMING == Framing::Lines => self.lines(chunk.as_deref().unwrap_or(b"\n"))?,
            Some(bytes) => self.sse.feed(bytes).map_err(|_| too_large())?,
            // If the last event was cut short, its data will not parse.
            None => self.sse.finish().into_iter().collect(),
        };
        for data in events {
            self.decoder.event(&self.pairs.next(&data), out)?;
            if matches!(out.last(), Some(ModelEvent::Finished(_))) {
                let _ = tokio::time::timeout(LINGER, self.response.chunk()).await;
                return Ok(false);
            }
        }
        if chunk.is_none() {
            self.decoder.end(out);
        }
        Ok(chunk.is_some())
    }
}
