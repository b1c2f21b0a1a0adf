use std::sync::Arc;

use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Response, Url};

use crate::{FetchError, Guard, LazyClient};

/// A client that goes only where its [`Guard`] allows: at first, after each redirect, and once a
/// name is resolved. It uses no proxy, which would resolve names out of the guard's sight.
///
/// ```no_run
/// use cheliped_http::{Guard, GuardedClient};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let client = GuardedClient::new(Guard::default(), 3);
/// let response = client.get("https://example.com".parse()?, &Default::default()).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct GuardedClient {
    guard: Arc<Guard>,
    max_redirects: u8,
    client: LazyClient,
}

impl GuardedClient {
    /// Creates a client that obeys `guard` and follows up to `max_redirects` redirects.
    pub fn new(guard: Guard, max_redirects: u8) -> Self {
        let guard = Arc::new(guard);
        Self { client: LazyClient::resolving_with(guard.clone()), guard, max_redirects }
    }

    /// This client, with its connections, but refusing the hosts in `blocked` too and following no
    /// more than `max_redirects` redirects.
    #[must_use]
    pub fn narrowed(&self, blocked: &[String], max_redirects: u8) -> Self {
        // Blocks go by name and are checked before each request, so the resolver needs none.
        let mut guard = Guard::clone(&self.guard);
        guard.blocked_hostnames.extend_from_slice(blocked);
        Self {
            guard: Arc::new(guard),
            max_redirects: self.max_redirects.min(max_redirects),
            client: self.client.clone(),
        }
    }

    /// Gets `url`, whatever its status. The caller bounds the time and the body.
    ///
    /// `headers` go to every host along the way, but one that is marked as sensitive only as long as
    /// the origin stays the same.
    ///
    /// # Errors
    ///
    /// Fails if the guard refuses any step, the redirects exceed their limit, or a server cannot be
    /// reached.
    pub async fn get(&self, mut url: Url, headers: &HeaderMap) -> Result<Response, FetchError> {
        let mut headers = headers.clone();
        for _ in 0..=self.max_redirects {
            self.guard.check(&url)?;
            let client = self.client.get(&url).await?;
            let response = client.get(url).headers(headers.clone()).send().await?;
            match redirect(&response) {
                Some(next) if next.origin() == response.url().origin() => url = next,
                Some(next) => {
                    let open = headers.iter().filter(|(_, value)| !value.is_sensitive());
                    headers = open.map(|(name, value)| (name.clone(), value.clone())).collect();
                    url = next;
                }
                None => return Ok(response),
            }
        }
        Err(FetchError::Redirects)
    }
}

fn redirect(response: &Response) -> Option<Url> {
    let location =
        response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(&String::from_utf8_lossy(location.as_bytes())).ok()
}
