use async_trait::async_trait;
use cheliped_protocol::{FailureKind, words};
use cheliped_worker::{Model, ModelError, ModelInfo, ModelRequest, ModelStream};
use futures::{StreamExt, TryStreamExt};
use reqwest::Url;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use secrecy::SecretString;

use crate::client::LazyClient;
use crate::{chat_completions, errors, stream};

words! {
    /// A wire format for model calls.
    #[derive(Default)]
    pub enum Api {
        /// OpenAI's Chat Completions, which most servers speak.
        #[default]
        ChatCompletions = "openai-completions",
    }
}

/// A setting that no request could be made with. It never quotes the value, which may be secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidSetting {
    /// The base URL.
    #[error("expected an http:// or https:// URL")]
    BaseUrl,
    /// The proxy's URL.
    #[error("expected the http:// or https:// URL of a proxy")]
    Proxy,
    /// A header's name or value, or a key.
    #[error("it holds a character that an HTTP header cannot")]
    Header,
}

/// A server of language models.
pub struct Provider {
    api: Api,
    base_url: Url,
    headers: HeaderMap,
    /// Blanked out of whatever the server says in an error.
    secrets: Vec<SecretString>,
    catalog: Vec<ModelInfo>,
    client: LazyClient,
}

impl Provider {
    /// The server at `base_url`, such as `https://api.openai.com/v1`.
    pub fn new(api: Api, base_url: &str) -> Result<Self, InvalidSetting> {
        let base_url =
            Url::parse(base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base_url = base_url.ok_or(InvalidSetting::BaseUrl)?;
        let client = LazyClient::new(&base_url);
        let (headers, secrets, catalog) = Default::default();
        Ok(Self { api, base_url, headers, secrets, catalog, client })
    }

    /// Authenticates with `key`.
    pub fn api_key(mut self, key: &str) -> Result<Self, InvalidSetting> {
        self.secrets.push(key.trim().into());
        self.header(AUTHORIZATION.as_str(), &format!("Bearer {}", key.trim()))
    }

    /// Sends a header with every request.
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
    pub fn proxy(mut self, url: &str, except: &str) -> Result<Self, InvalidSetting> {
        let proxy = reqwest::Proxy::https(url).map_err(|_| InvalidSetting::Proxy)?;
        self.client.proxy = Some(proxy.no_proxy(reqwest::NoProxy::from_string(except)));
        Ok(self)
    }

    /// Lists models that the server has, best default first.
    #[must_use]
    pub fn models(mut self, models: impl IntoIterator<Item = ModelInfo>) -> Self {
        self.catalog.extend(models);
        self
    }

    async fn call(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        let (path, body, decoder) = match self.api {
            Api::ChatCompletions => {
                let body = chat_completions::body(request, &self.base_url);
                (["chat", "completions"], body, chat_completions::Decoder::default())
            }
        };
        let body = body.map_err(|error| ModelError::new(FailureKind::Format, error.to_string()))?;
        let mut url = self.base_url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let post = self.client.get().await?.post(url).headers(self.headers.clone());
        let post =
            post.header(CONTENT_TYPE, "application/json").header(ACCEPT, "text/event-stream");
        let response = post.body(body).send().await.map_err(errors::transport)?;
        if !response.status().is_success() {
            return Err(errors::response(response).await);
        }
        Ok(stream::decode(response, decoder))
    }
}

#[async_trait]
impl Model for Provider {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        let secrets = self.secrets.clone();
        let events =
            self.call(request).await.map_err(|error| errors::presentable(error, &secrets))?;
        Ok(events.map_err(move |error| errors::presentable(error, &secrets)).boxed())
    }

    fn catalog(&self) -> &[ModelInfo] {
        &self.catalog
    }
}

impl std::fmt::Debug for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The rest of the URL may hold credentials.
        let host = self.base_url.host_str();
        f.debug_struct("Provider")
            .field("api", &self.api)
            .field("host", &host)
            .finish_non_exhaustive()
    }
}
