//! The `models` section, and the presets that need none.

use std::collections::BTreeMap;

use cheliped_gateway::AgentsConfig;
use cheliped_protocol::ModelRef;
use cheliped_providers::{Api, InvalidSetting, Preset, Provider};
use cheliped_worker::{Model, ModelInfo};
use serde::Deserialize;

use super::Environment;
use super::error::Mistake;
use super::path::KeyPath;

/// The formats that OpenClaw speaks and we do not.
const OTHER_APIS: [&str; 8] = [
    "openai-chatgpt-responses",
    "google-generative-ai",
    "google-vertex",
    "github-copilot",
    "bedrock-converse-stream",
    "ollama",
    "pi-messages",
    "azure-openai-responses",
];

#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(super) struct ModelsSection {
    providers: BTreeMap<String, ProviderSection>,
    mode: Mode,
}

/// Whether a key in the environment is enough to add its preset.
#[derive(Deserialize, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Merge,
    Replace,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ProviderSection {
    base_url: Option<String>,
    api_key: Option<String>,
    api_keys: Vec<String>,
    api: Option<String>,
    headers: BTreeMap<String, String>,
    models: Vec<ModelInfo>,
}

impl ModelsSection {
    /// Each provider once for each of its keys. Also gives `agents` a model if it names none.
    pub(super) fn interpret(
        self,
        agents: &mut AgentsConfig,
        environment: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(String, Provider)>, Mistake> {
        let choices =
            agents.entries.values().map(|agent| &agent.model).chain([&agents.defaults.model]);
        let named = choices
            .flat_map(|choice| choice.primary.iter().chain(choice.fallbacks.iter().flatten()))
            .map(|model| model.provider.as_str());
        let keyed = Preset::all()
            .iter()
            .filter(|preset| self.mode == Mode::Merge && !keys(preset, environment).is_empty());

        let mut sections: Vec<_> = self.providers.into_iter().collect();
        // A preset that is named but has no key is added too, so that its error names the variable.
        for name in named
            .filter(|name| Preset::named(name).is_some())
            .chain(keyed.map(|preset| preset.name))
        {
            if !sections.iter().any(|(known, _)| known.eq_ignore_ascii_case(name)) {
                sections.push((name.into(), ProviderSection::default()));
            }
        }

        let mut providers = Vec::new();
        for (name, section) in sections {
            let path = KeyPath::from(["models", "providers", &name]);
            match section.api.as_deref().filter(|api| OTHER_APIS.contains(api)) {
                Some(api) => warnings.push(format!("{path} is left out: the api {api} is not supported; most servers also speak openai-completions")),
                // OpenClaw knows the addresses of more vendors than we do.
                None if section.base_url.is_none() && Preset::named(&name).is_none() => warnings.push(format!("{path} is left out: there is no preset of that name, so it needs a baseUrl")),
                None => {
                    let keyed = section.interpret(Preset::named(&name), &path, environment)?;
                    providers.extend(keyed.into_iter().map(|provider| (name.clone(), provider)));
                }
            }
        }
        let first = providers.iter().find_map(|(name, provider)| {
            Some(ModelRef::new(name, &provider.catalog().first()?.id))
        });
        agents.defaults.model.primary = agents.defaults.model.primary.take().or(first);
        Ok(providers)
    }
}

/// From a preset's first variable that is set: the key in `NAME`, and the list in `NAMES`.
fn keys(preset: &Preset, environment: &Environment) -> Vec<String> {
    let under = |name: &&str| {
        let listed =
            environment.get(&format!("{name}S")).unwrap_or_default().split([',', ';', ' ']);
        environment
            .get(name)
            .into_iter()
            .chain(listed)
            .filter(|key| !key.is_empty())
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    preset.key_vars.iter().map(under).find(|keys| !keys.is_empty()).unwrap_or_default()
}

impl ProviderSection {
    fn interpret(
        self,
        preset: Option<&Preset>,
        path: &KeyPath,
        environment: &Environment,
    ) -> Result<Vec<Provider>, Mistake> {
        let at =
            |key: &'static str| move |error: InvalidSetting| Mistake::new(path.key(key), error);
        let api: Option<Api> = self
            .api
            .map(|api| api.parse())
            .transpose()
            .map_err(|error| Mistake::new(path.key("api"), error))?;
        let url =
            self.base_url.as_deref().or(preset.map(|preset| preset.base_url)).unwrap_or_default();
        // A vendor's key in the environment goes to that vendor alone, whatever a provider is called.
        let preset = preset.filter(|preset| origin(preset.base_url) == origin(url));
        let mut provider = match preset {
            Some(preset) if self.base_url.is_none() && api.is_none() => preset.provider(),
            Some(preset) => Provider::new(api.unwrap_or(preset.api), url)
                .map_err(at("baseUrl"))?
                .models(preset.provider().catalog().to_vec()),
            None => Provider::new(api.unwrap_or_default(), url).map_err(at("baseUrl"))?,
        };
        for (name, value) in &self.headers {
            provider = provider.header(name, value).map_err(at("headers"))?;
        }
        let either =
            |name: &str| environment.get(name).or_else(|| environment.get(&name.to_lowercase()));
        if let Some(proxy) = either("HTTPS_PROXY") {
            provider = provider
                .proxy(proxy, either("NO_PROXY").unwrap_or_default())
                .map_err(|error| Mistake::new(["HTTPS_PROXY"], error))?;
        }
        let provider = provider.models(self.models);

        let mut own: Vec<_> = self
            .api_key
            .into_iter()
            .chain(self.api_keys)
            .filter(|key| !key.trim().is_empty())
            .collect();
        if own.is_empty() {
            own = preset.map(|preset| keys(preset, environment)).unwrap_or_default();
        }
        own.dedup();
        if own.is_empty() {
            return Ok(vec![provider]);
        }
        own.iter().map(|key| provider.clone().api_key(key).map_err(at("apiKey"))).collect()
    }
}

/// A URL's scheme, host and port.
fn origin(url: &str) -> Vec<String> {
    url.trim().split('/').take(3).map(str::to_lowercase).collect()
}
