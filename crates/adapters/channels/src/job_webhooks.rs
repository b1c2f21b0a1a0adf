//! Results and alerts of scheduled jobs, as POSTs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cheliped_cron::{CronConfig, WebhookError, Webhooks};
use cheliped_http::{FetchError, Guard};
use cheliped_types::Token;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode, Url};
use tokio::sync::OnceCell;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than [`TIMEOUT`], so that a request that never left can be told from one that did.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Calls the webhooks that scheduled jobs name.
///
/// A model may have chosen the URL, so a private address is refused unless the configuration
/// allows its host. No redirect is followed, because it would carry the token elsewhere.
#[derive(Debug)]
pub struct JobWebhooks {
    guard: Arc<Guard>,
    token: Option<Token>,
    plain: OnceCell<Client>,
    secure: OnceCell<Client>,
}

impl JobWebhooks {
    /// Takes the token and the allowed hosts from `config`.
    pub fn new(config: &CronConfig) -> Self {
        let mut guard = Guard::default();
        guard.allowed_hostnames.clone_from(&config.webhook_ssrf_policy.allowed_hostnames);
        let (plain, secure) = Default::default();
        Self { guard: Arc::new(guard), token: config.webhook_token.clone(), plain, secure }
    }

    async fn client(&self, url: &Url) -> Result<&Client, FetchError> {
        self.guard.check(url)?;
        let make = || async {
            let builder = cheliped_http::builder(url).await?.dns_resolver(self.guard.clone());
            Ok(builder.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build()?)
        };
        if url.scheme() == "https" { &self.secure } else { &self.plain }.get_or_try_init(make).await
    }
}

#[async_trait]
impl Webhooks for JobWebhooks {
    async fn post(&self, url: &str, key: &str, json: Bytes) -> Result<(), WebhookError> {
        let url: Url = (url.parse())
            .map_err(|error| WebhookError::Refused(format!("the URL is invalid: {error}")))?;
        let client = self.client(&url).await.map_err(refusal)?;
        let mut request = client
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .header("idempotency-key", key);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        let status = request.body(json).send().await.map_err(failure)?.status();
        let answer = format!("the webhook answered {status}");
        match status {
            _ if status.is_success() => Ok(()),
            _ if status.is_server_error() => Err(WebhookError::Unavailable(answer)),
            StatusCode::TOO_MANY_REQUESTS => Err(WebhookError::Unavailable(answer)),
            _ => Err(WebhookError::Refused(answer)),
        }
    }
}

fn refusal(error: FetchError) -> WebhookError {
    WebhookError::Refused(match error {
        FetchError::Refused(why) => {
            format!("{why}; cron.webhookSsrfPolicy.allowedHostnames can allow a private host")
        }
        other => other.to_string(),
    })
}

fn failure(error: reqwest::Error) -> WebhookError {
    let is_malformed = error.is_builder();
    let is_unsent = error.is_connect();
    match FetchError::from(error) {
        error @ FetchError::Refused(_) => refusal(error),
        error if is_malformed => refusal(error),
        error if is_unsent => WebhookError::Unavailable(error.to_string()),
        error => WebhookError::Unknown(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use cheliped_cron::SsrfPolicy;

    use super::*;

    #[test]
    fn only_the_configured_hosts_may_be_private() {
        let policy = SsrfPolicy::new().allowed_hostnames(["hooks.internal".to_owned()]);
        let hooks = JobWebhooks::new(&CronConfig::new().webhook_ssrf_policy(policy));
        let admits = |url: &str| hooks.guard.check(&url.parse().unwrap()).is_ok();
        assert!(admits("https://example.com/") && admits("http://hooks.internal/"));
        assert!(!admits("http://127.0.0.1/") && !admits("http://other.internal/"));
    }
}
