use std::sync::{Arc, Mutex};

use cheliped_local_model::{Hub, LoadError, LocalModel};
use ring::digest::{SHA256, digest};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::tiny::{self, Files, WEIGHTS};
use crate::{ask, request};

const NAME: &str = "us/tiny";
const COMMIT: &str = "0123456789012345678901234567890123456789";

/// What happens to one request for weights.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    BreaksOff,
    IgnoresRange,
    FlipsABit,
}

/// A hub that, like the real one, redirects to another server for weights.
struct Stage {
    cache: TempDir,
    url: String,
    /// The heads of the requests to both servers, in lower case.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Stage {
    async fn new(files: Files, faults: &[Fault]) -> Self {
        let requests = Arc::default();
        let stored = files.clone();
        let mut faults = Vec::from(faults).into_iter();
        let storage = serve(&requests, move |path, head| {
            let mut body = stored[path.trim_start_matches("/blob/")].clone();
            let fault = faults.next();
            let range = head.split_once("range: bytes=").and_then(|(_, it)| it.split_once('-'));
            let mut status = format!("200 OK\r\netag: \"{}\"", "f".repeat(64));
            if let Some((start, _)) = range.filter(|_| fault != Some(Fault::IgnoresRange)) {
                let last = body.len() - 1;
                let all = body.len();
                status = format!("206 Partial\r\ncontent-range: bytes {start}-{last}/{all}");
                body.drain(..start.parse::<usize>().unwrap());
            }
            body[0] ^= u8::from(fault == Some(Fault::FlipsABit));
            let mut reply = reply(&status, &body);
            if fault == Some(Fault::BreaksOff) {
                reply.truncate(reply.len() - body.len() + 100);
            }
            reply
        })
        .await;
        let url = serve(&requests, move |path, _| {
            let file = path.rsplit('/').next().unwrap();
            match files.get(file) {
                _ if !path.starts_with("/us/tiny/resolve/") => reply("401 Unauthorized", b""),
                Some(bytes) if file.ends_with(".safetensors") => {
                    let hash = digest(&SHA256, bytes);
                    let hash: String = hash.as_ref().iter().map(|it| format!("{it:02x}")).collect();
                    let to = format!("location: {storage}/blob/{file}");
                    reply(&format!("302 Found\r\n{to}\r\nx-linked-etag: \"{hash}\""), b"")
                }
                Some(bytes) => reply(&format!("200 OK\r\nx-repo-commit: {COMMIT}"), bytes),
                None => reply("404 Not Found", b""),
            }
        })
        .await;
        Self { cache: tempfile::tempdir().unwrap(), url, requests }
    }

    fn hub(&self) -> Hub {
        Hub::new(self.cache.path()).endpoint(&self.url)
    }

    fn count(&self, parts: &[&str]) -> usize {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|head| parts.iter().all(|part| head.contains(part))).count()
    }
}

fn reply(status: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n");
    [head.as_bytes(), body].concat()
}

async fn serve(
    requests: &Arc<Mutex<Vec<String>>>,
    mut answer: impl FnMut(&str, &str) -> Vec<u8> + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let requests = requests.clone();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while socket.read_line(&mut head).await.unwrap() > 2 {}
            let head = head.to_lowercase();
            let reply = answer(head.split(' ').nth(1).unwrap(), &head);
            requests.lock().unwrap().push(head);
            let _ = socket.write_all(&reply).await;
        }
    });
    url
}

#[tokio::test]
async fn a_model_is_downloaded_once_at_one_revision_and_only_the_hub_sees_the_token() {
    let stage = Stage::new(tiny::qwen2(), &[]).await;
    let hub = stage.hub().token("secret");
    let model = LocalModel::new(hub.clone()).pretrained(NAME);
    let request = request(&model, "hello", 1);
    let (reply, folder) = tokio::join!(ask(&model, &request), hub.fetch(NAME));
    assert_eq!(reply.unwrap().pieces, ["no"]);
    assert_eq!(folder.unwrap(), stage.cache.path().join(NAME));
    assert_eq!(stage.count(&[COMMIT, ".safetensors ", "bearer secret"]), 2);
    assert_eq!((stage.count(&["/blob/"]), stage.count(&["/blob/", "secret"])), (2, 0));
    assert!(!format!("{hub:?}{model:?}").contains("secret"));

    let before = stage.count(&[]);
    stage.hub().fetch(NAME).await.unwrap();
    assert_eq!(stage.count(&[]), before);
}

#[tokio::test]
async fn a_failed_download_leaves_no_model_and_the_next_goes_on_from_what_is_sound() {
    let weights = &tiny::llama()[WEIGHTS];
    for (faults, problem, restart) in [
        (&[Fault::BreaksOff][..], "model.safetensors failed", 100),
        (&[Fault::BreaksOff, Fault::IgnoresRange], "model.safetensors failed", 0),
        (&[Fault::FlipsABit], "does not match its checksum", 0),
    ] {
        let stage = Stage::new(tiny::llama(), faults).await;
        let error = stage.hub().fetch(NAME).await.unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
        assert!(!stage.cache.path().join(NAME).exists());

        let (sender, reports) = std::sync::mpsc::channel();
        let hub = stage.hub().on_progress(move |it| {
            sender.send((it.file.to_owned(), it.received, it.total, it.is_over)).unwrap();
        });
        let folder = hub.fetch(NAME).await.unwrap();
        assert_eq!(&std::fs::read(folder.join(WEIGHTS)).unwrap(), weights);
        let reports = Vec::from_iter(reports.try_iter());
        let size = weights.len() as u64;
        assert_eq!(reports.first(), Some(&(WEIGHTS.into(), restart, Some(size), false)));
        assert_eq!(reports.last(), Some(&(WEIGHTS.into(), size, Some(size), true)));
    }
}

#[tokio::test]
async fn another_architecture_is_refused_before_its_weights_are_fetched() {
    let files = tiny::with(tiny::llama(), "config.json", "model_type", json!("bert"));
    let stage = Stage::new(files, &[]).await;
    assert!(matches!(stage.hub().fetch(NAME).await, Err(LoadError::Unsupported(_))));
    assert_eq!(stage.count(&["safetensors"]), 0);
}

#[tokio::test]
async fn an_unknown_or_malformed_name_leaves_nothing_behind() {
    let stage = Stage::new(tiny::llama(), &[]).await;
    for name in ["us/other", "tiny", "../tiny", "us/..", "us/tiny/more", "us/tiny?x", ""] {
        assert!(matches!(stage.hub().fetch(name).await, Err(LoadError::NotFound(_))), "{name}");
    }
    assert_eq!(stage.count(&[]), 1);
    assert_eq!(stage.cache.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_hub_that_is_down_or_set_wrongly_says_so() {
    // Bound but not listening, so that it refuses and nobody else can have the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let cache = tempfile::tempdir().unwrap();
    let down = Hub::new(cache.path()).endpoint(&format!("http://{}", socket.local_addr().unwrap()));
    for (hub, expected) in [
        (down.clone(), "the hub cannot be reached: 127.0.0.1: Connection refused"),
        (down.clone().token("two\nlines"), "the hub's token is not valid"),
        (down.endpoint("mirror"), "the hub's address is not valid"),
    ] {
        let error = hub.fetch(NAME).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}
