//! The built-in provider type: a section of `models.providers` that is served over HTTP.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use cheliped_providers::{Api, Compat, InvalidSetting, Preset, Provider};
use cheliped_worker::{Model, ModelInfo};
use serde::Deserialize;

use crate::cost::Cost;
use crate::error::Mistake;
use crate::path::{KeyPath, Step};
use crate::provider_type::{ConfiguredProvider, ProviderPlan, ProviderType, Selector, section_of};
use crate::reader::Reader;
use crate::variables::Variables;

/// The formats that OpenClaw speaks and we do not.
const OTHER_APIS: [&str; 7] = [
    "openai-chatgpt-responses",
    "google-generative-ai",
    "google-vertex",
    "github-copilot",
    "bedrock-converse-stream",
    "pi-messages",
    "azure-openai-responses",
];

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ProviderSection {
    base_url: Option<String>,
    api_key: Option<String>,
    api_keys: Vec<String>,
    api: Option<String>,
    headers: BTreeMap<String, String>,
    /// If true, the key also goes in `Authorization`, in a format that has another header for it.
    auth_header: bool,
    /// The limit on a response, for the listed models that have none of their own.
    max_tokens: Option<NonZeroU64>,
    models: Vec<ModelInfo>,
    /// The further keys of each of `models`.
    #[serde(skip)]
    servers: Vec<ModelServer>,
}

/// The keys of a listed model that [`ModelInfo`] does not have, or reads more leniently.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ModelServer {
    base_url: Option<String>,
    api: Option<String>,
    headers: BTreeMap<String, String>,
    /// How much of the context window may be used.
    context_tokens: Option<u64>,
    compat: Compat,
    /// The rest of `compat`.
    #[serde(skip)]
    abilities: Abilities,
    cost: Cost,
    params: OllamaOptions,
    reasoning: Option<bool>,
}

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
struct OllamaOptions {
    num_ctx: Option<NonZeroU64>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Abilities {
    supports_tools: Option<bool>,
}

impl ModelServer {
    fn differs_from_provider(&self) -> bool {
        self.base_url.is_some()
            || self.api.is_some()
            || !self.headers.is_empty()
            || self.compat != Compat::default()
    }

