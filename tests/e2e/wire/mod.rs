//! The server, over real sockets on loopback.

mod auth;
mod console;
mod frames;
mod fuzz;
mod http;
mod methods;
mod openai;

use std::net::SocketAddr;

use axum::http::StatusCode;
use cheliped::frontends::{Caller, Frontends, Refusal};
use cheliped::gateway::{Denied, ServerConfig};
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::world::{Parts, World, merged};

const TOKEN: &str = "shared-token";
/// Makes a client count as remote.
const PROXIED: &[(&str, &str)] = &[("x-forwarded-for", "192.0.2.1")];

struct Server {
    world: World,
    address: SocketAddr,
}

impl Server {
    async fn start() -> Self {
        Self::with(Parts::new(json!({}))).await
    }

    async fn with(parts: Parts) -> Self {
        Self::serving(parts.start().await, |_| {}).await
    }

    async fn serving(world: World, configure: impl FnOnce(&mut ServerConfig)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (gateway, address) = (world.gateway.clone(), listener.local_addr().unwrap());
        let mut config = ServerConfig::new(TOKEN);
        config.allowed_origins.push("https://App.example/".into());
        configure(&mut config);
        let server = gateway.server(config);
        let guard = server.clone();
        let login = move |request: &axum::http::request::Parts| match guard.authorize(request) {
            Ok(()) => Ok(Caller::owner()),
            Err(Denied::LockedOut(left)) => {
                Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, "wait").retry_after(left))
            }
            Err(denied) => Err(Refusal::unauthorized(denied.to_string())),
        };
        tokio::spawn(server.merge(Frontends::new(&gateway, login).openai()).serve(listener));
        Self { world, address }
    }

    async fn open(&self, headers: &[(&'static str, &str)]) -> Socket {
        let mut request = format!("ws://{}", self.address).into_client_request().unwrap();
        request.headers_mut().extend(headers.iter().map(|(name, value)| {
            (
                name.parse::<tokio_tungstenite::tungstenite::http::HeaderName>().unwrap(),
                value.parse().unwrap(),
            )
        }));
        let (stream, _) = tokio_tungstenite::client_async(
            request,
            TcpStream::connect(self.address).await.unwrap(),
        )
        .await
        .unwrap();
        let mut socket = Socket { stream, challenge: Value::Null, events: Vec::new() };
        socket.challenge = socket.next().await.unwrap()["payload"].take();
        socket
    }

    async fn login(&self, more: Value) -> Socket {
        let mut socket = self.open(&[]).await;
        socket.call("connect", connect(more)).await.unwrap();
        socket
    }
}

fn connect(more: Value) -> Value {
    let client = json!({ "id": "test", "mode": "cli", "version": "1", "platform": "Linux" });
    merged(
        json!({ "minProtocol": 3, "maxProtocol": 5, "client": client, "scopes": ["operator.write"], "auth": { "token": TOKEN } }),
        more,
    )
}

struct Socket {
    stream: WebSocketStream<TcpStream>,
    challenge: Value,
    /// Those that came before a response.
    events: Vec<Value>,
}

impl Socket {
    async fn write(&mut self, text: impl Into<String>) {
        self.stream.send(Message::text(text.into())).await.unwrap();
    }

    /// The next frame, or the close code.
    async fn next(&mut self) -> Result<Value, u16> {
        match self.stream.next().await {
            Some(Ok(Message::Text(text))) => Ok(serde_json::from_str(&text).unwrap()),
            Some(Ok(Message::Close(Some(frame)))) => Err(frame.code.into()),
            other => panic!("{other:?}"),
        }
    }

    /// The next response's payload or error.
    async fn response(&mut self) -> Result<Value, Value> {
        loop {
            let mut frame = self.next().await.unwrap();
            match frame["ok"].as_bool() {
                Some(true) => return Ok(frame["payload"].take()),
                Some(false) => return Err(frame["error"].take()),
                None => self.events.push(frame),
            }
        }
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.write(
            json!({ "type": "req", "id": "1", "method": method, "params": params }).to_string(),
        )
        .await;
        self.response().await
    }

    async fn send(&mut self, text: &str) -> Result<Value, Value> {
        self.call(
            "chat.send",
            json!({ "sessionKey": "a", "message": text, "idempotencyKey": text }),
        )
        .await
    }

    async fn closed(&mut self) -> u16 {
        loop {
            match self.next().await {
                Ok(frame) => self.events.push(frame),
                Err(code) => return code,
            }
        }
    }
}
