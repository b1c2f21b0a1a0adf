use std::collections::BTreeMap;

use async_trait::async_trait;
use cheliped_http::LazyClient;
use cheliped_plugin::{
    MediaModel, MediaRequest, Model, ModelError, ModelInfo, ModelRequest, ModelStream, OutputFile,
};
use cheliped_types::FailureKind;
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Body, Response, Url};
use secrecy::SecretString;

use crate::output::{self, Adapted};
use crate::vendor::Vendor;
use crate::{
    Api, MaxTokensField, anthropic, body, chat_completions, errors, media, responses, stream,
};

const X_API_KEY: &str = "x-api-key";

/// A setting that no request could be made with. The error never quotes the value, which may be
/// secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidSetting {
    /// The base URL is not an `http://` or `https://` URL.
    #[error("expected an http:// or https:// URL")]
    BaseUrl,
    /// The proxy's URL is not valid.
    #[error("expected the http:// or https:// URL of a proxy")]
    Proxy,
    /// A key, or a header's name or value, holds a character that HTTP does not allow there.
    #[error("it holds a character that an HTTP header cannot")]
    Header,
}

/// A server of language models. Clones share their connections.
#[derive(Clone)]
pub struct Provider {
    api: Api,
    base_url: String,
    /// Where a key is to be had, if no call can be made without one.
    key_vars: &'static [&'static str],
    headers: HeaderMap,
    /// Blanked out of whatever the server says in an error.
    secrets: Vec<SecretString>,
    catalog: Vec<ModelInfo>,
    voice: Option<String>,
    max_tokens_field: Option<MaxTokensField>,
    /// By id, the models that are called with other settings or at another server.
    routes: BTreeMap<String, Provider>,
    client: LazyClient,
}

impl Provider {
    /// A provider for the server at `base_url`, such as `https://api.openai.com/v1`.
    ///
    /// # Errors
    ///
    /// Fails as [`InvalidSetting::BaseUrl`] unless `base_url` is an `http://` or `https://` URL.
    pub fn new(api: Api, base_url: &str) -> Result<Self, InvalidSetting> {
        parse_url(base_url).map(|url| Self::at(api, url.as_str(), &[]))
    }

