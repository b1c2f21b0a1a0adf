use cheliped_plugin::{InputKind, ModelInfo};
use cheliped_types::ThinkingLevel::{self, Adaptive, ExtraHigh, High, Low, Max, Medium, Off};

use crate::{Api, Provider};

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
    models: &'static [Entry],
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
        Provider::at(self.api, self.base_url, self.key_vars)
            .models(self.models.iter().map(Entry::info))
    }
}

/// A model's id, inputs, context window, output limit, and levels if it can reason.
#[derive(Debug)]
struct Entry(
    &'static str,
    &'static [InputKind],
    Option<u64>,
    Option<u64>,
    &'static [ThinkingLevel],
);

impl Entry {
    fn info(&self) -> ModelInfo {
        let &Self(id, input, context_window, max_tokens, levels) = self;
        let mut info = ModelInfo::new(id).reasoning(!levels.is_empty());
        info.input = input.into();
        info.thinking_levels = levels.into();
        info.context_window = context_window;
        info.max_tokens = max_tokens;
        info
    }
}

const TEXT: &[InputKind] = &[InputKind::Text];
const VISION: &[InputKind] = &[InputKind::Text, InputKind::Image];

const LOW_TO_HIGH: &[ThinkingLevel] = &[Low, Medium, High];
const LOW_TO_MAX: &[ThinkingLevel] = &[Low, Medium, High, ExtraHigh, Max];
const OFF_TO_MAX: &[ThinkingLevel] = &[Off, Low, Medium, High, ExtraHigh, Max];
const CLAUDE: &[ThinkingLevel] = &[Off, Low, Medium, Adaptive, High, ExtraHigh, Max];

const fn keyless(
    name: &'static str,
    aliases: &'static [&'static str],
    base_url: &'static str,
) -> Preset {
    Preset { name, api: Api::ChatCompletions, base_url, key_vars: &[], aliases, models: &[] }
}

static PRESETS: &[Preset] = &[
    Preset {
        name: "openai",
        api: Api::Responses,
        base_url: "https://api.openai.com/v1",
        key_vars: &["OPENAI_API_KEY"],
        aliases: &[],
        models: &[
            Entry("gpt-6-astra", VISION, Some(1_050_000), Some(128_000), LOW_TO_MAX),
            Entry("gpt-5.6-sol", VISION, Some(1_050_000), Some(128_000), OFF_TO_MAX),
            Entry("gpt-5.6-terra", VISION, Some(1_050_000), Some(128_000), OFF_TO_MAX),
            Entry("gpt-5.6-luna", VISION, Some(1_050_000), Some(128_000), OFF_TO_MAX),
        ],
    },
    Preset {
        name: "anthropic",
        api: Api::AnthropicMessages,
        base_url: "https://api.anthropic.com",
        key_vars: &["ANTHROPIC_API_KEY"],
        aliases: &[],
        models: &[
            Entry("claude-opus-5-5", VISION, Some(1_000_000), Some(128_000), LOW_TO_MAX),
            Entry("claude-opus-5", VISION, Some(1_000_000), Some(128_000), CLAUDE),
            Entry("claude-sonnet-5", VISION, Some(1_000_000), Some(128_000), CLAUDE),
            Entry("claude-fable-5-1", VISION, Some(1_000_000), Some(128_000), LOW_TO_MAX),
            Entry(
                "claude-haiku-4-5",
                VISION,
                Some(200_000),
                Some(64_000),
                &[Off, Low, Medium, High],
            ),
        ],
    },
    Preset {
        name: "google",
        api: Api::ChatCompletions,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_vars: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        aliases: &["gemini"],
        models: &[
            Entry("gemini-3.1-pro-preview", VISION, Some(1_048_576), Some(65_536), LOW_TO_HIGH),
            Entry("gemini-3.7-flash", VISION, Some(1_048_576), Some(65_536), LOW_TO_HIGH),
        ],
    },
    Preset {
        name: "openrouter",
        api: Api::ChatCompletions,
        base_url: "https://openrouter.ai/api/v1",
        key_vars: &["OPENROUTER_API_KEY"],
        aliases: &[],
        models: &[Entry("openrouter/auto", VISION, None, None, &[])],
    },
    Preset {
        name: "deepseek",
        api: Api::ChatCompletions,
        base_url: "https://api.deepseek.com",
        key_vars: &["DEEPSEEK_API_KEY"],
        aliases: &[],
        models: &[
            Entry("deepseek-v4-pro", TEXT, Some(1_000_000), Some(384_000), &[Off, Low, High, Max]),
            Entry("deepseek-flash", VISION, Some(1_000_000), Some(384_000), &[Off, Low, High, Max]),
        ],
    },
    Preset {
        name: "groq",
        api: Api::ChatCompletions,
        base_url: "https://api.groq.com/openai/v1",
        key_vars: &["GROQ_API_KEY"],
        aliases: &[],
        models: &[
            Entry("openai/gpt-oss-120b", TEXT, Some(131_072), None, LOW_TO_HIGH),
            Entry("openai/gpt-oss-20b", TEXT, Some(131_072), None, LOW_TO_HIGH),
        ],
    },
    Preset {
        name: "mistral",
        api: Api::ChatCompletions,
        base_url: "https://api.mistral.ai/v1",
        key_vars: &["MISTRAL_API_KEY"],
        aliases: &["mistralai"],
        models: &[
            Entry("mistral-large-latest", VISION, Some(262_144), Some(16_384), &[]),
            Entry("mistral-small-latest", VISION, Some(262_144), Some(16_384), &[Off, High]),
        ],
    },
    Preset {
        name: "xai",
        api: Api::Responses,
        base_url: "https://api.x.ai/v1",
        key_vars: &["XAI_API_KEY"],
        aliases: &["x-ai", "x.ai"],
        models: &[
            Entry("grok-4.7", VISION, Some(500_000), Some(64_000), &[Low, Medium, High, ExtraHigh]),
            Entry("grok-4.3", VISION, Some(1_000_000), Some(64_000), LOW_TO_HIGH),
        ],
    },
    Preset {
        name: "zai",
        api: Api::ChatCompletions,
        base_url: "https://api.z.ai/api/paas/v4",
        key_vars: &["ZAI_API_KEY", "Z_AI_API_KEY"],
        aliases: &["z-ai", "z.ai"],
        models: &[Entry("glm-5.2", TEXT, Some(1_000_000), None, &[Off, High, Max])],
    },
    keyless("ollama", &[], "http://127.0.0.1:11434/v1"),
    keyless("lmstudio", &["lm-studio"], "http://127.0.0.1:1234/v1"),
    keyless("llama-cpp", &["llama.cpp", "llamacpp"], "http://127.0.0.1:8080/v1"),
];
