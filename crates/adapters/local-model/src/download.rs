//! One file over HTTP: redirects, continuing where an earlier try stopped, and the checksum.

use std::io::{BufRead, BufReader, SeekFrom};
use std::path::Path;
use std::time::Duration;

use cheliped_http::LazyClient;
use reqwest::header::{CONTENT_RANGE, LOCATION, RANGE};
use reqwest::{NoProxy, Proxy, Response, StatusCode, Url};
use ring::digest;
use secrecy::{ExposeSecret, SecretString};
use tokio::fs;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::hub::exists;
use crate::{Hub, LoadError, Progress, files};

const MAX_REDIRECTS: usize = 5;
/// How long the hub may be silent. A mirror may fetch a large file before it answers.
const STALL_TIMEOUT: Duration = Duration::from_mins(5);

/// One revision of a model on the hub.
pub(crate) struct Repository<'a> {
    hub: &'a Hub,
    name: &'a str,
    client: LazyClient,
    pub(crate) revision: String,
}

/// The end of a chain of redirects, and what the hub itself said on the way.
struct Answer {
    response: Response,
    commit: Option<String>,
    sha256: Option<String>,
}

/// Tells the hub's listener of each step, and of the end however that comes.
struct Meter<'a>(&'a Hub, Progress<'a>);

