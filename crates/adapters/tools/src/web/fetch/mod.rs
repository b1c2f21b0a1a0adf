//! The `web_fetch` tool.

mod config;
mod document;

use std::num::NonZeroUsize;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_http::GuardedClient;
use cheliped_plugin::{
    BoxError, DynTool, Plugin, Registry, ToolContext, ToolError, ToolOutput, ToolSpec, parse_args,
};
use cheliped_types::text;
use reqwest::Url;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::config::WebFetchConfig;
use self::document::{ACCEPTED_CODINGS, Document, Mode};
use super::fenced;
use crate::pdf::{self, Pages, PdfReader};

/// The plugin `web`, and its one tool: `web_fetch`.
#[derive(Debug, Clone)]
pub struct WebFetch {
    config: WebFetchConfig,
    client: GuardedClient,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Args {
    url: String,
    extract_mode: Option<Mode>,
    max_chars: Option<NonZeroUsize>,
    /// Characters to skip, or a PDF's first page.
    offset: Option<usize>,
}

impl WebFetch {
    /// The plugin's name. A [`WebFetchConfig`] under this name in a turn's
    /// [`plugin_limits`](ToolContext::plugin_limits) holds besides the tool's own.
    pub const NAME: &str = "web";

    /// The tool under `config`.
    pub fn new(config: WebFetchConfig) -> Self {
        Self {
            client: GuardedClient::new(config.ssrf_policy.clone(), config.max_redirects),
            config,
        }
    }

    /// This tool with the stricter of each of its limits and the `gateway`'s. Nothing that the
    /// gateway grants is taken over.
    fn within(&self, gateway: &WebFetchConfig) -> Self {
        let mut config = self.config.clone();
        config.max_chars = config.max_chars.min(gateway.max_chars);
        config.max_chars_cap = config.max_chars_cap.min(gateway.max_chars_cap);
        config.max_response_bytes = config.max_response_bytes.min(gateway.max_response_bytes);
        config.timeout_seconds = config.timeout_seconds.min(gateway.timeout_seconds);
        let blocked = &gateway.ssrf_policy.blocked_hostnames;
        Self { config, client: self.client.narrowed(blocked, gateway.max_redirects) }
    }

    async fn fetch(&self, args: Args) -> Result<ToolOutput, ToolError> {
        let Args { url, extract_mode, max_chars, offset } = args;
        let url = url.parse().map_err(|why| ToolError::new(format!("invalid URL: {why}")))?;
        let max_chars = max_chars.map_or(self.config.max_chars, NonZeroUsize::get);
        let max_chars = max_chars.min(self.config.max_chars_cap).max(1);
        let seconds = self.config.timeout_seconds.max(1);
        let document = tokio::time::timeout(Duration::from_secs(seconds), self.download(url))
            .await
            .map_err(|_| ToolError::new(format!("the fetch took more than {seconds} s")))??;
        let mode = extract_mode.unwrap_or(Mode::Markdown);
        let (offset, reader) = (offset.unwrap_or(0), self.config.pdf.clone());
        tokio::task::spawn_blocking(move || {
            show(document, mode, offset, max_chars, reader.as_ref())
        })
        .await?
    }

    async fn download(&self, url: Url) -> Result<Document, ToolError> {
        let accept = HeaderValue::from_static("text/markdown, text/html;q=0.9, */*;q=0.1");
        let codings = HeaderValue::from_static(ACCEPTED_CODINGS);
        let mut headers = HeaderMap::from_iter([(ACCEPT, accept), (ACCEPT_ENCODING, codings)]);
        for (name, value) in &self.config.headers {
            let header =
                name.parse::<HeaderName>().ok().zip(value.expose().parse::<HeaderValue>().ok());
            let invalid = || ToolError::new(format!("headers.{name} is no valid header"));
            let (name, mut value) = header.ok_or_else(invalid)?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        if let Some(agent) = &self.config.user_agent {
            let agent =
                agent.parse().map_err(|_| ToolError::new("userAgent is no valid header"))?;
            headers.insert(USER_AGENT, agent);
        }
        let response = self.client.get(url, &headers).await?;
        if !response.status().is_success() {
            return Err(ToolError::new(format!("the server answered {}", response.status())));
        }
        let max_bytes = self.config.max_response_bytes.clamp(32_000, pdf::MAX_FILE_BYTES);
        Ok(Document::receive(response, max_bytes).await?)
    }
}

impl Default for WebFetch {
    fn default() -> Self {
        Self::new(WebFetchConfig::default())
    }
}

impl Plugin for WebFetch {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        if self.config.enabled {
            registry.tool(self);
        }
        Ok(())
    }
}

#[async_trait]
impl DynTool for WebFetch {
    fn spec(&self) -> ToolSpec {
        let mut spec =
            ToolSpec::of::<Args>("web_fetch", "Gets the text of an http(s) URL. Runs no scripts.");
        // It is not idempotent, since getting a link can confirm or spend something.
        spec.is_parallel = true;
        spec
    }

    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let args = parse_args(args)?;
        match context.limits::<WebFetchConfig>(Self::NAME)? {
            None => self.fetch(args).await,
            Some(gateway) if gateway.enabled => self.within(&gateway).fetch(args).await,
            Some(_) => Err(ToolError::new("the gateway's configuration turns web_fetch off")),
        }
    }
}

/// The part of `document` from `offset` on, which counts pages in a PDF and characters elsewhere. Blocks.
fn show(
    mut document: Document,
    mode: Mode,
    offset: usize,
    max_chars: usize,
    reader: Option<&PdfReader>,
) -> Result<ToolOutput, ToolError> {
    let damaged = |error| ToolError::new(format!("the response cannot be decompressed: {error}"));
    document.decompress().map_err(damaged)?;
    let (shown, next) = match pdf::is_pdf(&document.body) {
        true if document.is_cut => return Err(ToolError::new("the PDF is too large to fetch")),
        true => {
            let pages = Pages { first: Some(offset), limit: None, max_chars };
            let excerpt = pdf::read(reader, &document.body, pages)?;
            (excerpt.text, excerpt.next)
        }
        false => {
            let whole = document.text(mode)?;
            let (_, rest) = whole.split_at(text::prefix(&whole, offset).len());
            let shown = text::prefix(rest, max_chars);
            (shown.to_owned(), (shown.len() < rest.len()).then_some(offset + max_chars))
        }
    };
    let note = match next {
        Some(next) => format!("\n[More follows. Go on with offset={next}.]"),
        None if document.is_cut => {
            "\n[The download was cut at its size limit. The rest cannot be fetched.]".into()
        }
        None => String::new(),
    };
    let url = text::preview(document.url.as_str(), 2000);
    Ok((fenced(&format!("URL: {url}\n\n{shown}")) + &note).into())
}
