use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

/// An HTTP server on loopback. It serves the files of a folder and echoes a posted body. As a
/// proxy, it accepts every `CONNECT` and is itself the other end of the tunnel.
pub(crate) struct Server {
    pub(crate) port: u16,
    heads: Arc<Mutex<Vec<String>>>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub(crate) async fn start(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let heads = Arc::new(Mutex::default());
        let log = heads.clone();
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let folder = folder.clone();
                let log = log.clone();
                tokio::spawn(async move { answer(stream, &folder, &log).await });
            }
        });
        Self { port, heads, _task: AbortOnDropHandle::new(task) }
    }

    /// The head of each request so far, in lower case.
    pub(crate) fn heads(&self) -> Vec<String> {
        self.heads.lock().iter().map(|head| head.to_lowercase()).collect()
    }
}

async fn answer(stream: TcpStream, folder: &Path, log: &Mutex<Vec<String>>) {
    let mut stream = BufReader::new(stream);
    let head = loop {
        let mut head = String::new();
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        log.lock().push(head.clone());
        if !head.starts_with("CONNECT") {
            break head;
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    };
    let path = head.split([' ', '?']).nth(1).unwrap_or_default().trim_start_matches('/');
    let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
    let body = match length.filter(|_| head.starts_with("POST")) {
        Some(length) => {
            let mut body = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut body).await.map(|_| body)
        }
        None => std::fs::read(folder.join(path)),
    };
    let status = if body.is_ok() { "200 OK" } else { "404 Not Found" };
    let body = body.unwrap_or_default();
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    let _ = stream.write_all(&[head.as_bytes(), &body].concat()).await;
}
