//! An HTTP server that sends exactly the bytes that it is given, in exactly those pieces.

use std::fmt::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// A stand-in for a provider's server, on loopback. It stops when it is dropped.
#[derive(Debug)]
pub struct HttpStub {
    url: String,
    requests: Arc<Mutex<Vec<HttpRequest>>>,
    _server: JoinSet<()>,
}

/// A request that an [`HttpStub`] got.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HttpRequest {
    /// The path and the query.
    pub target: String,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: String,
}

impl HttpRequest {
    /// The value of the header `name`, which is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// What an [`HttpStub`] answers.
#[derive(Debug, Clone)]
pub struct HttpReply {
    status: u16,
    headers: String,
    chunks: Vec<Vec<u8>>,
    ending: Ending,
}

#[derive(Debug, Clone, Copy)]
enum Ending {
    Whole,
    Cut,
    Stalled,
}

impl HttpReply {
    /// An event stream whose body is `chunks`.
    pub fn events(chunks: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        let chunks = chunks.into_iter().map(Into::into).collect();
        Self {
            status: 200,
            headers: "content-type: text/event-stream\r\n".into(),
            chunks,
            ending: Ending::Whole,
        }
    }

    /// A JSON `body` under `status`.
    pub fn json(status: u16, body: impl Into<String>) -> Self {
        Self {
            status,
            headers: "content-type: application/json\r\n".into(),
            ..Self::events([body.into()])
        }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        write!(self.headers, "{name}: {value}\r\n").unwrap();
        self
    }

    /// Drops the connection after the last chunk, without ending the body.
    #[must_use]
    pub fn cut(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    /// Keeps the connection open after the last chunk, and sends nothing more.
    #[must_use]
    pub fn stalled(self) -> Self {
        Self { ending: Ending::Stalled, ..self }
    }
}

impl HttpStub {
    /// Starts a server that answers each request with `script`.
    pub async fn start(script: impl Fn(&HttpRequest) -> HttpReply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let log = requests.clone();
        let answer = Arc::new(move |request: HttpRequest| {
            log.lock().push(request.clone());
            script(&request)
        });
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let answer = answer.clone();
                connections.spawn(async move { serve(socket, &*answer).await });
            }
        });
        Self { url, requests, _server: server }
    }

    /// The server's address, such as `http://127.0.0.1:4000`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The requests so far, in order.
    pub fn requests(&self) -> Vec<HttpRequest> {
        self.requests.lock().clone()
    }
}

async fn serve(
    socket: TcpStream,
    answer: &(impl Fn(HttpRequest) -> HttpReply + Sync),
) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    let mut head = String::new();
    while socket.read_line(&mut head).await? > 2 {}
    let target = head.split(' ').nth(1).unwrap_or_default().to_owned();
    let headers = head.lines().skip(1).filter_map(|line| line.split_once(':'));
    let headers =
        headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
    let mut request = HttpRequest { target, headers, body: String::new() };
    let length =
        request.header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    (&mut socket).take(length).read_to_string(&mut request.body).await?;

    let HttpReply { status, headers, chunks, ending } = answer(request);
    let head = format!(
        "HTTP/1.1 {status} Stub\r\n{headers}transfer-encoding: chunked\r\nconnection: close\r\n\r\n"
    );
    socket.write_all(head.as_bytes()).await?;
    for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
        socket
            .write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())
            .await?;
    }
    match ending {
        Ending::Whole => socket.write_all(b"0\r\n\r\n").await,
        Ending::Cut => Ok(()),
        Ending::Stalled => socket.read_u8().await.map(drop),
    }
}
