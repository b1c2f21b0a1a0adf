//! The catalog of vendors' models, from the facts that the package `litellm` collects.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::programs::run;

const SOURCE: &str = "litellm/model_prices_and_context_window_backup.json";
/// Each preset, with its name in the source and how its models' ids begin.
const VENDORS: [(&str, &str, &[&str]); 8] = [
    ("anthropic", "anthropic", &["claude-"]),
    ("deepseek", "deepseek", &["deepseek-v4", "deepseek-flash"]),
    ("google", "gemini", &["gemini-"]),
    ("groq", "groq", &["openai/", "qwen/", "minimaxai/"]),
    ("mistral", "mistral", &["mistral-", "ministral-"]),
    ("openai", "openai", &["gpt-"]),
    ("xai", "xai", &["grok-"]),
    ("zai", "zai", &["glm-"]),
];
/// An id with one of these is another name for a model, or is not for chat.
const LEFT_OUT: [&str; 14] = [
    "audio",
    "beta",
    "cyber",
    "daybreak",
    "exp",
    "gemma",
    "healthcare",
    "law",
    "omni",
    "reasoning",
    "robotics",
    "rosalind",
    "search",
    "vibe",
];
/// For a model whose only limit is its window. A budget reserves all of it for each call.
const USUAL_LIMIT: u64 = 65_536;
/// From here on, OpenAI charges double for the whole prompt.
const CHEAP_WINDOW: u64 = 272_000;

#[derive(Deserialize)]
struct Facts {
    litellm_provider: String,
    mode: String,
    max_input_tokens: u64,
    max_output_tokens: u64,
    deprecation_date: Option<String>,
    reasoning_effort_levels: Option<Vec<String>>,
    #[serde(flatten)]
    more: BTreeMap<String, Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Model<'a> {
    id: &'a str,
    input: &'static [&'static str],
    context_window: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    reasoning: bool,
    thinking_levels: Vec<&'a str>,
    cost: Prices,
    #[serde(skip_serializing_if = "Option::is_none")]
    fast_cost_factor: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Prices {
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<[u64; 1]>,
    input: f64,
    output: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_read: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tiered_pricing: Vec<Self>,
}

pub(crate) fn write() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let python = |args: &str| {
        let mut command = Command::new("python3");
        command.args(args.split(' ')).current_dir(folder.path());
        command
    };
    run(&mut python("-m pip download --quiet --no-deps --only-binary :all: litellm"))?;
    let wheel = fs::read_dir(folder.path())?.next().context("pip has downloaded nothing")??;
    run(python("-m zipfile --extract").arg(wheel.path()).arg("."))?;
    let source: BTreeMap<String, Value> =
        serde_json::from_slice(&fs::read(folder.path().join(SOURCE))?)?;
    let all = Vec::from_iter(
        source.iter().filter_map(|(name, it)| Some((name, Facts::deserialize(it).ok()?))),
    );
    let today = String::from_utf8(Command::new("date").arg("+%F").output()?.stdout)?;

    for (preset, vendor, beginnings) in VENDORS {
        let mut lines = BTreeMap::new();
        for (name, facts) in all.iter().filter(|(_, facts)| facts.litellm_provider == vendor) {
            let id = name.strip_prefix(&format!("{vendor}/")).unwrap_or(name);
            let is_snapshot =
                id.split('-').any(|part| part.len() >= 4 && part.parse::<u64>().is_ok());
            let is_wanted = beginnings.iter().any(|start| id.starts_with(start))
                && !(is_snapshot || id.split('-').any(|word| LEFT_OUT.contains(&word)))
                && facts.deprecation_date.as_ref().is_none_or(|end| *end > today);
            if let Some(model) = facts.model(id).filter(|_| is_wanted) {
                lines.insert(id, serde_json::to_string(&model)?);
            }
        }
        ensure!(!lines.is_empty(), "the source has no models of {vendor}");
        let json = format!("[\n{}\n]\n", Vec::from_iter(lines.into_values()).join(",\n"));
        fs::write(format!("crates/adapters/providers/catalog/{preset}.json"), json)?;
    }
    println!("Written from {}.", wheel.file_name().display());
    Ok(())
}

