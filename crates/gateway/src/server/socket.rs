//! The WebSocket itself. It is not axum's, whose one size limit would let a stranger send as much
//! as a client that has logged in.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures::{SinkExt, Stream, StreamExt};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message, Utf8Bytes};

use super::fragments::Incoming;
use cheliped_app::{Buffers, Share};

pub(super) const MAX_FRAME_BYTES: usize = 25 << 20;
const MAX_HANDSHAKE_BYTES: usize = 64 << 10;
/// How long a client gets to take the close frame.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) type Socket = WebSocketStream<Metered>;

/// Why a connection is closed.
#[derive(Debug, Clone, Copy)]
pub(super) struct Close(pub(super) CloseCode, pub(super) &'static str);

impl Close {
    pub(super) const GONE: Self = Self(CloseCode::Normal, "");
    pub(super) const SLOW: Self = Self(CloseCode::Policy, "slow consumer");
    pub(super) const RESTART: Self = Self(CloseCode::Restart, "gateway restarting");
}

/// The response that accepts `request` as a WebSocket, and the socket once that is sent.
pub(super) fn accept(
    request: &mut Request,
    buffers: &Buffers,
) -> Option<(Response, impl Future<Output = Option<Socket>> + use<>)> {
    let response = create_response_with_body(request, Body::empty).ok()?;
    let upgrade = request.extensions_mut().remove::<OnUpgrade>()?;
    let config = WebSocketConfig::default()
        .read_buffer_size(4 << 10)
        .write_buffer_size(32 << 10)
        .max_message_size(Some(MAX_FRAME_BYTES))
        .max_frame_size(Some(MAX_FRAME_BYTES));
    let share = Arc::new(buffers.share());
    Some((response, async move {
        let incoming = Incoming::new(TokioIo::new(upgrade.await.ok()?), share, MAX_FRAME_BYTES);
        let io = Metered { incoming, allowance: Some(MAX_HANDSHAKE_BYTES) };
        Some(WebSocketStream::from_raw_socket(io, Role::Server, Some(config)).await)
    }))
}

/// The next text that the client sends.
pub(super) async fn receive(
    socket: &mut (impl Stream<Item = Result<Message, Error>> + Unpin),
) -> Result<Utf8Bytes, Close> {
    let not_text = Close(CloseCode::Invalid, "frames must be UTF-8 text");
    loop {
        return match socket.next().await.ok_or(Close::GONE)? {
            Ok(Message::Text(text)) => Ok(text),
            Ok(Message::Binary(bytes)) => bytes.try_into().map_err(|_| not_text),
            Ok(Message::Close(_)) => Err(Close::GONE),
            Ok(_) => continue,
            Err(Error::Capacity(_)) => Err(Close(CloseCode::Size, "frame over 25 MiB")),
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::QuotaExceeded => {
                Err(Close(CloseCode::Size, "handshake over 64 KiB"))
            }
            Err(Error::Utf8(_)) => Err(not_text),
            Err(_) => Err(Close(CloseCode::Protocol, "WebSocket protocol error")),
        };
    }
}

pub(super) async fn close(mut socket: Socket, Close(code, reason): Close) {
    let closing = async {
        let _ = socket.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await;
        let _ = socket.flush().await;
        // Closing with unread input resets the connection, and the client may lose the close frame.
        let mut io = socket.into_inner().incoming.io;
        let _ = io.shutdown().await;
        let _ = tokio::io::copy(&mut io, &mut tokio::io::sink()).await;
    };
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, closing).await;
}

/// A connection from which only so many bytes are read until it is trusted.
pub(super) struct Metered {
    incoming: Incoming<TokioIo<Upgraded>>,
    allowance: Option<usize>,
}

impl Metered {
    pub(super) fn trust(&mut self) {
        self.allowance = None;
    }

    pub(super) fn share(&self) -> Arc<Share> {
        self.incoming.share.clone()
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Some(allowance) = self.allowance else {
            return Pin::new(&mut self.incoming).poll_read(context, buffer);
        };
        if allowance == 0 {
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        let mut limited =
            ReadBuf::new(buffer.initialize_unfilled_to(allowance.min(buffer.remaining())));
        ready!(Pin::new(&mut self.incoming).poll_read(context, &mut limited))?;
        let read = limited.filled().len();
        buffer.advance(read);
        self.allowance = Some(allowance - read);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.incoming.io).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.incoming.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.incoming.io).poll_shutdown(context)
    }
}