    pub(crate) fn at(api: Api, base_url: &str, key_vars: &'static [&'static str]) -> Self {
        let mut headers = HeaderMap::new();
        if api == Api::AnthropicMessages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        Self {
            api,
            base_url: base_url.into(),
            key_vars,
            headers,
            secrets: Vec::new(),
            catalog: Default::default(),
            voice: Default::default(),
            max_tokens_field: None,
            routes: BTreeMap::new(),
            client: LazyClient::default(),
        }
    }

    /// Authenticates with `key`, in place of any earlier one. A blank key is no key.
    ///
    /// # Errors
    ///
    /// Fails as [`InvalidSetting::Header`] if the key cannot be sent in a header.
    pub fn api_key(mut self, key: &str) -> Result<Self, InvalidSetting> {
        let key = key.trim();
        self.secrets.push(key.into());
        match self.api {
            _ if key.is_empty() => Ok(self),
            Api::AnthropicMessages => self.header(X_API_KEY, key),
            _ => self.header(AUTHORIZATION.as_str(), &format!("Bearer {key}")),
        }
    }

    /// Sends a header with every request.
    ///
    /// # Errors
    ///
    /// Fails as [`InvalidSetting::Header`] if HTTP does not allow the name or the value.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, InvalidSetting> {
        let name = HeaderName::try_from(name).map_err(|_| InvalidSetting::Header)?;
        let mut header = HeaderValue::try_from(value).map_err(|_| InvalidSetting::Header)?;
        header.set_sensitive(true);
        self.headers.insert(name, header);
        self.secrets.push(value.into());
        Ok(self)
    }

    /// Reaches HTTPS servers by way of the proxy at `url`, apart from those that `except` lists
    /// as `NO_PROXY` does. Without this no proxy is used, whatever the environment says.
    ///
    /// # Errors
    ///
    /// Fails as [`InvalidSetting::Proxy`] if `url` is not a proxy's URL.
    pub fn proxy(mut self, url: &str, except: &str) -> Result<Self, InvalidSetting> {
        let proxy = reqwest::Proxy::https(url).map_err(|_| InvalidSetting::Proxy)?;
        self.client = LazyClient::through(proxy.no_proxy(reqwest::NoProxy::from_string(except)));
        Ok(self)
    }

    /// Lists models that the server has, best default first. They go ahead of those already
    /// listed, and replace any with the same id.
    #[must_use]
    pub fn models(mut self, models: impl IntoIterator<Item = ModelInfo>) -> Self {
        let mut catalog = Vec::from_iter(models);
        self.catalog.retain(|old| catalog.iter().all(|new| new.id != old.id));
        catalog.append(&mut self.catalog);
        Self { catalog, ..self }
    }

    /// Synthesizes speech with the voice `name`. Defaults to `coral`.
    #[must_use]
    pub fn voice(self, name: &str) -> Self {
        Self { voice: Some(name.into()), ..self }
    }

    /// Sends the limit on a response in `field`. The default is `max_completion_tokens` for
    /// OpenAI's own host, and `max_tokens` for any other. Only Chat Completions has the choice.
    #[must_use]
    pub fn max_tokens_field(self, field: MaxTokensField) -> Self {
        Self { max_tokens_field: Some(field), ..self }
    }

    /// Sends the calls of the model `id` to `server`, which has its own address, format, key and
    /// headers. Nothing that is set on this provider applies to them.
    #[must_use]
    pub fn route(mut self, id: &str, server: Self) -> Self {
        self.routes.insert(id.into(), server);
        self
    }

    fn server_of(&self, id: &str) -> &Self {
        self.routes.get(id).unwrap_or(self)
    }

    /// The base URL, unless a key is needed and missing.
    fn ready(&self) -> Result<Url, ModelError> {
        let has_key =
            self.headers.contains_key(AUTHORIZATION) || self.headers.contains_key(X_API_KEY);
        if !has_key && !self.key_vars.is_empty() {
            let message = format!("it has no API key: set {}", self.key_vars.join(" or "));
            return Err(ModelError::new(FailureKind::Auth, message));
        }
        parse_url(&self.base_url).map_err(unsendable)
    }

    async fn call(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        let url = self.ready()?;
        match output::adapt(request, self.api, Vendor::at(&url)) {
            None => self.send(url, request).await,
            Some(Adapted::Native(request)) => self.send(url, &request).await,
            Some(Adapted::ByTool(request)) => {
                Ok(output::answer_as_text(self.send(url, &request).await?))
            }
        }
    }

    async fn send(&self, url: Url, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        let vendor = Vendor::at(&url);
        let mut headers = self.headers.clone();
        let (path, body): (&[&str], _) = match self.api {
            Api::ChatCompletions => (
                &["chat", "completions"],
                chat_completions::body(request, vendor, self.max_tokens_field),
            ),
            Api::Responses => (&["responses"], responses::body(request, vendor)),
            Api::AnthropicMessages => {
                if let Some(beta) = anthropic::beta(request, vendor) {
                    headers.append("anthropic-beta", HeaderValue::from_static(beta));
                }
                (anthropic::path(&url), anthropic::body(request, vendor))
            }
        };
        headers.append(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let response =
            self.post(url, path, headers, body::extend(body, &request.extra_body)?).await?;
        Ok(match self.api {
            Api::ChatCompletions => stream::decode(response, chat_completions::Decoder::default()),
            Api::Responses => stream::decode(response, responses::Decoder::default()),
            Api::AnthropicMessages => stream::decode(response, anthropic::Decoder::default()),
        })
    }

    async fn make(&self, request: &MediaRequest) -> Result<OutputFile, ModelError> {
        if self.api == Api::AnthropicMessages {
            return Err(ModelError::new(FailureKind::Format, "it makes neither images nor speech"));
        }
        let (path, body) = media::request(request, self.voice.as_deref())?;
        let response = self.post(self.ready()?, path, self.headers.clone(), body).await?;
        media::file(request.kind, response).await
    }

    /// Sends `json` to `path` under `url`. Any status but a success is an error.
    async fn post(
        &self,
        mut url: Url,
        path: &[&str],
        headers: HeaderMap,
        json: impl Into<Body>,
    ) -> Result<Response, ModelError> {
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let client = self
            .client
            .get(&url)
            .await
            .map_err(|error| ModelError::new(FailureKind::Unreachable, error.to_string()))?;
        let post = client.post(url).headers(headers).header(CONTENT_TYPE, "application/json");
        let response = post.body(json).send().await.map_err(errors::transport)?;
        if !response.status().is_success() {
            return Err(errors::response(response).await);
        }
        Ok(response)
    }
}

fn parse_url(text: &str) -> Result<Url, InvalidSetting> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or(InvalidSetting::BaseUrl)
}

fn unsendable(error: impl std::error::Error) -> ModelError {
    ModelError::new(FailureKind::Format, error.to_string())
}

#[async_trait]
impl Model for Provider {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        let server = self.server_of(&request.model.id);
        let secrets = server.secrets.clone();
        let events =
            server.call(request).await.map_err(|error| errors::presentable(error, &secrets))?;
        Ok(events.map_err(move |error| errors::presentable(error, &secrets)).boxed())
    }

    fn catalog(&self) -> &[ModelInfo] {
        &self.catalog
    }
}

#[async_trait]
impl MediaModel for Provider {
    async fn generate(&self, request: &MediaRequest) -> Result<OutputFile, ModelError> {
        let server = self.server_of(&request.model);
        tokio::time::timeout(media::TIMEOUT, server.make(request))
            .await
            .unwrap_or_else(|_| Err(ModelError::new(FailureKind::Timeout, "it took too long")))
            .map_err(|error| errors::presentable(error, &server.secrets))
    }
}

impl std::fmt::Debug for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The rest of the URL may hold credentials.
        let url = parse_url(&self.base_url).ok();
        let host = url.as_ref().and_then(Url::host_str);
        f.debug_struct("Provider")
            .field("api", &self.api)
            .field("host", &host)
            .finish_non_exhaustive()
    }
}