impl<'a> Repository<'a> {
    /// The newest revision of `name`.
    pub(crate) async fn open(hub: &'a Hub, name: &'a str) -> Result<Self, LoadError> {
        let client = match &hub.proxy {
            Some((url, except)) => {
                let proxy = Proxy::https(url).map_err(|_| LoadError::Setting("proxy"))?;
                LazyClient::through(proxy.no_proxy(NoProxy::from_string(except)))
            }
            None => LazyClient::default(),
        };
        let main = Self { hub, name, client, revision: "main".into() };
        let answer = main.get(files::CONFIG, 0).await?;
        match answer.response.status() {
            StatusCode::OK => Ok(Self { revision: answer.commit.unwrap_or(main.revision), ..main }),
            // The hub does not let on whether a model is missing or private.
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
                Err(LoadError::NotFound(format!(
                    "the hub has no model {name}, or it takes an access token ({status})"
                )))
            }
            status => Err(LoadError::download(files::CONFIG, status)),
        }
    }

    /// Puts `file` in `folder`. Returns false if the model has no such file.
    pub(crate) async fn save(&self, file: &str, folder: &Path) -> Result<bool, LoadError> {
        let path = folder.join(file);
        let part = folder.join(format!(".{file}"));
        if exists(&path).await? {
            return Ok(true);
        }
        let kept = fs::metadata(&part).await.map_or(0, |part| part.len());
        let mut answer = self.get(file, kept).await?;
        if answer.response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            answer = self.get(file, 0).await?;
        }
        let range = header(&answer.response, CONTENT_RANGE.as_str()).unwrap_or_default();
        let start = match answer.response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT if range.starts_with(&format!("bytes {kept}-")) => kept,
            StatusCode::NOT_FOUND => return Ok(false),
            status => return Err(LoadError::download(file, status)),
        };
        self.receive(file, answer.response, &part, start).await?;
        if let Some(expected) = answer.sha256
            && files::in_background(&part, sha256).await? != expected
        {
            fs::remove_file(&part).await.map_err(LoadError::io(&part))?;
            return Err(LoadError::download(file, "it does not match its checksum"));
        }
        fs::rename(&part, &path).await.map_err(LoadError::io(&path))?;
        Ok(true)
    }

    /// Writes the body to `part` from the byte `start` on. What arrived is kept if it breaks off.
    async fn receive(
        &self,
        file: &str,
        mut body: Response,
        part: &Path,
        start: u64,
    ) -> Result<(), LoadError> {
        let io = LoadError::io(part);
        let mut options = fs::OpenOptions::new();
        let mut output = options.create(true).write(true).open(part).await.map_err(&io)?;
        output.set_len(start).await.map_err(&io)?;
        output.seek(SeekFrom::Start(start)).await.map_err(&io)?;

        let total = body.content_length().map(|rest| start.saturating_add(rest));
        let progress = Progress { model: self.name, file, received: start, total, is_over: false };
        let mut meter = Meter(self.hub, progress);
        meter.add(0);
        let broke = |why| LoadError::download(file, why);
        while let Some(bytes) = with_stall_timeout(body.chunk()).await.map_err(broke)? {
            output.write_all(&bytes).await.map_err(&io)?;
            output.flush().await.map_err(&io)?;
            meter.add(bytes.len());
        }
        output.sync_all().await.map_err(&io)
    }

    async fn get(&self, file: &str, start: u64) -> Result<Answer, LoadError> {
        let url = format!("{}/{}/resolve/{}/{file}", self.hub.endpoint, self.name, self.revision);
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or(LoadError::Setting("address"))?;
        let home = url.origin();
        let mut commit = None;
        let mut sha256 = None;
        for _ in 0..=MAX_REDIRECTS {
            let is_home = url.origin() == home;
            let token = self.hub.token.as_ref().filter(|_| is_home);
            let response = self.send(&url, start, token).await?;
            // The storage that large files redirect to has tags of its own, which are no SHA-256.
            if is_home {
                let named = header(&response, "x-repo-commit").filter(|it| is_hex(it, 40));
                let tag = header(&response, "x-linked-etag").or_else(|| header(&response, "etag"));
                let tag = tag.map(|tag| tag.trim_matches('"')).filter(|it| is_hex(it, 64));
                commit = commit.or(named.map(str::to_owned));
                sha256 = sha256.or(tag.map(str::to_lowercase));
            }
            let location = header(&response, LOCATION.as_str());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                return Ok(Answer { response, commit, sha256 });
            };
            let is_safe = |next: &Url| ["https", url.scheme()].contains(&next.scheme());
            let next = url.join(location).ok().filter(is_safe);
            url = next.ok_or_else(|| LoadError::download(file, "it redirects to a bad address"))?;
        }
        Err(LoadError::download(file, "it redirects too often"))
    }

    async fn send(
        &self,
        url: &Url,
        start: u64,
        token: Option<&SecretString>,
    ) -> Result<Response, LoadError> {
        let host = url.host_str().unwrap_or_default();
        let unreachable = |why| LoadError::Unreachable(format!("{host}: {why}"));
        let client = self.client.get(url).await.map_err(|error| unreachable(error.to_string()))?;
        let mut request = client.get(url.clone());
        if let Some(token) = token {
            request = request.bearer_auth(token.expose_secret());
        }
        if start > 0 {
            request = request.header(RANGE, format!("bytes={start}-"));
        }
        let request = request.build().map_err(|_| LoadError::Setting("token"))?;
        with_stall_timeout(client.execute(request)).await.map_err(unreachable)
    }
}

impl Meter<'_> {
    fn add(&mut self, bytes: usize) {
        self.1.received += bytes as u64;
        (self.0.report)(self.1);
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        (self.0.report)(Progress { is_over: true, ..self.1 });
    }
}

/// Runs one `step` of a download, and gives up if it stalls.
async fn with_stall_timeout<T>(
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, String> {
    let done = timeout(STALL_TIMEOUT, step).await.map_err(|_| "it has stopped sending")?;
    done.map_err(cheliped_http::root_cause)
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn sha256(path: &Path) -> Result<String, LoadError> {
    let file = std::fs::File::open(path).map_err(LoadError::io(path))?;
    let mut reader = BufReader::with_capacity(1 << 20, file);
    let mut hash = digest::Context::new(&digest::SHA256);
    while let bytes @ [_, ..] = reader.fill_buf().map_err(LoadError::io(path))? {
        hash.update(bytes);
        let count = bytes.len();
        reader.consume(count);
    }
    Ok(hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}
