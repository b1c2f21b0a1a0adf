//! Server-sent events, at a bounded cost for a client that does not read them.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use cheliped_app::Share;
use futures::stream;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::visit::Visit;

/// Proxies hang up on a stream that is silent for as long as a tool may take.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const STALL: Duration = Duration::from_mins(1);
/// All that stays behind for a client that has been given up on.
const CHUNK_BYTES: usize = 32 << 10;

/// Where a protocol writes its events.
pub(crate) struct Sink {
    /// `None` marks the proper end.
    chunks: mpsc::Sender<Option<Bytes>>,
    share: Share,
}

/// The client has left, or does not read.
pub(crate) struct Gone;

impl Sink {
    pub(crate) async fn send(&self, event: &(impl Serialize + Sync)) -> Result<(), Gone> {
        self.write(format!("data: {}\n\n", serde_json::to_string(event).map_err(|_| Gone)?)).await
    }

    pub(crate) async fn write(&self, text: String) -> Result<(), Gone> {
        self.share.take(text.len());
        for chunk in text.as_bytes().chunks(CHUNK_BYTES) {
            self.chunks
                .send_timeout(Some(Bytes::copy_from_slice(chunk)), STALL)
                .await
                .map_err(|_| Gone)?;
        }
        self.share.give_back(text.len());
        Ok(())
    }

    /// Counts `bytes` as held for this client until the stream ends.
    pub(crate) fn hold(&self, bytes: usize) {
        self.share.take(bytes);
    }

    pub(crate) async fn close(self) -> Result<(), Gone> {
        self.chunks.send_timeout(None, STALL).await.map_err(|_| Gone)
    }
}

/// Responds with what `write` sends. It is dropped as soon as the client is gone. Unless it closes
/// the sink, the response breaks off, so that a client does not take a part for the whole.
pub(crate) fn respond<F>(visit: &Visit, write: impl FnOnce(Sink) -> F) -> Response
where
    F: Future<Output = Result<(), Gone>> + Send + 'static,
{
    let (chunks, receiver) = mpsc::channel(4);
    let share = visit.gateway.buffers().share();
    let (evicted, watched) = (share.evicted.clone(), chunks.clone());
    let writing = write(Sink { chunks, share });
    tokio::spawn(async move {
        tokio::select! {
            _ = writing => {}
            () = evicted.cancelled() => {}
            () = watched.closed() => {}
        }
    });
    let body = stream::try_unfold((receiver, visit.clone()), async |(mut receiver, visit)| {
        let chunk = match timeout(KEEP_ALIVE, receiver.recv()).await {
            Ok(chunk) => chunk.ok_or(io::ErrorKind::ConnectionAborted)?,
            Err(_) => Some(Bytes::from_static(b": working\n\n")),
        };
        io::Result::Ok(chunk.map(|chunk| (chunk, (receiver, visit))))
    });
    let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")];
    (headers, [("x-accel-buffering", "no")], Body::from_stream(body)).into_response()
}
