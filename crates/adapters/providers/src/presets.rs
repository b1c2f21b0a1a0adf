use cheliped_plugin::ModelInfo;

use crate::{Api, Provider, catalog};

/// A well-known provider, which needs no setting but its key.
#[derive(Debug)]
#[non_exhaustive]
pub struct Preset {
    /// The provider's name, as in `openai/gpt-6-astra`.
    pub name: &'static str,
    /// The API that the provider speaks.
    pub api: Api,
    /// The URL under which the provider serves that API.
    pub base_url: &'static str,
    /// The environment variables that usually hold the provider's key, best first. Empty if it
    /// needs none.
    pub key_vars: &'static [&'static str],
    aliases: &'static [&'static str],
    default_model: &'static str,
    /// The catalog, as JSON.
    models: &'static str,
}

impl Preset {
    /// The preset that has `name` as its name or as an alias, in any case.
    pub fn named(name: &str) -> Option<&'static Preset> {
        let matches = |known: &&str| known.eq_ignore_ascii_case(name.trim());
        PRESETS.iter().find(|preset| matches(&preset.name) || preset.aliases.iter().any(matches))
    }

    /// Every preset.
    pub fn all() -> &'static [Preset] {
        PRESETS
    }

    /// The provider with its catalog, and without a key: the environment is not read. A provider
    /// that needs a key fails its calls until [`Provider::api_key`] has given one.
    pub fn provider(&self) -> Provider {
        let provider = Provider::at(self.api, self.base_url, self.key_vars).listing_its_vendors();
        if self.asks_for_limits() { provider.discover_limits() } else { provider }
    }

    /// Whether the provider's server is [asked](Provider::discover_limits) about its models.
    pub fn asks_for_limits(&self) -> bool {
        self.key_vars.is_empty() || self.name == "openrouter"
    }

    /// The models of the vendor whose server is at `base_url`.
    pub(crate) fn models_at(base_url: &str) -> Vec<ModelInfo> {
        let host = |url| reqwest::Url::parse(url).ok()?.host_str().map(str::to_owned);
        let vendor = PRESETS.iter().find(|preset| host(preset.base_url) == host(base_url));
        vendor.map(|preset| catalog::read(preset.models, preset.default_model)).unwrap_or_default()
    }
}

const fn keyless(
    name: &'static str,
    aliases: &'static [&'static str],
    api: Api,
    base_url: &'static str,
) -> Preset {
    Preset { name, api, base_url, key_vars: &[], aliases, default_model: "", models: "[]" }
}

static PRESETS: &[Preset] = &[
    Preset {
        name: "openai",
        api: Api::Responses,
        base_url: "https://api.openai.com/v1",
        key_vars: &["OPENAI_API_KEY"],
        aliases: &[],
        default_model: "gpt-6-astra",
        models: include_str!("../catalog/openai.json"),
    },
    Preset {
        name: "anthropic",
        api: Api::AnthropicMessages,
        base_url: "https://api.anthropic.com",
        key_vars: &["ANTHROPIC_API_KEY"],
        aliases: &[],
        default_model: "claude-opus-5-5",
        models: include_str!("../catalog/anthropic.json"),
    },
    Preset {
        name: "google",
        api: Api::ChatCompletions,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_vars: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        aliases: &["gemini"],
        default_model: "gemini-3.1-pro-preview",
        models: include_str!("../catalog/google.json"),
    },
    Preset {
        name: "openrouter",
        api: Api::ChatCompletions,
        base_url: "https://openrouter.ai/api/v1",
        key_vars: &["OPENROUTER_API_KEY"],
        aliases: &[],
        default_model: "openrouter/auto",
        models: r#"[{"id":"openrouter/auto"}]"#,
    },
    Preset {
        name: "deepseek",
        api: Api::ChatCompletions,
        base_url: "https://api.deepseek.com",
        key_vars: &["DEEPSEEK_API_KEY"],
        aliases: &[],
        default_model: "deepseek-v4-pro",
        models: include_str!("../catalog/deepseek.json"),
    },
    Preset {
        name: "groq",
        api: Api::ChatCompletions,
        base_url: "https://api.groq.com/openai/v1",
        key_vars: &["GROQ_API_KEY"],
        aliases: &[],
        default_model: "openai/gpt-oss-120b",
        models: include_str!("../catalog/groq.json"),
    },
    Preset {
        name: "mistral",
        api: Api::ChatCompletions,
        base_url: "https://api.mistral.ai/v1",
        key_vars: &["MISTRAL_API_KEY"],
        aliases: &["mistralai"],
        default_model: "mistral-large-latest",
        models: include_str!("../catalog/mistral.json"),
    },
    Preset {
        name: "xai",
        api: Api::Responses,
        base_url: "https://api.x.ai/v1",
        key_vars: &["XAI_API_KEY"],
        aliases: &["x-ai", "x.ai"],
        default_model: "grok-4.7",
        models: include_str!("../catalog/xai.json"),
    },
    Preset {
        name: "zai",
        api: Api::ChatCompletions,
        base_url: "https://api.z.ai/api/paas/v4",
        key_vars: &["ZAI_API_KEY", "Z_AI_API_KEY"],
        aliases: &["z-ai", "z.ai"],
        default_model: "glm-5.2",
        models: include_str!("../catalog/zai.json"),
    },
    keyless("ollama", &[], Api::Ollama, "http://127.0.0.1:11434"),
    keyless("lmstudio", &["lm-studio"], Api::ChatCompletions, "http://127.0.0.1:1234/v1"),
    keyless(
        "llama-cpp",
        &["llama.cpp", "llamacpp"],
        Api::ChatCompletions,
        "http://127.0.0.1:8080/v1",
    ),
];
