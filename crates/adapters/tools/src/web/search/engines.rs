//! SearXNG's and Brave's search APIs.

use async_trait::async_trait;
use cheliped_http::{LazyClient, html};
use cheliped_plugin::ToolError;
use cheliped_types::{ParseError, Token};
use reqwest::header::ACCEPT;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Freshness, SearchEngine, SearchHit, SearchQuery};

const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// A [SearXNG](https://docs.searxng.org) instance that has the format `json` switched on.
#[derive(Debug, Clone)]
pub struct Searxng {
    api: Api,
    /// The categories to search, between commas. By default the instance chooses.
    pub categories: Option<String>,
    /// The language of results, unless a query names one. By default the instance chooses.
    pub language: Option<String>,
}

/// Brave's Search API.
#[derive(Debug, Clone)]
pub struct Brave {
    api: Api,
    key: Token,
}

#[derive(Debug, Clone)]
struct Api {
    endpoint: Url,
    client: LazyClient,
}

#[derive(Deserialize, Default)]
struct Results {
    results: Vec<Entry>,
    /// From SearXNG: the engines that have failed, each with why.
    #[serde(default)]
    unresponsive_engines: Vec<Vec<String>>,
}

#[derive(Deserialize)]
struct Entry {
    url: Option<String>,
    title: Option<String>,
    #[serde(alias = "description")]
    content: Option<String>,
    #[serde(rename = "publishedDate", alias = "age")]
    published: Option<String>,
}

#[derive(Deserialize)]
struct BraveResponse {
    web: Option<Results>,
}

impl Api {
    /// The endpoint at `path` under `base_url`, which may end in that already.
    fn new(base_url: &str, path: &str) -> Result<Self, ParseError> {
        let base = base_url.trim().trim_end_matches('/');
        let endpoint = Url::parse(&format!("{}{path}", base.strip_suffix(path).unwrap_or(base)));
        let endpoint = endpoint.ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let invalid = || ParseError::new(base_url, "an address such as http://127.0.0.1:8888");
        Ok(Self { endpoint: endpoint.ok_or_else(invalid)?, client: LazyClient::default() })
    }

    /// `if_refused` says what the owner can do about a 401, a 403 or a 422.
    async fn get<T: DeserializeOwned>(
        &self,
        params: &[(&str, Option<&str>)],
        key: Option<&Token>,
        if_refused: &str,
    ) -> Result<T, ToolError> {
        let mut url = self.endpoint.clone();
        url.query_pairs_mut()
            .extend_pairs(params.iter().filter_map(|(name, it)| Some((name, (*it)?))));
        let request = self.client.get(&url).await?.get(url).header(ACCEPT, "application/json");
        let request = key
            .iter()
            .fold(request, |it, key| it.header("x-subscription-token", key.expose().trim()));
        let failed = |error: reqwest::Error| {
            ToolError::new(format!("the search engine cannot be reached: {}", error.without_url()))
        };
        let response = request.send().await.map_err(failed)?;
        let status = response.status();
        if !status.is_success() {
            let refusals =
                [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::UNPROCESSABLE_ENTITY];
            let advice = if refusals.contains(&status) { if_refused } else { "" };
            return Err(ToolError::new(format!("the search engine answered {status}{advice}")));
        }
        serde_json::from_slice(
            &cheliped_http::read_body(response, MAX_RESPONSE_BYTES).await.map_err(failed)?,
        )
        .map_err(|error| {
            ToolError::new(format!("the search engine's answer is of no use: {error}"))
        })
    }
}

impl Results {
    fn hits(self, to_text: fn(&str) -> String) -> Vec<SearchHit> {
        let hit = |entry: Entry| {
            let [title, snippet] =
                [entry.title, entry.content].map(|it| to_text(&it.unwrap_or_default()));
            Some(SearchHit { title, url: entry.url?, snippet, published: entry.published })
        };
        self.results.into_iter().filter_map(hit).collect()
    }
}

impl Searxng {
    /// The instance at `base_url`. Fails if that is not an HTTP or HTTPS address.
    pub fn new(base_url: &str) -> Result<Self, ParseError> {
        Ok(Self { api: Api::new(base_url, "/search")?, categories: None, language: None })
    }
}

#[async_trait]
impl SearchEngine for Searxng {
    async fn search(&self, query: &SearchQuery) -> Result<Vec<SearchHit>, ToolError> {
        let range = query.freshness.map(|freshness| match freshness {
            Freshness::Day => "day",
            Freshness::Week => "week",
            Freshness::Month => "month",
            Freshness::Year => "year",
        });
        let params = [
            ("q", Some(query.query.as_str())),
            ("format", Some("json")),
            ("categories", self.categories.as_deref()),
            ("language", query.language.as_deref().or(self.language.as_deref())),
            ("time_range", range),
        ];
        let advice = "; the owner has to add json to search.formats in SearXNG's settings.yml";
        let found: Results = self.api.get(&params, None, advice).await?;
        if found.results.is_empty() && !found.unresponsive_engines.is_empty() {
            let failed = Vec::from_iter(found.unresponsive_engines.iter().map(|it| it.join(": ")));
            return Err(ToolError::new(format!(
                "no results, and engines have failed: {}",
                failed.join(", ")
            )));
        }
        Ok(found.hits(str::to_owned))
    }
}

impl Brave {
    /// Where Brave has its API.
    pub const BASE_URL: &str = "https://api.search.brave.com";

    /// The API at `base_url`. Fails if that is not an HTTP or HTTPS address.
    pub fn new(base_url: &str, key: Token) -> Result<Self, ParseError> {
        Ok(Self { api: Api::new(base_url, "/res/v1/web/search")?, key })
    }
}

#[async_trait]
impl SearchEngine for Brave {
    async fn search(&self, query: &SearchQuery) -> Result<Vec<SearchHit>, ToolError> {
        let freshness = query.freshness.map(|freshness| match freshness {
            Freshness::Day => "pd",
            Freshness::Week => "pw",
            Freshness::Month => "pm",
            Freshness::Year => "py",
        });
        let count = query.count.map(|count| count.to_string());
        let params = [
            ("q", Some(query.query.as_str())),
            ("count", count.as_deref()),
            ("search_lang", query.language.as_deref()),
            ("freshness", freshness),
            ("text_decorations", Some("false")),
        ];
        let advice = "; it does not know the language, or the owner has to correct the API key";
        let found: BraveResponse = self.api.get(&params, Some(&self.key), advice).await?;
        Ok(found.web.unwrap_or_default().hits(html::to_text))
    }
}
