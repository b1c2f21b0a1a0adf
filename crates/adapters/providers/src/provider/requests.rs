//! The requests that a provider makes of its server.

use cheliped_plugin::{MediaRequest, ModelError, ModelInfo, ModelRequest, ModelStream, OutputFile};
use cheliped_types::FailureKind;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Response, Url};
use serde::de::DeserializeOwned;

use super::{Provider, X_API_KEY, parse_url};
use crate::output::{self, Adapted};
use crate::prose::Prose;
use crate::{
    Api, Compat, anthropic, body, chat_completions, discovery, errors, media, ollama, openai,
    responses, stream,
};

impl Provider {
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

    /// The base URL without its `/v1`, under which local servers have their own APIs.
    fn root(&self) -> Result<Url, ModelError> {
        let mut url = self.ready()?;
        let path = url.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
        url.set_path(&path);
        Ok(url)
    }

    pub(super) async fn call(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        let compat = self.compat.completed(self.vendor, &request.model.id);
        let trimmed = compat.trimmed(request);
        let request = trimmed.as_ref().unwrap_or(request);
        let merged = openai::alternating(request);
        let request = merged.as_ref().unwrap_or(request);
        match output::adapt(request, self.api, self.vendor, &compat) {
            None => self.send(request, &compat).await,
            Some(Adapted::Native(request)) => self.send(&request, &compat).await,
            Some(Adapted::ByTool(request)) => {
                Ok(output::answer_as_text(self.send(&request, &compat).await?))
            }
        }
    }

    async fn send(
        &self,
        request: &ModelRequest,
        compat: &Compat,
    ) -> Result<ModelStream, ModelError> {
        let (mut url, vendor, mut headers) = (self.ready()?, self.vendor, self.headers.clone());
        let mut accept = "text/event-stream";
        let (path, body): (&[&str], _) = match self.api {
            Api::ChatCompletions => {
                (&["chat", "completions"], chat_completions::body(request, vendor, compat))
            }
            Api::Responses => (&["responses"], responses::body(request, vendor, compat)),
            Api::AnthropicMessages => {
                for beta in anthropic::betas(request, vendor) {
                    headers.append("anthropic-beta", HeaderValue::from_static(beta));
                }
                (anthropic::path(&url), anthropic::body(request, vendor))
            }
            Api::Ollama => {
                (url, accept) = (self.root()?, "application/x-ndjson");
                (&["api", "chat"], ollama::body(request))
            }
        };
        headers.append(ACCEPT, HeaderValue::from_static(accept));
        let body = body::extend(body, &request.extra_body)?;
        let response = self.fetch(url, path, headers, Some(body)).await?;
        let prose = || Prose::for_request(request, vendor);
        Ok(match self.api {
            Api::ChatCompletions => {
                stream::decode(response, chat_completions::Decoder::new(prose()))
            }
            Api::Responses => stream::decode(response, responses::Decoder::default()),
            Api::AnthropicMessages => stream::decode(response, anthropic::Decoder::default()),
            Api::Ollama => stream::decode(response, ollama::Decoder::new(prose())),
        })
    }

    pub(super) async fn make(&self, request: &MediaRequest) -> Result<OutputFile, ModelError> {
        if matches!(self.api, Api::AnthropicMessages | Api::Ollama) {
            return Err(ModelError::new(FailureKind::Format, "it makes neither images nor speech"));
        }
        let (path, body) = media::request(request, self.voice.as_deref())?;
        let response = self.fetch(self.ready()?, path, self.headers.clone(), Some(body)).await?;
        media::file(request.kind, response).await
    }

    /// Posts a `body` that is not JSON.
    pub(crate) async fn upload(
        &self,
        path: &[&str],
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Response, ModelError> {
        let mut headers = self.headers.clone();
        headers.insert(CONTENT_TYPE, content_type.parse().map_err(unsendable)?);
        let sent = self.fetch(self.ready()?, path, headers, Some(body)).await;
        sent.map_err(|error| errors::presentable(error, &self.secrets))
    }

    /// What the server says about the model `id`.
    pub(super) async fn ask_about(&self, id: &str) -> Result<Option<ModelInfo>, ModelError> {
        if self.api == Api::Ollama {
            let body = serde_json::json!({ "model": id }).to_string().into();
            let shown: ollama::Shown =
                self.json(self.root()?, &["api", "show"], Some(body)).await?;
            return Ok(Some(shown.info(id)));
        }
        let list: discovery::List = self.json(self.ready()?, &["models"], None).await?;
        if let Some(info) = list.info(id) {
            return Ok(Some(info));
        }
        // LM Studio has its windows in a list of its own.
        let list: discovery::List = self.json(self.root()?, &["api", "v0", "models"], None).await?;
        Ok(list.info(id))
    }

    async fn json<T: DeserializeOwned + Send + 'static>(
        &self,
        url: Url,
        path: &[&str],
        body: Option<Vec<u8>>,
    ) -> Result<T, ModelError> {
        let bytes = media::bytes(self.fetch(url, path, self.headers.clone(), body).await?).await?;
        tokio::task::spawn_blocking(move || stream::parse(&bytes)).await.map_err(unsendable)?
    }

    /// Posts `body` to `path` under `url`, as JSON unless `headers` say otherwise. Without a body it
    /// gets that address. Any status but a success is an error.
    async fn fetch(
        &self,
        mut url: Url,
        path: &[&str],
        mut headers: HeaderMap,
        body: Option<Vec<u8>>,
    ) -> Result<Response, ModelError> {
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let client = self
            .client
            .get(&url)
            .await
            .map_err(|error| ModelError::new(FailureKind::Unreachable, error.to_string()))?;
        let request = match body {
            Some(body) => {
                headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
                client.post(url).headers(headers).body(body)
            }
            None => client.get(url).headers(headers),
        };
        let response = request.send().await.map_err(errors::transport)?;
        if !response.status().is_success() {
            return Err(errors::response(response).await);
        }
        Ok(response)
    }
}

fn unsendable(error: impl std::error::Error) -> ModelError {
    ModelError::new(FailureKind::Format, error.to_string())
}
