//! A WebSocket that carries JSON. It is opened through the account's HTTP client, and so shares
//! its TLS settings and its proxy.

use std::time::Duration;

use cheliped_delivery::InboundError;
use cheliped_http::LazyClient;
use futures::{SinkExt, StreamExt};
use reqwest::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use reqwest::{Upgraded, Url};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};

use crate::transport::Fault;

/// The description of a large Discord server runs to a few megabytes.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Socket(WebSocketStream<Upgraded>);

pub(crate) enum Frame {
    Text(Utf8Bytes),
    /// A sign of life and no more. Pings are answered without the reader's help.
    Other,
    /// The end, with the peer's close code if it gave one.
    Closed(Option<u16>),
}

impl Socket {
    /// No error quotes `url`, which may hold a ticket.
    pub(crate) async fn open(http: &LazyClient, url: &str) -> Result<Self, InboundError> {
        let url = url.strip_prefix("ws").and_then(|rest| format!("http{rest}").parse().ok());
        let url = url.ok_or_else(|| failed("its address is not valid"))?;
        let stream = timeout(TIMEOUT, upgrade(http, url)).await.map_err(failed)??;
        let limits = WebSocketConfig::default()
            .max_message_size(Some(MAX_MESSAGE_BYTES))
            .max_frame_size(Some(MAX_MESSAGE_BYTES))
            .max_write_buffer_size(1 << 20);
        Ok(Self(WebSocketStream::from_raw_socket(stream, Role::Client, Some(limits)).await))
    }

    /// Cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Frame, InboundError> {
        Ok(match self.0.next().await.transpose().map_err(failed)? {
            Some(Message::Text(text)) => Frame::Text(text),
            Some(Message::Close(frame)) => Frame::Closed(frame.map(|frame| frame.code.into())),
            Some(_) => Frame::Other,
            None => Frame::Closed(None),
        })
    }

    pub(crate) async fn send(&mut self, json: serde_json::Value) -> Result<(), InboundError> {
        self.write(Message::text(json.to_string())).await
    }

    #[cfg(feature = "slack")]
    pub(crate) async fn ping(&mut self) -> Result<(), InboundError> {
        self.write(Message::Ping(bytes::Bytes::new())).await
    }

    async fn write(&mut self, message: Message) -> Result<(), InboundError> {
        timeout(TIMEOUT, self.0.send(message)).await.map_err(failed)?.map_err(failed)
    }
}

async fn upgrade(http: &LazyClient, url: Url) -> Result<Upgraded, InboundError> {
    let key = generate_key();
    let request = (http.get(&url).await.map_err(failed)?.get(url))
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key);
    let response = request.send().await.map_err(Fault::from).map_err(failed)?;
    let proof = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    if proof.is_none_or(|proof| *proof != derive_accept_key(key.as_bytes())) {
        return Err(failed(format_args!("the handshake was answered with {}", response.status())));
    }
    response.upgrade().await.map_err(Fault::from).map_err(failed)
}

fn failed(cause: impl std::fmt::Display) -> InboundError {
    InboundError::Failed(format!("the WebSocket failed: {cause}"))
}
