//! From a response's bytes to a model's events, for any format.

use std::time::Duration;

use cheliped_protocol::FailureKind;
use cheliped_worker::{ModelError, ModelEvent, ModelStream};
use futures::{StreamExt, stream};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;

use crate::errors;
use crate::sse::Sse;

/// How long the end of a finished response's body is waited for, to reuse its connection.
const LINGER: Duration = Duration::from_millis(20);

/// One format's reading of a stream.
pub(crate) trait Decode: Send + 'static {
    /// Reads the data of one event.
    fn event(&mut self, data: &[u8], out: &mut Vec<ModelEvent>) -> Result<(), ModelError>;

    /// Hears that the body has ended without a [`ModelEvent::Finished`].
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

pub(crate) fn decode(response: Response, decoder: impl Decode) -> ModelStream {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    if content_type
        .is_some_and(|kind| kind.starts_with("application/json") || kind.starts_with("text/html"))
    {
        // Some servers report a failure as a plain body under status 200.
        return stream::once(async { Err(errors::response(response).await) }).boxed();
    }
    let reader = Reader { response, sse: Sse::default(), decoder };
    let batches = stream::unfold(Some(reader), |reader| async {
        let (mut reader, mut events) = (reader?, Vec::new());
        let more = reader.read(&mut events).await;
        let reader = matches!(more, Ok(true)).then_some(reader);
        Some((stream::iter(events.into_iter().map(Ok).chain(more.err().map(Err))), reader))
    });
    batches.flatten().boxed()
}

struct Reader<D> {
    response: Response,
    sse: Sse,
    decoder: D,
}

impl<D: Decode> Reader<D> {
    /// Reads one chunk of the body, and says whether to read another.
    async fn read(&mut self, out: &mut Vec<ModelEvent>) -> Result<bool, ModelError> {
        let chunk = self.response.chunk().await.map_err(errors::transport)?;
        let events = match &chunk {
            Some(bytes) => self.sse.feed(bytes)?,
            None => self.sse.finish().into_iter().collect(),
        };
        for data in events {
            self.decoder.event(&data, out)?;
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
