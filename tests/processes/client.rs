//! A client that takes any node that answers, as one behind a load balancer would.

use std::time::Duration;

use cheliped::wire::{
    self, ClientInfo, ConnectParams, Credentials, Error, Method, RequestFrame, ResponseFrame,
    Scope, Token,
};
use futures::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

pub(crate) const TOKEN: &str = "the-clients-secret";
const PATIENCE: Duration = Duration::from_secs(7);

pub(crate) type Socket = WebSocketStream<TcpStream>;

pub(crate) struct Client {
    nodes: Vec<(u16, Option<Socket>)>,
    requests: usize,
}

pub(crate) fn frame<M: Method>(id: &str, params: M) -> Message {
    serde_json::to_string(&RequestFrame::new(id, M::NAME, params)).unwrap().into()
}

pub(crate) async fn connect(port: u16) -> Option<Socket> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    stream.set_nodelay(true).unwrap();
    let mut socket = tokio_tungstenite::client_async("ws://127.0.0.1/", stream).await.ok()?.0;
    let client = ClientInfo::new("cli", "cli", "1", "test");
    let connect = ConnectParams::new(wire::VERSION, wire::VERSION, client)
        .scopes([Scope::ADMIN])
        .auth(Credentials::new().token(Token::new(TOKEN)));
    exchange(&mut socket, "connect", connect).await?.ok()?;
    Some(socket)
}

async fn exchange<M: Method>(
    socket: &mut Socket,
    id: &str,
    params: M,
) -> Option<Result<M::Output, Error>> {
    socket.send(frame(id, params)).await.ok()?;
    loop {
        let message = socket.next().await?.ok()?;
        let text = message.to_text().ok().filter(|text| text.starts_with(r#"{"type":"res""#));
        let frame = text.map(|text| serde_json::from_str::<ResponseFrame<Value>>(text).unwrap());
        if let Some(ResponseFrame { error, payload, .. }) = frame.filter(|frame| frame.id == id) {
            return Some(error.map_or_else(
                || Ok(serde_json::from_value(payload.unwrap_or_default()).unwrap()),
                Err,
            ));
        }
    }
}

impl Client {
    pub(crate) fn new(ports: &[u16]) -> Self {
        Self { nodes: ports.iter().map(|&port| (port, None)).collect(), requests: 0 }
    }

    /// Asks one node. `None` if it does not answer.
    pub(crate) async fn ask<M: Method>(
        &mut self,
        node: usize,
        params: M,
    ) -> Option<Result<M::Output, Error>> {
        self.requests += 1;
        let (id, count) = (self.requests.to_string(), self.nodes.len());
        let (port, kept) = &mut self.nodes[node % count];
        let call = async {
            let mut socket = match kept.take() {
                Some(socket) => socket,
                None => connect(*port).await?,
            };
            let result = exchange(&mut socket, &id, params).await?;
            *kept = Some(socket);
            Some(result)
        };
        timeout(PATIENCE, call).await.ok()?
    }

    /// Asks one node after another, from `first` on, until one has carried the request out.
    pub(crate) async fn insist<M: Method + Clone>(&mut self, first: usize, params: M) -> M::Output {
        for node in first..first + 600 {
            match self.ask(node, params.clone()).await {
                Some(Ok(output)) => return output,
                Some(Err(error)) => assert_eq!(error.retryable, Some(true), "{}: {error}", M::NAME),
                None => {}
            }
            sleep(Duration::from_millis(100)).await;
        }
        panic!("no node answers {}", M::NAME)
    }
}
