//! Just enough of a client for the wire protocol.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use cheliped::config::Config;
use cheliped::wire::{
    self, ClientInfo, ConnectParams, Credentials, Event, EventFrame, Method, RequestFrame,
    ResponseFrame, Scope, Token,
};
use futures::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

/// A gateway that has only just taken its state folder needs a moment to listen.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// There is no gateway to ask.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NoGateway(String);

pub(crate) struct Client {
    socket: WebSocketStream<TcpStream>,
    requests: u64,
    /// The events that came while a response was awaited.
    events: VecDeque<Event>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Frame {
    Response(ResponseFrame<Value>),
    Event(Box<EventFrame<Event>>),
    /// An event that only a newer gateway knows.
    Other(serde::de::IgnoredAny),
}

impl Client {
    /// Connects to the gateway that runs on the state folder of `config`.
    pub(crate) async fn to_running(config: &Config) -> anyhow::Result<Self> {
        let address_file = crate::host::address_file(&config.state_dir);
        if !tokio::fs::try_exists(&address_file).await? {
            bail!(NoGateway(format!(
                "no gateway is running on {}; start one with `cheliped gateway`",
                config.state_dir.display()
            )));
        }
        Self::connect(&address_file, config.server.token.clone()).await
    }

    /// Connects to the gateway whose address is in `address_file`.
    pub(crate) async fn connect(address_file: &Path, token: Token) -> anyhow::Result<Self> {
        let dial = async || {
            let address = tokio::fs::read_to_string(address_file).await?;
            let stream = TcpStream::connect(&address).await?;
            anyhow::Ok(tokio_tungstenite::client_async(format!("ws://{address}"), stream).await?.0)
        };
        let keep_dialling = async {
            loop {
                match dial().await {
                    Ok(socket) => return socket,
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        };
        let socket = tokio::time::timeout(CONNECT_TIMEOUT, keep_dialling).await;
        let socket = socket.map_err(|_| {
            NoGateway(format!(
                "no gateway answers at the address in {}; is `cheliped gateway` running?",
                address_file.display()
            ))
        })?;

        let mut client = Self { socket, requests: 0, events: VecDeque::new() };
        let info = ClientInfo::new("cli", "cli", env!("CARGO_PKG_VERSION"), std::env::consts::OS);
        let connect = ConnectParams::new(wire::VERSION, wire::VERSION, info)
            .scopes([Scope::ADMIN])
            .auth(Credentials::new().token(token));
        client.call(connect).await.context("the running gateway refused the connection")?;
        Ok(client)
    }

    pub(crate) async fn call<M: Method>(&mut self, params: M) -> anyhow::Result<M::Output> {
        self.requests += 1;
        let id = self.requests.to_string();
        self.socket
            .send(serde_json::to_string(&RequestFrame::new(&id, M::NAME, params))?.into())
            .await?;
        loop {
            match self.frame().await? {
                Frame::Response(ResponseFrame { id: answered, error, payload, .. })
                    if answered == id =>
                {
                    return error.map_or_else(
                        || Ok(serde_json::from_value(payload.unwrap_or_default())?),
                        |error| Err(error.into()),
                    );
                }
                Frame::Event(frame) => self.events.push_back(frame.event),
                _ => {}
            }
        }
    }

    /// Cancel-safe.
    pub(crate) async fn event(&mut self) -> anyhow::Result<Event> {
        if let Some(event) = self.events.pop_front() {
            return Ok(event);
        }
        loop {
            if let Frame::Event(frame) = self.frame().await? {
                return Ok(frame.event);
            }
        }
    }

    async fn frame(&mut self) -> anyhow::Result<Frame> {
        loop {
            match self.socket.next().await {
                Some(Ok(Message::Text(text))) => return Ok(serde_json::from_str(&text)?),
                None | Some(Err(_) | Ok(Message::Close(_))) => {
                    bail!(
                        "the gateway closed the connection; it will finish what it has accepted when it runs again"
                    );
                }
                Some(Ok(_)) => {}
            }
        }
    }
}
