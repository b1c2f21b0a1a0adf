//! The streamable HTTP transport, with the login's current token on every request.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Client, Url};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, StreamableHttpClient, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse,
};

use crate::login::Tokens;

type Error = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(crate) struct Http {
    pub(crate) client: Client,
    pub(crate) tokens: Option<Arc<Tokens>>,
}

impl Http {
    pub(crate) fn transport(
        self,
        url: &Url,
        headers: Headers,
    ) -> StreamableHttpClientTransport<Self> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers)
            // It would post a call a second time.
            .reinit_on_expired_session(false);
        let mut backoff = ExponentialBackoff::default();
        backoff.max_delay = Some(Duration::from_secs(60));
        config.retry_config = Arc::new(backoff);
        StreamableHttpClientTransport::with_client(self, config)
    }

    async fn send<T, F>(&self, request: impl FnOnce(Option<String>) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let Some(tokens) = &self.tokens else { return request(None).await.map_err(discreet) };
        let token = tokens.current().await.map_err(io::Error::other)?;
        let bearer = token.as_ref().map(|token| token.expose().to_owned());
        request(bearer).await.map_err(discreet).inspect_err(|error| match error {
            Error::AuthRequired(error) => tokens.refused(token, &error.www_authenticate_header),
            // A refresh would bring the same scopes.
            Error::InsufficientScope(error) => tokens.refused(None, &error.www_authenticate_header),
            _ => {}
        })
    }
}

/// Drops the address and the response's body, which may hold credentials. The SDK logs errors.
fn discreet(error: Error) -> Error {
    match error {
        Error::Client(error) => Error::Io(io::Error::other(error.without_url())),
        // The SDK knows a 401 only by its challenge, which some servers leave out.
        Error::UnexpectedServerResponse(text) if text.starts_with("HTTP 401") => {
            Error::AuthRequired(AuthRequiredError::new(String::new()))
        }
        Error::UnexpectedServerResponse(text) => {
            let status = text.split(':').next().unwrap_or_default();
            Error::UnexpectedServerResponse(status.to_owned().into())
        }
        error => error,
    }
}

// The SDK's limits on the size of a response apply, at their defaults.
impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let post = |token| self.client.post_message(uri, message, session, token, headers);
        let mut response = self.send(post).await?;
        // A server that refuses a request unread, as for an unknown session, leaves out the id.
        // The SDK would drop that answer, and the request would wait for its timeout.
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), _) = &mut response {
            error.id = id;
        }
        Ok(response)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.send(|token| self.client.delete_session(uri, session, token, headers)).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, Error> {
        self.send(|token| self.client.get_stream(uri, session, last_event, token, headers)).await
    }
}