impl Facts {
    fn flag(&self, name: &str) -> Option<bool> {
        self.more.get(name)?.as_bool()
    }

    fn supports(&self, what: &str) -> bool {
        self.flag(&format!("supports_{what}")) == Some(true)
    }

    /// In dollars for a million tokens.
    fn price(&self, name: &str, suffix: &str) -> Option<f64> {
        Some((self.more.get(&format!("{name}{suffix}"))?.as_f64()? * 1e12).round() / 1e6)
    }

    fn prices(&self, suffix: &str) -> Option<Prices> {
        let cache = |name| self.price(name, suffix).filter(|price| *price > 0.0);
        Some(Prices {
            range: None,
            input: self.price("input_cost_per_token", suffix)?,
            output: self.price("output_cost_per_token", suffix)?,
            cache_read: cache("cache_read_input_token_cost"),
            cache_write: cache("cache_creation_input_token_cost"),
            tiered_pricing: Vec::new(),
        })
    }

    fn model<'a>(&'a self, id: &'a str) -> Option<Model<'a>> {
        if !matches!(self.mode.as_str(), "chat" | "responses") || !self.supports("function_calling")
        {
            return None;
        }
        let mut cost = self.prices("")?;
        cost.tiered_pricing =
            Vec::from_iter([100, 128, 200, 272].into_iter().filter_map(|start| {
                let tier = self.prices(&format!("_above_{start}k_tokens"))?;
                Some(Prices { range: Some([start * 1000]), ..tier })
            }));
        let doubles = cost.tiered_pricing.iter().any(|tier| tier.range == Some([CHEAP_WINDOW]));
        let fast = self.more.get("provider_specific_entry").and_then(|it| it.get("fast")?.as_f64());
        let priority = self.price("input_cost_per_token", "_priority").map(|it| it / cost.input);
        let priority = priority.filter(|_| self.litellm_provider == "openai");
        let thinking_levels = self.levels(id);
        Some(Model {
            id,
            input: if self.supports("vision") { &["text", "image"] } else { &["text"] },
            context_window: if doubles { CHEAP_WINDOW } else { self.max_input_tokens },
            max_tokens: match self.max_output_tokens {
                // Groq counts a stated limit against the tokens that it allows in a minute.
                _ if self.litellm_provider == "groq" => None,
                limit if limit >= self.max_input_tokens => Some(limit.min(USUAL_LIMIT)),
                limit => Some(limit),
            },
            reasoning: !thinking_levels.is_empty(),
            thinking_levels,
            cost,
            fast_cost_factor: fast.or(priority).map(|factor| (factor * 100.0).round() / 100.0),
        })
    }

    /// Empty for a model that cannot be told how much to think.
    fn levels(&self, id: &str) -> Vec<&str> {
        if let Some(levels) = &self.reasoning_effort_levels {
            return levels
                .iter()
                .map(|level| if level == "none" { "off" } else { level })
                .collect();
        }
        let is_optional = self.flag("thinking_always_on") != Some(true);
        let can_be_off = match self.litellm_provider.as_str() {
            _ if !self.supports("reasoning") => return Vec::new(),
            "deepseek" => return vec!["off", "low", "high", "max"],
            "zai" => return vec!["off", "high", "max"],
            "mistral" => return Vec::new(),
            "groq" if !id.contains("gpt-oss") => return Vec::new(),
            "xai" if id.contains("4.20") || id.contains("build") => return Vec::new(),
            "anthropic" => is_optional,
            _ => self.supports("none_reasoning_effort"),
        };
        let levels = [
            ("off", can_be_off),
            ("minimal", self.supports("minimal_reasoning_effort")),
            ("low", self.flag("supports_low_reasoning_effort") != Some(false)),
            ("medium", true),
            ("adaptive", self.supports("adaptive_thinking") && is_optional),
            ("high", true),
            ("xhigh", self.supports("xhigh_reasoning_effort")),
            ("max", self.supports("max_reasoning_effort")),
        ];
        levels.into_iter().filter_map(|(level, has)| has.then_some(level)).collect()
    }
}
