//! The way from a remote worker to its gateways, over HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_http::{LazyClient, sse};
use cheliped_types::{ParseError, text};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Response, StatusCode, Url};

use crate::{Answer, DispatchError, Dispatcher, Endpoint};

const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Reaches gateways at their routes under `/worker/`.
///
/// ```no_run
/// use cheliped_remote::{HttpDispatcher, RemoteWorker};
/// use cheliped_worker::{CancellationToken, Worker};
///
/// # async fn work(token: String) -> Result<(), Box<dyn std::error::Error>> {
/// let gateways = HttpDispatcher::new("https://gateways.example.com")?;
/// let worker = RemoteWorker::new(Worker::default(), "worker-1", token).workspaces("workspaces");
/// worker.run(gateways, &CancellationToken::new()).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct HttpDispatcher {
    roots: Vec<Url>,
    /// Counts the moves from one root to the next.
    current: Arc<AtomicUsize>,
    client: LazyClient,
}

/// Moves on to the next root unless the request is answered, so also when its caller gives up.
struct Trial<'a>(&'a AtomicUsize, Option<usize>);

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if let Some(tried) = self.1 {
            let _ = self.0.compare_exchange(
                tried,
                tried.wrapping_add(1),
                Ordering::Relaxed,
                Ordering::Relaxed,
            );
        }
    }
}

impl HttpDispatcher {
    /// `urls` is the address of a gateway or of a load balancer, or several between commas. The
    /// dispatcher keeps to one of them until that fails.
    ///
    /// # Errors
    ///
    /// Fails if an address is not an HTTP or HTTPS URL.
    pub fn new(urls: &str) -> Result<Self, ParseError> {
        let root = |url: &str| {
            let parsed = Url::parse(&format!("{}/", url.trim().trim_end_matches('/'))).ok();
            let parsed = parsed.filter(|url| ["http", "https"].contains(&url.scheme()));
            parsed.ok_or_else(|| ParseError::new(url, "an address such as http://127.0.0.1:18789"))
        };
        let roots = urls.split(',').map(root).collect::<Result<_, _>>()?;
        Ok(Self { roots, current: Arc::default(), client: LazyClient::default() })
    }
}

fn unavailable(error: impl ToString) -> DispatchError {
    DispatchError::Unavailable(error.to_string())
}

#[async_trait]
impl Dispatcher for HttpDispatcher {
    async fn request(
        &self,
        endpoint: Endpoint,
        token: &str,
        body: Bytes,
    ) -> Result<Answer, DispatchError> {
        let current = self.current.load(Ordering::Relaxed);
        let mut trial = Trial(&self.current, Some(current));
        let root = self.roots.iter().cycle().nth(current % self.roots.len().max(1));
        let url = root
            .and_then(|root| root.join(&format!("worker/{endpoint}")).ok())
            .ok_or(unavailable("it has no address"))?;
        let client = self.client.get(&url).await.map_err(unavailable)?;
        let response = client.post(url).bearer_auth(token).body(body).send().await;
        let response = response.map_err(|error| unavailable(cause(&error.without_url())))?;

        let status = response.status();
        trial.1.take_if(|_| !status.is_server_error());
        match status {
            StatusCode::OK => Ok(messages(response)),
            StatusCode::UNAUTHORIZED => Err(DispatchError::Unauthorized),
            StatusCode::CONFLICT => Err(DispatchError::Fenced),
            StatusCode::BAD_REQUEST => {
                let mut response = response;
                let why = response.chunk().await.ok().flatten().unwrap_or_default();
                Err(DispatchError::Refused(text::preview(&String::from_utf8_lossy(&why), 300)))
            }
            other => Err(unavailable(format!("it answers {other}"))),
        }
    }
}

fn cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, cause)
}

/// Each event is one message. A last event that was cut short is dropped.
fn messages(response: Response) -> Answer {
    let reading = (response, sse::Decoder::new(MAX_MESSAGE_BYTES));
    let batches = stream::try_unfold(reading, |(mut response, mut decoder)| async move {
        let chunk = response.chunk().await;
        let Some(chunk) = chunk.map_err(|error| unavailable(cause(&error.without_url())))? else {
            return Ok(None);
        };
        let Ok(events) = decoder.feed(&chunk) else {
            return Err(DispatchError::Refused("its answer is too large".into()));
        };
        let batch = stream::iter(events).map(|data| Ok(Bytes::from(data)));
        Ok(Some((batch, (response, decoder))))
    });
    batches.try_flatten().boxed()
}
