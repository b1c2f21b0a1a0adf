//! Requests to the homeserver, and what their failures mean.

use std::time::Duration;

use cheliped_delivery::SendError;
use cheliped_http::LazyClient;
use reqwest::header::RETRY_AFTER;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::credential::Credential;
use crate::transport::{self, Fault};

/// Room for the first sync of a user who is in many rooms.
const MAX_ANSWER_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Api {
    root: Url,
    pub(super) token: Credential,
    http: LazyClient,
    me: OnceCell<String>,
}

pub(super) enum ApiError {
    /// The server will not do it.
    Refused(StatusCode, Complaint),
    Other(SendError),
}

#[derive(Deserialize)]
pub(super) struct Complaint {
    errcode: String,
    #[serde(default)]
    error: String,
    retry_after_ms: Option<u64>,
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        Self::Other(fault.into())
    }
}

impl From<ApiError> for SendError {
    fn from(failure: ApiError) -> Self {
        match failure {
            ApiError::Refused(_, Complaint { errcode, error, .. }) => {
                Self::Permanent(format!("the homeserver refused: {error} ({errcode})"))
            }
            ApiError::Other(error) => error,
        }
    }
}

impl ApiError {
    /// The same, of a step that shows nobody anything and so is safe to repeat.
    pub(super) fn harmless(self) -> Self {
        match self {
            Self::Other(SendError::Unknown(cause)) => Self::Other(SendError::Retryable(cause)),
            other => other,
        }
    }
}

/// `None` for what the server does not have, or will not show.
pub(super) fn unless_refused<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(ApiError::Refused(..)) => Ok(None),
        other => other.map(Some),
    }
}

impl Api {
    pub(super) fn new(root: Url, token: Credential, http: LazyClient) -> Self {
        Self { root, token, http, me: OnceCell::new() }
    }

    /// The bot's user id.
    pub(super) async fn me(&self) -> Result<&str, ApiError> {
        Ok(self.me.get_or_try_init(|| self.who_am_i()).await?)
    }

    pub(super) async fn who_am_i(&self) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Identity {
            user_id: String,
        }
        Ok(self.get::<Identity>(&["account", "whoami"], &[]).await?.user_id)
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T, ApiError> {
        self.run(self.client(Method::GET, path, query).await?).await.map_err(ApiError::harmless)
    }

    pub(super) async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: &(impl Serialize + Sync),
    ) -> Result<T, ApiError> {
        self.run(self.client(method, path, &[]).await?.json(body)).await
    }

    pub(super) async fn client(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<RequestBuilder, Fault> {
        self.request(method, &[&["client", "v3"], path].concat(), query).await
    }

    /// Each part of `path` stays one segment, whatever it holds.
    pub(super) async fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<RequestBuilder, Fault> {
        let mut url = self.root.clone();
        let invalid = |()| Fault::NotSent("the homeserver's address has no path".into());
        url.path_segments_mut().map_err(invalid)?.pop_if_empty().push("_matrix").extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let request = self.http.get(&url).await?.request(method, url);
        Ok(request.bearer_auth(self.token.expose()).timeout(TIMEOUT))
    }

    pub(super) async fn run<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, ApiError> {
        let response = request.send().await.map_err(Fault::from)?;
        let status = response.status();
        let wait =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let body = transport::read(response, MAX_ANSWER_BYTES).await?.unwrap_or_default();
        if status.is_success() {
            self.token.accepted();
            let unclear = |_| Fault::Unanswered("the homeserver's answer cannot be read".into());
            return Ok(transport::parse(&body).map_err(unclear)?);
        }
        let answered = format!("the homeserver answered with {status}");
        Err(ApiError::Other(match (status, transport::parse::<Complaint>(&body).ok()) {
            // The limits are each user's.
            (StatusCode::TOO_MANY_REQUESTS, complaint) => {
                let exact = complaint.and_then(|it| it.retry_after_ms).map(Duration::from_millis);
                SendError::AccountLimited(transport::wait(exact.or(wait.map(Duration::from_secs))))
            }
            (StatusCode::UNAUTHORIZED, _) => {
                self.token.refused("the homeserver does not take the token".into())
            }
            _ if status.is_server_error() => SendError::Unknown(answered),
            (_, Some(complaint)) => return Err(ApiError::Refused(status, complaint)),
            (StatusCode::PAYLOAD_TOO_LARGE, None) => SendError::Permanent(answered),
            // The server's own verdicts have a code, so something on the way turned us back.
            (_, None) => SendError::Retryable(answered),
        }))
    }
}
