//! Requests to the Bot API. Only this file sees the token, which is part of every URL.

use std::time::Duration;

use bytes::Bytes;
use cheliped_http::LazyClient;
use cheliped_types::Token;
use reqwest::multipart::Form;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::error::{ApiError, Refusal};
use crate::transport::{Fault, parse, read};

pub(super) const PUBLIC_ROOT: &str = "https://api.telegram.org/";
/// How long Telegram may hold a poll.
pub(super) const POLL_SECONDS: u64 = 30;
const CALL_TIMEOUT: Duration = Duration::from_secs(POLL_SECONDS + 15);
const FILE_TIMEOUT: Duration = Duration::from_secs(300);
/// Room for a hundred updates of the longest kind.
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub(super) struct Api {
    root: String,
    token: Token,
    http: LazyClient,
    is_rejected: watch::Sender<bool>,
}

#[derive(Deserialize)]
struct Success<T> {
    result: T,
}

/// The parameters of a method that takes none.
#[derive(Serialize)]
pub(super) struct Nothing {}

impl Api {
    pub(super) fn new(root: String, token: &str, http: LazyClient) -> Self {
        Self { root, token: Token::new(token.trim()), http, is_rejected: watch::Sender::new(false) }
    }

    /// The bot's own id, with which its token starts. Telegram shows it to everyone.
    pub(super) fn bot_id(&self) -> Option<&str> {
        self.token.expose().split_once(':').map(|(id, _)| id)
    }

    /// Whether this is Telegram's own server, whose limits on files are known.
    pub(super) fn is_public(&self) -> bool {
        self.root == PUBLIC_ROOT
    }

    /// Whether the token was refused, and no call has worked since.
    pub(super) fn is_rejected(&self) -> bool {
        *self.is_rejected.borrow()
    }

    /// Waits until the token is refused.
    pub(super) async fn rejection(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.is_rejected.subscribe().wait_for(|&is_rejected| is_rejected).await;
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &(impl Serialize + Sync),
    ) -> Result<T, ApiError> {
        let request = self.request(Method::POST, [&*self.bot(), method]).await?;
        self.answer(request.json(params).timeout(CALL_TIMEOUT)).await
    }

    pub(super) async fn upload<T: DeserializeOwned>(
        &self,
        method: &str,
        form: Form,
    ) -> Result<T, ApiError> {
        let request = self.request(Method::POST, [&*self.bot(), method]).await?;
        self.answer(request.multipart(form).timeout(FILE_TIMEOUT)).await
    }

    /// The file at `path`, or `None` if it has more than `max_bytes`.
    pub(super) async fn fetch(
        &self,
        path: &str,
        max_bytes: usize,
    ) -> Result<Option<Bytes>, ApiError> {
        let bot = self.bot();
        let segments = Vec::from_iter(["file", &bot].into_iter().chain(path.split('/')));
        let request = self.request(Method::GET, segments).await?;
        let response = request.timeout(FILE_TIMEOUT).send().await.map_err(Fault::from)?;
        if !response.status().is_success() {
            return Err(ApiError::Foreign(response.status()));
        }
        Ok(read(response, max_bytes).await?)
    }

    fn bot(&self) -> String {
        format!("bot{}", self.token.expose())
    }

    async fn request(
        &self,
        method: Method,
        segments: impl IntoIterator<Item = &str>,
    ) -> Result<RequestBuilder, Fault> {
        let invalid = || Fault::NotSent("apiRoot is no URL".into());
        let mut url = Url::parse(&self.root).map_err(|_| invalid())?;
        url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().extend(segments);
        Ok(self.http.get(&url).await?.request(method, url))
    }

    async fn answer<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ApiError> {
        let response = request.send().await.map_err(Fault::from)?;
        let status = response.status();
        let body = read(response, MAX_ANSWER_BYTES).await;
        if !status.is_success() {
            let refusal = body.ok().flatten().and_then(|body| parse(&body).ok());
            return Err(self.refused(status, refusal));
        }
        let body = body?.ok_or_else(|| Fault::Unanswered("the answer is too long".into()))?;
        let Success { result } =
            parse(&body).map_err(|error| Fault::Unanswered(self.redact(&error.to_string())))?;
        self.is_rejected.send_replace(false);
        Ok(result)
    }

    fn refused(&self, status: StatusCode, refusal: Option<Refusal>) -> ApiError {
        match (status, refusal) {
            // Telegram answers 404 to a token of the wrong shape.
            (StatusCode::UNAUTHORIZED, _) | (StatusCode::NOT_FOUND, Some(_)) => {
                self.is_rejected.send_replace(true);
                ApiError::Token
            }
            (_, Some(mut refusal)) => {
                refusal.description = self.redact(&refusal.description).chars().take(300).collect();
                ApiError::Refused(status, refusal)
            }
            (_, None) => ApiError::Foreign(status),
        }
    }

    /// A server in between may quote the URL, with the colon after the bot's id escaped or not.
    fn redact(&self, text: &str) -> String {
        match self.token.expose().rsplit(':').find(|part| !part.is_empty()) {
            Some(secret) => text.replace(secret, "<token>"),
            None => text.into(),
        }
    }
}
