//! Requests to addresses that a server has named.

use std::time::Duration;

use cheliped_http::LazyClient;
use futures::future::BoxFuture;
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::header::{ACCEPT, AUTHORIZATION};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{ErrorCode, LoginError};
use crate::error::ServerError;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 256 << 10;

/// The HTTP client of a login, which guards the scheme, the time and the size of every request.
#[derive(Clone)]
pub(super) struct Web {
    pub(super) http: LazyClient,
    /// The MCP server's address.
    pub(super) server: Url,
}

impl Web {
    /// Takes `https`, and `http` only on a host that the operator already reaches that way.
    pub(super) fn checked(&self, address: &str) -> Result<Url, LoginError> {
        let is_safe = |url: &Url| {
            url.scheme() == "https"
                || (url.scheme() == self.server.scheme() && url.host() == self.server.host())
        };
        let url = Url::parse(address).ok().filter(is_safe);
        url.ok_or_else(|| LoginError::failed("the server named an address that is not https"))
    }

    pub(super) async fn request(
        &self,
        method: Method,
        address: &str,
    ) -> Result<RequestBuilder, LoginError> {
        let url = self.checked(address)?;
        let client = self.http.get(&url).await.map_err(LoginError::failed)?;
        Ok(client.request(method, url).header(ACCEPT, "application/json").timeout(TIMEOUT))
    }
}

/// `oauth2` takes only the status 200 with a JSON content type for a success, and any other for a
/// refusal. Authorities are less exact, so it is given the status that an answer's body implies.
impl<'c> AsyncHttpClient<'c> for Web {
    type Error = LoginError;
    type Future = BoxFuture<'c, Result<HttpResponse, LoginError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            if let Some(credentials) = head.headers.get_mut(AUTHORIZATION) {
                credentials.set_sensitive(true);
            }
            let request = self.request(head.method, &head.uri.to_string()).await?;
            let answer = send(request.headers(head.headers).body(body)).await?;
            let status = match answer.parse::<IgnoredAny>() {
                Ok(_) => StatusCode::OK,
                Err(LoginError::Refused(_)) => StatusCode::BAD_REQUEST,
                Err(error) => return Err(error),
            };
            let mut response = HttpResponse::new(answer.body);
            *response.status_mut() = status;
            Ok(response)
        })
    }
}

/// Sends `request` and parses the answer. Of a body, an error quotes only the OAuth error code.
pub(super) async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, LoginError> {
    send(request).await?.parse()
}

struct Answer {
    status: StatusCode,
    body: Vec<u8>,
}

impl Answer {
    fn parse<T: DeserializeOwned>(&self) -> Result<T, LoginError> {
        #[derive(Deserialize)]
        struct Refusal {
            error: String,
        }
        let Self { status, body } = self;
        // Some authorities refuse with the status 200.
        if let Ok(Refusal { error }) = serde_json::from_slice(body)
            && !status.is_server_error()
        {
            return Err(LoginError::Refused(ErrorCode::new(&error)));
        }
        let answer = serde_json::from_slice(body).ok().filter(|_| status.is_success());
        answer.ok_or_else(|| LoginError::failed(format!("an unusable answer with HTTP {status}")))
    }
}

async fn send(request: RequestBuilder) -> Result<Answer, LoginError> {
    let failed =
        |error: reqwest::Error| LoginError::failed(ServerError::caused_by(&error.without_url()));
    let response = request.send().await.map_err(failed)?;
    let status = response.status();
    let body = cheliped_http::read_body(response, MAX_BYTES).await.map_err(failed)?;
    if body.len() > MAX_BYTES {
        return Err(LoginError::failed("an answer is too large"));
    }
    Ok(Answer { status, body })
}
