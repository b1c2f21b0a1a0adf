//! What the stand-ins for Slack and Discord share: a server for HTTP and WebSockets.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use cheliped_delivery::{
    Channel, Content, InboundError, Inbox, InboxError, Incoming, Markup, Outgoing, OutgoingFile,
};
use cheliped_testkit::RecordingInbox;
use cheliped_types::Route;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) authorization: Option<String>,
    pub(crate) body: String,
}

#[derive(Default)]
pub(crate) struct World {
    pub(crate) url: String,
    pub(crate) calls: Vec<Call>,
    /// What a reader sees, by the number of the call that posted it.
    pub(crate) shown: BTreeMap<usize, String>,
    /// Answers that come before the platform's own.
    pub(crate) script: VecDeque<Response>,
    pub(crate) loses_answer: bool,
}

pub(crate) struct Stage {
    pub(crate) url: String,
    pub(crate) world: Arc<Mutex<World>>,
    sockets: tokio::sync::Mutex<mpsc::UnboundedReceiver<WebSocket>>,
}

impl Stage {
    pub(crate) async fn start(platform: fn(&mut World, &Call) -> Response) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let world = Arc::new(Mutex::new(World { url: url.clone(), ..World::default() }));
        let (opened, sockets) = mpsc::unbounded_channel();
        let upgrade = async move |request: WebSocketUpgrade| {
            request.on_upgrade(async move |socket| drop(opened.send(socket)))
        };
        let shared = world.clone();
        let answer = async move |method, uri: Uri, headers: HeaderMap, body| {
            let authorization = headers.get("authorization").map(|it| it.to_str().unwrap().into());
            let call = Call { method, path: uri.path().into(), authorization, body };
            let mut world = shared.lock();
            world.calls.push(call.clone());
            let response = world.script.pop_front().unwrap_or_else(|| platform(&mut world, &call));
            if std::mem::take(&mut world.loses_answer) {
                // Ends the connection's task, without a panic's noise.
                std::panic::resume_unwind(Box::new(()));
            }
            response
        };
        let router = Router::new().route("/socket/", get(upgrade)).fallback(answer);
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, world, sockets: sockets.into() }
    }

    pub(crate) fn answer(&self, response: impl IntoResponse) {
        self.world.lock().script.push_back(response.into_response());
    }

    pub(crate) fn calls(&self, path_end: &str) -> Vec<Call> {
        self.world.lock().calls.iter().filter(|it| it.path.ends_with(path_end)).cloned().collect()
    }

    pub(crate) fn shown(&self) -> Vec<String> {
        self.world.lock().shown.values().cloned().collect()
    }

    pub(crate) async fn socket(&self) -> Peer {
        Peer(self.sockets.lock().await.recv().await.unwrap())
    }
}

impl World {
    pub(crate) fn socket_url(&self) -> String {
        self.url.replace("http", "ws") + "/socket/"
    }
}

/// The platform's end of a WebSocket.
pub(crate) struct Peer(pub(crate) WebSocket);

impl Peer {
    pub(crate) async fn send(&mut self, json: Value) {
        self.0.send(Message::text(json.to_string())).await.unwrap();
    }

    /// `None` once the client has gone.
    pub(crate) async fn next(&mut self) -> Option<Value> {
        loop {
            if let Message::Text(text) = self.0.recv().await?.ok()? {
                return Some(serde_json::from_str(&text).unwrap());
            }
        }
    }
}

/// An inbox that holds a message with the text `slow` until it is released.
pub(crate) struct SlowInbox {
    pub(crate) inner: RecordingInbox,
    gate: Semaphore,
}

impl SlowInbox {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { inner: RecordingInbox::default(), gate: Semaphore::new(0) })
    }

    pub(crate) fn release(&self) {
        self.gate.close();
    }

    pub(crate) fn receive(self: &Arc<Self>, from: &Arc<impl Channel>) -> JoinHandle<InboundError> {
        let (inbox, channel) = (self.clone(), from.clone());
        tokio::spawn(async move { channel.inbound().unwrap().receive(&*inbox).await })
    }
}

#[async_trait]
impl Inbox for SlowInbox {
    async fn accept(&self, message: Incoming) -> Result<(), InboxError> {
        if message.text == "slow" {
            let _ = self.gate.acquire().await;
        }
        self.inner.accept(message).await
    }

    fn connected(&self) {
        self.inner.connected();
    }

    async fn cursor(&self) -> Result<Option<String>, InboxError> {
        self.inner.cursor().await
    }

    async fn set_cursor(&self, cursor: &str) -> Result<(), InboxError> {
        self.inner.set_cursor(cursor).await
    }
}

pub(crate) fn reply(status: u16, json: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), json.to_string()).into_response()
}

pub(crate) fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub(crate) fn outgoing(to: &str, content: Content) -> Outgoing {
    Outgoing::new(format!("{to} {content:?}"), Route::new("test").to(to.to_owned()), content)
}

pub(crate) fn text(to: &str, text: &str, markup: Markup) -> Outgoing {
    outgoing(to, Content::Text(text.into(), markup))
}

pub(crate) fn file() -> Content {
    let about =
        serde_json::json!({ "blob": "b", "name": "a.txt", "mimeType": "text/plain", "size": 5 });
    Content::File(OutgoingFile::new(&serde_json::from_value(about).unwrap(), "hello"))
}

/// An address on this machine that refuses connections for as long as the socket is kept.
pub(crate) fn deaf() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

pub(crate) fn setting(error: InboundError) -> &'static str {
    match error {
        InboundError::Misconfigured { setting, .. } => setting,
        other => panic!("{other:?}"),
    }
}
