//! `tools.web.search`, and the sections of the plugins `brave` and `searxng`.

use cheliped_tools::{Brave, Searxng, WebSearch, WebSearchConfig};
use cheliped_types::Token;
use serde::Deserialize;

use crate::Environment;
use crate::error::Mistake;
use crate::path::KeyPath;
use crate::plugins::Plugins;
use crate::reader::Reader;

const SECTION: [&str; 3] = ["tools", "web", "search"];
const NEEDS_KEY: &str =
    "Brave needs plugins.entries.brave.config.webSearch.apiKey or BRAVE_API_KEY";
const NEEDS_ADDRESS: &str =
    "SearXNG needs plugins.entries.searxng.config.webSearch.baseUrl or SEARXNG_BASE_URL";

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Choice {
    enabled: Option<bool>,
    provider: Option<String>,
    /// Brave's key, where earlier releases of OpenClaw have it.
    api_key: Option<Token>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Root {
    plugins: Section,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Section {
    entries: Entries,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Entries {
    brave: Entry,
    searxng: Entry,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct Entry {
    config: EntryConfig,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct EntryConfig {
    web_search: Engine,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Engine {
    api_key: Option<Token>,
    base_url: Option<String>,
    categories: Option<String>,
    language: Option<String>,
}

/// Returns the tool, if an engine is set up. Without a choice, that is Brave or else SearXNG.
pub(crate) fn read(
    reader: &mut Reader<'_>,
    plugins: &Plugins,
    environment: &Environment,
    warnings: &mut Vec<String>,
) -> Result<Option<WebSearch>, Mistake> {
    let choice: Choice = reader.more(&SECTION.into())?;
    let config: WebSearchConfig = reader.more(&SECTION.into())?;
    let Entries { brave, searxng } = reader.more::<Root>(&KeyPath::default())?.plugins.entries;
    let (brave, searxng) = (brave.config.web_search, searxng.config.web_search);
    let bad_address = |id: &'static str| {
        move |error| {
            Mistake::new(["plugins", "entries", id, "config", "webSearch", "baseUrl"], error)
        }
    };
    let from_environment = environment.get("BRAVE_API_KEY").map(Token::new);
    let key = brave.api_key.or(choice.api_key).or(from_environment);
    let key = key.filter(|_| plugins.turned_off_by("brave").is_none());
    let address = searxng.base_url.as_deref().or(environment.get("SEARXNG_BASE_URL"));
    let address = address.filter(|_| plugins.turned_off_by("searxng").is_none());
    let provider = choice.provider.map(|name| name.trim().to_lowercase());
    let problem = match (provider.as_deref(), key, address) {
        _ if choice.enabled == Some(false) => return Ok(None),
        (Some("brave") | None, Some(key), _) => {
            let engine = Brave::new(brave.base_url.as_deref().unwrap_or(Brave::BASE_URL), key);
            return Ok(Some(WebSearch::new(engine.map_err(bad_address("brave"))?, config)));
        }
        (Some("searxng") | None, _, Some(address)) => {
            let mut engine = Searxng::new(address).map_err(bad_address("searxng"))?;
            (engine.categories, engine.language) = (searxng.categories, searxng.language);
            return Ok(Some(WebSearch::new(engine, config)));
        }
        (None, ..) if choice.enabled.is_none() => return Ok(None),
        (Some("brave"), ..) => NEEDS_KEY,
        (Some("searxng"), ..) => NEEDS_ADDRESS,
        _ => "its provider has to be brave or searxng",
    };
    warnings.push(format!("tools.web.search is off: {problem}"));
    Ok(None)
}
