//! The `models` section.

use std::collections::BTreeMap;

use cheliped_providers::{Api, InvalidSetting, Provider};
use cheliped_worker::ModelInfo;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Environment;
use super::error::Mistake;
use super::path::KeyPath;

/// The formats that OpenClaw speaks and we do not.
const OTHER_APIS: [&str; 10] = [
    "openai-responses",
    "openai-chatgpt-responses",
    "anthropic-messages",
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
    /// There is no built-in catalog to merge with or to replace.
    #[serde(rename = "mode")]
    _mode: IgnoredAny,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct ProviderSection {
    base_url: Option<String>,
    api_key: Option<String>,
    api: Option<String>,
    headers: BTreeMap<String, String>,
    models: Vec<ModelInfo>,
}

impl ModelsSection {
    pub(super) fn interpret(
        self,
        environment: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(String, Provider)>, Mistake> {
        let mut providers = Vec::new();
        for (name, section) in self.providers {
            let path = KeyPath::from(["models", "providers", &name]);
            match section.api.as_deref().filter(|api| OTHER_APIS.contains(api)) {
                Some(api) => {
                    warnings.push(format!("{path} is left out: the api {api} is not supported"))
                }
                None => providers.push((name, section.interpret(&path, environment)?)),
            }
        }
        Ok(providers)
    }
}

impl ProviderSection {
    fn interpret(self, path: &KeyPath, environment: &Environment) -> Result<Provider, Mistake> {
        let at =
            |key: &'static str| move |error: InvalidSetting| Mistake::new(path.key(key), error);
        let api: Option<Api> = self
            .api
            .map(|api| api.parse())
            .transpose()
            .map_err(|error| Mistake::new(path.key("api"), error))?;
        let mut provider =
            Provider::new(api.unwrap_or_default(), &self.base_url.unwrap_or_default())
                .map_err(at("baseUrl"))?;
        if let Some(key) = self.api_key.filter(|key| !key.trim().is_empty()) {
            provider = provider.api_key(&key).map_err(at("apiKey"))?;
        }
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
        Ok(provider.models(self.models))
    }
}
