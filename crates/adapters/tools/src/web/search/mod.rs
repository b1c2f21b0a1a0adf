//! The `web_search` tool, and the port for the engine behind it.

mod engines;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_plugin::{DynTool, ToolContext, ToolError, ToolOutput, ToolSpec, parse_args};
use cheliped_types::text;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::engines::{Brave, Searxng};
use super::fenced;

const MAX_RESULTS: usize = 10;
const MAX_QUERY_CHARS: usize = 400;

/// Searches the web for [`WebSearch`].
///
/// ```
/// use cheliped_plugin::ToolError;
/// use cheliped_tools::{SearchEngine, SearchHit, SearchQuery, WebSearch};
///
/// struct Wiki;
///
/// #[async_trait::async_trait]
/// impl SearchEngine for Wiki {
///     async fn search(&self, query: &SearchQuery) -> Result<Vec<SearchHit>, ToolError> {
///         Ok(vec![SearchHit::new(&query.query, "https://wiki.example/1", "All about it.")])
///     }
/// }
///
/// cheliped_worker::Worker::default().add_tool(WebSearch::new(Wiki, Default::default()));
/// ```
#[async_trait]
pub trait SearchEngine: Send + Sync + 'static {
    /// The best hits for `query`, best first. The model is shown an error's text.
    async fn search(&self, query: &SearchQuery) -> Result<Vec<SearchHit>, ToolError>;
}

/// What a model searches for.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct SearchQuery {
    /// The words.
    #[schemars(description = "")]
    pub query: String,
    /// 1 to 10.
    pub count: Option<usize>,
    /// A code such as de.
    pub language: Option<String>,
    /// Only this recent.
    pub freshness: Option<Freshness>,
}

/// How recent a page has to be.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
#[non_exhaustive]
#[expect(missing_docs, reason = "a model would be sent them with every request")]
pub enum Freshness {
    Day,
    Week,
    Month,
    Year,
}

/// One result of a search, in plain text.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SearchHit {
    /// The page's title.
    pub title: String,
    /// The page's address.
    pub url: String,
    /// An extract of the page.
    pub snippet: String,
    /// When the page was published, in any form.
    pub published: Option<String>,
}

impl SearchHit {
    /// A hit without a date.
    pub fn new(
        title: impl Into<String>,
        url: impl Into<String>,
        snippet: impl Into<String>,
    ) -> Self {
        Self { title: title.into(), url: url.into(), snippet: snippet.into(), published: None }
    }
}

/// The settings of [`WebSearch`], from OpenClaw's `tools.web.search`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct WebSearchConfig {
    /// How many hits a call shows, unless it asks for another number. Defaults to 5, and is 10 at most.
    pub max_results: usize,
    /// How many seconds a search may take. Defaults to 30.
    pub timeout_seconds: u64,
}

impl Default for WebSearchConfig {
    fn default() -> Self {
        Self { max_results: 5, timeout_seconds: 30 }
    }
}

/// The tool `web_search`.
#[derive(Clone)]
pub struct WebSearch {
    engine: Arc<dyn SearchEngine>,
    config: WebSearchConfig,
}

impl WebSearch {
    /// The tool that asks `engine`.
    pub fn new(engine: impl SearchEngine, config: WebSearchConfig) -> Self {
        Self { engine: Arc::new(engine), config }
    }
}

#[async_trait]
impl DynTool for WebSearch {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<SearchQuery>("web_search", "Searches the web.").read_only()
    }

    async fn call_json(&self, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let mut query: SearchQuery = parse_args(args)?;
        if !(1..=MAX_QUERY_CHARS).contains(&query.query.trim().chars().count()) {
            return Err(ToolError::new(format!(
                "give a query of 1 to {MAX_QUERY_CHARS} characters"
            )));
        }
        let count = query.count.unwrap_or(self.config.max_results).clamp(1, MAX_RESULTS);
        query.count = Some(count);
        query.language = query.language.filter(|code| !code.trim().is_empty());
        let seconds = self.config.timeout_seconds.max(1);
        let hits = tokio::time::timeout(Duration::from_secs(seconds), self.engine.search(&query))
            .await
            .map_err(|_| ToolError::new(format!("the search took more than {seconds} s")))??;
        let rows = hits.iter().take(count).map(|hit| {
            let date = hit.published.as_ref().map(|at| format!(" ({})", text::preview(at, 40)));
            let [title, url, snippet] = [(&hit.title, 200), (&hit.url, 2000), (&hit.snippet, 800)]
                .map(|(part, max_chars)| text::preview(part, max_chars));
            format!("{title}{}\n{url}\n{snippet}", date.unwrap_or_default())
        });
        let rows = Vec::from_iter(rows).join("\n\n");
        Ok(if rows.is_empty() { "No results.".into() } else { fenced(&rows).into() })
    }
}

impl fmt::Debug for WebSearch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebSearch").field("config", &self.config).finish_non_exhaustive()
    }
}