    /// Returns `info` with what these keys say about the model.
    fn complete(&self, mut info: ModelInfo) -> ModelInfo {
        info.context_window = info.context_window.into_iter().chain(self.context_tokens).min();
        info.context_window = self.params.num_ctx.map(u64::from).or(info.context_window);
        // Without levels of its own, the model would take those that it is known to have.
        if self.reasoning == Some(false) {
            info.thinking_levels = vec![cheliped_types::ThinkingLevel::Off];
        }
        info.no_tools |= self.abilities.supports_tools == Some(false);
        info.cost = info.cost.filter(|_| self.cost.is_complete());
        info
    }
}

/// Returns the keys in a preset's first variable that is set: the one in `NAME`, and the list in `NAMES`.
pub(crate) fn preset_keys(preset: &Preset, variables: &Variables) -> Vec<String> {
    let under = |name: &&str| {
        let listed = variables.get(&format!("{name}S")).unwrap_or_default().split([',', ';', ' ']);
        variables
            .get(name)
            .into_iter()
            .chain(listed)
            .filter(|key| !key.is_empty())
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    preset.key_vars.iter().map(under).find(|keys| !keys.is_empty()).unwrap_or_default()
}

/// Returns the type that reads each section for which no other type is registered.
pub(crate) fn provider_type() -> ProviderType {
    ProviderType { selector: Selector::Fallback, read: Arc::new(read) }
}

fn read(name: &str, reader: &mut Reader<'_>) -> Result<ProviderPlan, Mistake> {
    let path = section_of(name);
    let mut section: ProviderSection = reader.more(&path)?;
    section.read_servers(&path, reader)?;
    if let Some(reason) = section.why_left_out(name) {
        return Ok(ProviderPlan::LeaveOut(reason));
    }
    let name = name.to_owned();
    Ok(ProviderPlan::Make(Box::new(move |variables: &Variables| {
        let configure = |provider: Provider| {
            let mut configured = ConfiguredProvider::new(&name, provider.clone());
            configured.media = Some(provider);
            configured
        };
        let keyed = section.interpret(Preset::named(&name), &path, variables)?;
        Ok(keyed.into_iter().map(configure).collect())
    })))
}

impl ProviderSection {
    /// Reads the further keys of each listed model. The section is at `path`.
    fn read_servers(&mut self, path: &KeyPath, reader: &mut Reader<'_>) -> Result<(), Mistake> {
        let read = |index| {
            let path = model_path(path, index);
            let abilities = reader.more(&path.key("compat"))?;
            Ok::<_, Mistake>(ModelServer { abilities, ..reader.more(&path)? })
        };
        self.servers = (0..self.models.len()).map(read).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Says why the provider `name` cannot be called, if it cannot.
    fn why_left_out(&self, name: &str) -> Option<String> {
        match self.api.as_deref().filter(|api| OTHER_APIS.contains(api)) {
            Some(api) => Some(format!(
                "the api {api} is not supported; most servers also speak openai-completions"
            )),
            // OpenClaw knows the addresses of more vendors than we do.
            None => (self.base_url.is_none() && Preset::named(name).is_none())
                .then(|| "there is no preset of that name, so it needs a baseUrl".into()),
        }
    }

    /// Returns the provider once for each of its keys.
    fn interpret(
        self,
        preset: Option<&Preset>,
        path: &KeyPath,
        variables: &Variables,
    ) -> Result<Vec<Provider>, Mistake> {
        let general = ModelServer::default();
        let vendor = preset.filter(|preset| self.is_at(preset, &general));
        let listed = self.models.iter().zip(&self.servers);
        let catalog = listed.clone().map(|(info, server)| {
            let limit = info.max_tokens.or(self.max_tokens.map(u64::from));
            server.complete(info.clone()).max_tokens(limit)
        });
        let built_in = vendor.map(|it| it.provider().catalog().to_vec()).unwrap_or_default();
        let built_in = built_in.into_iter().map(|info| {
            let limit = info.max_tokens.into_iter().chain(self.max_tokens.map(u64::from)).min();
            info.max_tokens(limit)
        });
        let provider =
            self.server(preset, &general, path, variables)?.models(built_in).models(catalog);
        let mut routes = Vec::new();
        for (index, (info, own)) in listed.enumerate() {
            if own.differs_from_provider() {
                let server = self.server(preset, own, &model_path(path, index), variables)?;
                routes.push((&info.id, own, server));
            }
        }

        let configured = self.api_key.iter().chain(&self.api_keys);
        let mut keys: Vec<_> = configured.filter(|key| !key.trim().is_empty()).cloned().collect();
        // A vendor's key in the environment goes to that vendor alone, whatever a provider is called.
        let only_for = preset.filter(|_| keys.is_empty());
        keys.extend(only_for.and(vendor).map(|it| preset_keys(it, variables)).unwrap_or_default());
        keys.dedup();
        if keys.is_empty() {
            keys.push(String::new());
        }
        let with_key = |key: &String| {
            let mut keyed = self.authorize(provider.clone(), key)?;
            for (id, own, server) in &routes {
                let may_have_key = only_for.is_none_or(|preset| self.is_at(preset, own));
                let key = if may_have_key { key.as_str() } else { "" };
                keyed = keyed.route(id, self.authorize(server.clone(), key)?);
            }
            Ok(keyed)
        };
        let keyed = keys.iter().map(with_key).collect::<Result<_, InvalidSetting>>();
        keyed.map_err(|error| Mistake::new(path.key("apiKey"), error))
    }

    fn base_url<'a>(&'a self, own: &'a ModelServer) -> Option<&'a str> {
        own.base_url.as_deref().or(self.base_url.as_deref())
    }

    /// Says whether a model with the settings `own` is called at the host of `preset`.
    fn is_at(&self, preset: &Preset, own: &ModelServer) -> bool {
        self.base_url(own).is_none_or(|url| origin(url) == origin(preset.base_url))
    }

    /// Returns the server, without a key, for a model with the settings `own`, which are at `path`.
    fn server(
        &self,
        preset: Option<&Preset>,
        own: &ModelServer,
        path: &KeyPath,
        variables: &Variables,
    ) -> Result<Provider, Mistake> {
        let at =
            |key: &'static str| move |error: InvalidSetting| Mistake::new(path.key(key), error);
        let api: Option<Api> = (own.api.as_ref().or(self.api.as_ref()).map(|api| api.parse()))
            .transpose()
            .map_err(|error| Mistake::new(path.key("api"), error))?;
        let url = self.base_url(own);
        let mut server = match preset.filter(|preset| self.is_at(preset, own)) {
            Some(preset) if url.is_none() && api.is_none() => Ok(preset.provider()),
            Some(preset) => {
                Provider::new(api.unwrap_or(preset.api), url.unwrap_or(preset.base_url))
            }
            None => {
                // At another address Ollama is still Ollama, but a vendor's name may stand for anything.
                let usual = preset.map(|preset| preset.api).filter(|api| *api == Api::Ollama);
                Provider::new(api.or(usual).unwrap_or_default(), url.unwrap_or_default())
            }
        }
        .map_err(at("baseUrl"))?;
        if preset.is_some_and(|preset| preset.name == "openrouter") {
            server = server.like_openrouter();
        }
        if preset.map_or(
            url.is_some_and(is_local) && api != Some(Api::AnthropicMessages),
            Preset::asks_for_limits,
        ) {
            server = server.discover_limits();
        }
        for (name, value) in self.headers.iter().chain(&own.headers) {
            server = server.header(name, value).map_err(at("headers"))?;
        }
        let either =
            |name: &str| variables.get(name).or_else(|| variables.get(&name.to_lowercase()));
        if let Some(proxy) = either("HTTPS_PROXY") {
            server = server
                .proxy(proxy, either("NO_PROXY").unwrap_or_default())
                .map_err(|error| Mistake::new(["HTTPS_PROXY"], error))?;
        }
        Ok(server.compat(own.compat.clone()))
    }

    /// Gives `server` the `key`, unless that is empty.
    fn authorize(&self, server: Provider, key: &str) -> Result<Provider, InvalidSetting> {
        match key.trim() {
            "" => Ok(server),
            key if self.auth_header => {
                server.api_key(key)?.header("authorization", &format!("Bearer {key}"))
            }
            key => server.api_key(key),
        }
    }
}

fn model_path(provider: &KeyPath, index: usize) -> KeyPath {
    provider.key("models").then(Step::Index(index))
}

fn is_local(url: &str) -> bool {
    let is_at = |host: &str| origin(url).last().is_some_and(|it| it.starts_with(host));
    ["127.0.0.1:", "localhost:", "[::1]:"].into_iter().any(is_at)
}

/// Returns a URL's scheme, host and port.
fn origin(url: &str) -> Vec<String> {
    url.trim().split('/').take(3).map(str::to_lowercase).collect()
}
