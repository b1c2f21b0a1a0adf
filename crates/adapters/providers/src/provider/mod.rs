//! One server of models, and its settings.

mod requests;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_http::LazyClient;
use cheliped_plugin::{
    InputKind, MediaModel, MediaRequest, Model, ModelError, ModelInfo, ModelRequest, ModelStream,
    OutputFile,
};
use cheliped_types::FailureKind;
use futures::{StreamExt, TryStreamExt};
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use secrecy::SecretString;

use crate::discovery::{self, Answers};
use crate::vendor::Vendor;
use crate::{Api, Compat, Preset, catalog, errors, media};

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
    vendor: Vendor,
    catalog: Arc<[ModelInfo]>,
    /// The models that the server's host is known to have, listed or not.
    vendors_models: Arc<[ModelInfo]>,
    discovers: bool,
    discovered: Answers,
    voice: Option<String>,
    compat: Compat,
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
            vendor: parse_url(base_url).map_or(Vendor::Other, |url| Vendor::at(&url)),
            catalog: Default::default(),
            vendors_models: Preset::models_at(base_url).into(),
            discovers: api == Api::Ollama,
            discovered: Answers::default(),
            voice: Default::default(),
            compat: Compat::default(),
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
    pub fn models(self, models: impl IntoIterator<Item = ModelInfo>) -> Self {
        let given = Vec::from_iter(models);
        let others = self.catalog.iter().filter(|old| given.iter().all(|new| new.id != old.id));
        Self { catalog: given.iter().chain(others).cloned().collect(), ..self }
    }

    /// This provider at another address. Its key and settings go along only within one origin.
    ///
    /// # Errors
    ///
    /// Fails if `base_url` is not an HTTP or HTTPS URL.
    pub fn base_url(self, base_url: &str) -> Result<Self, InvalidSetting> {
        let moved = Self::new(self.api, base_url)?;
        let is_near = parse_url(&self.base_url)?.origin() == parse_url(base_url)?.origin();
        Ok(if is_near { Self { base_url: moved.base_url, ..self } } else { moved })
    }

    /// Synthesizes speech with the voice `name`. Defaults to `coral`.
    #[must_use]
    pub fn voice(self, name: &str) -> Self {
        Self { voice: Some(name.into()), ..self }
    }

    /// Says how the server differs from its format.
    #[must_use]
    pub fn compat(self, compat: Compat) -> Self {
        Self { compat, ..self }
    }

    /// Asks the server's list of models for the context window of each that is not listed with one.
    /// OpenRouter, llama.cpp, vLLM and LM Studio tell it. Ollama is always asked.
    #[must_use]
    pub fn discover_limits(self) -> Self {
        Self { discovers: true, ..self }
    }

    /// Treats the server as OpenRouter, or as a proxy in front of it, whatever its host.
    #[must_use]
    pub fn like_openrouter(self) -> Self {
        Self { vendor: Vendor::OpenRouter, ..self }
    }

    pub(crate) fn listing_its_vendors(self) -> Self {
        Self { catalog: self.vendors_models.clone(), ..self }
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

    fn listed(&self, id: &str) -> Option<&ModelInfo> {
        self.catalog.iter().find(|info| info.id == id)
    }
}

fn parse_url(text: &str) -> Result<Url, InvalidSetting> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or(InvalidSetting::BaseUrl)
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

    fn info(&self, id: &str) -> Option<ModelInfo> {
        let server = self.server_of(id);
        let known = server.discovered.get(id).or_else(|| catalog::find(&server.vendors_models, id));
        let mut info = match (self.listed(id).cloned(), known) {
            (Some(mut listed), Some(known)) => {
                listed.context_window = listed.context_window.or(known.context_window);
                listed.max_tokens = listed.max_tokens.or(known.max_tokens);
                listed.cost = listed.cost.or(known.cost);
                listed.fast_cost_factor = listed.fast_cost_factor.or(known.fast_cost_factor);
                listed.no_tools |= known.no_tools;
                if listed.input.is_empty() {
                    listed.input = known.input;
                }
                if listed.thinking_levels.is_empty() {
                    listed.reasoning |= known.reasoning;
                    listed.thinking_levels = known.thinking_levels;
                }
                listed
            }
            (listed, known) => listed.or(known)?,
        };
        if server.compat.requires_string_content {
            info.input = vec![InputKind::Text];
        }
        Some(info)
    }

    async fn discover(&self, id: &str) {
        let server = self.server_of(id);
        let has_window = || self.listed(id).is_some_and(|info| info.context_window.is_some());
        if !server.discovers
            || (server.api != Api::Ollama && has_window())
            || server.discovered.is_fresh(id)
        {
            return;
        }
        match tokio::time::timeout(discovery::TIMEOUT, server.ask_about(id)).await {
            // A server that is being started has to be asked before its first call.
            Ok(Err(error))
                if matches!(error.kind, FailureKind::Unreachable | FailureKind::Overloaded) => {}
            answer => server.discovered.put(id, answer.ok().and_then(Result::ok).flatten()),
        }
    }

    fn address(&self) -> &str {
        &self.base_url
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
