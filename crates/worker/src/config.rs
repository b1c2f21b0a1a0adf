use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cheliped_types::{FastMode, ModelRef, Sampling, ThinkingLevel, is_default, record};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ModelInfo, Prices, SkillsConfig};

/// How turns are run: the keys of `agents.defaults` in the configuration that concern a worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerConfig {
    /// How many responses with tool calls a run may have before it is stopped. The default is 100.
    pub max_tool_rounds: usize,
    /// Where a tool's result is cut, in characters. The default is 64,000.
    pub max_tool_result_chars: usize,
    /// How long a model may go without making progress. The default is 180.
    pub model_idle_seconds: u32,
    /// How much models reason, unless a request, a session, an agent or a model says otherwise.
    pub thinking_default: Option<ThinkingLevel>,
    /// Whether to pay for a faster tier, unless a request, a session or an agent says otherwise.
    pub fast_mode_default: Option<FastMode>,
    /// The defaults of every model, which a model's own `params` outrank.
    pub params: ModelParams,
    /// Settings for single models.
    pub models: HashMap<ModelRef, ModelSettings>,
    /// When a failing model is given up on.
    pub retry: RetryConfig,
    /// When and how a conversation is summarized.
    pub compaction: CompactionConfig,
    /// Leaves the conversation so far out, with a note, when a session changes its provider.
    pub fresh_on_provider_change: bool,
    /// Does not point out to the model that the workspace has no `AGENTS.md`.
    pub skip_bootstrap: bool,
    /// The most characters of one workspace file in the system prompt.
    pub bootstrap_max_chars: usize,
    /// The most characters of all workspace files together.
    pub bootstrap_total_max_chars: usize,
    /// Folders of skills besides the workspace's own, which outrank them; the first outranks the rest.
    pub skill_dirs: Vec<PathBuf>,
    /// The keys of skills, and what else decides which are offered. In a file, this is `skills`.
    #[serde(skip)]
    pub skills: SkillsConfig,
    /// The command lines of coding agents that a model may run in its shell, by name.
    pub coding_agents: BTreeMap<String, String>,
    /// Puts prompts, responses, and the arguments and results of tools into tracing spans. The default
    /// is false.
    pub trace_content: bool,
    /// The gateway's settings for plugins that run on remote workers, by plugin name. They travel
    /// with each job, so they must hold no secret. A tool enforces them besides its own settings.
    pub plugin_limits: Arc<BTreeMap<String, serde_json::Value>>,
}

impl Default for WorkerConfig {
    fn default() -> Self {
        Self {
            max_tool_rounds: 100,
            max_tool_result_chars: 64_000,
            model_idle_seconds: 180,
            thinking_default: None,
            fast_mode_default: None,
            params: ModelParams::default(),
            models: HashMap::new(),
            retry: RetryConfig::default(),
            compaction: CompactionConfig::default(),
            fresh_on_provider_change: false,
            skip_bootstrap: false,
            bootstrap_max_chars: 20_000,
            bootstrap_total_max_chars: 60_000,
            skill_dirs: Vec::new(),
            skills: SkillsConfig::default(),
            coding_agents: BTreeMap::new(),
            trace_content: false,
            plugin_limits: Arc::default(),
        }
    }
}

impl WorkerConfig {
    /// Returns the prices of `model`: those that are set here, else those in its provider's `info`.
    pub fn prices(&self, model: &ModelRef, info: &ModelInfo) -> Option<Prices> {
        let names = [&ModelRef::new(&model.provider, &info.id), model];
        let set = names.into_iter().find_map(|name| self.models.get(name)?.cost.as_ref());
        set.or(info.cost.as_ref()).cloned()
    }

    pub(crate) fn model_idle_timeout(&self) -> Duration {
        Duration::from_secs(self.model_idle_seconds.into())
    }
}

record! {
    /// Settings for one model.
    #[derive(Default)]
    pub struct ModelSettings {} optional {
        /// A short name by which people can choose the model.
        alias: Option<String>,
        /// The model's defaults.
        params: ModelParams,
        /// What runs the model's turns, if not the built-in loop.
        agent_runtime: Option<RuntimeChoice>,
        /// The model's prices, in place of any that its provider lists.
        cost: Option<Prices>,
    }

    /// One model's defaults.
    #[derive(Default)]
    pub struct ModelParams {} optional {
        /// How much the model reasons.
        thinking: Option<ThinkingLevel>,
        /// Whether to pay for the model's faster tier.
        fast_mode: Option<FastMode>,
        /// The most tokens of one reply.
        #[serde(alias = "max_tokens")]
        max_tokens: Option<NonZeroU64>,
        /// How random the choice of tokens is, from 0 to 2.
        temperature: Option<f64>,
        /// The share of the probability from which tokens are chosen, from 0 to 1.
        #[serde(alias = "top_p")]
        top_p: Option<f64>,
        /// A reply ends before the first of these texts.
        stop: Vec<String>,
        /// For how long a run in the fast mode `auto` has the faster tier. The default is 60.
        fast_auto_on_seconds: Option<u64>,
        /// Fields to add to the body of each request, in the provider's own format.
        #[serde(alias = "extra_body")]
        extra_body: Map<String, Value>,
        /// The arguments for the chat template of vLLM, SGLang or llama.cpp.
        #[serde(alias = "chat_template_kwargs")]
        chat_template_kwargs: Map<String, Value>,
        /// The `service_tier` that OpenAI or Anthropic is asked for.
        #[serde(alias = "service_tier")]
        service_tier: Option<String>,
        /// The preferences by which OpenRouter chooses who serves the model.
        provider: Map<String, Value>,
    }

    /// Names a [`Runtime`](crate::Runtime).
    pub struct RuntimeChoice {
        /// The name under which the runtime was added. Any other means the built-in loop.
        id: String,
    }
}

impl ModelParams {
    pub(crate) fn sampling(&self) -> Sampling {
        Sampling::new()
            .max_tokens(self.max_tokens)
            .temperature(self.temperature)
            .top_p(self.top_p)
            .stop(self.stop.clone())
    }
}

/// When a failing model is given up on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct RetryConfig {
    /// How many retries a model gets while another key or model is at hand. The default is 2.
    pub before_fallback: u32,
    /// The longest `Retry-After` that a run waits for in its lane. The default is 30. With another key
    /// or model at hand, or if the run can be postponed, it waits for two seconds at most.
    pub max_wait_seconds: u32,
    /// For how long a run waits while all of its models are unavailable. The default is 1,800.
    pub outage_seconds: u32,
}

impl Default for RetryConfig {
    fn default() -> Self {
        Self { before_fallback: 2, max_wait_seconds: 30, outage_seconds: 1800 }
    }
}

/// When and how a conversation is summarized. The sizes shrink to fit a small model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct CompactionConfig {
    /// Whether to compact near the limit. An overflow and `/compact` do so in any case.
    pub enabled: bool,
    /// How much of the window to leave for the response.
    pub reserve_tokens: u64,
    /// How much of the newest conversation to keep as it is.
    pub keep_recent_tokens: u64,
    /// The model that writes summaries. The turn's own does if there is none, or if it fails.
    pub model: Option<ModelRef>,
    /// The model's chance to save what matters first.
    pub memory_flush: FlushConfig,
}

impl Default for CompactionConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            reserve_tokens: 16_384,
            keep_recent_tokens: 20_000,
            model: None,
            memory_flush: FlushConfig::default(),
        }
    }
}

/// A silent turn in which the model saves what matters. It needs a tool to save with: `write`,
/// `edit`, or a plugin's whose name starts with `memory`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct FlushConfig {
    /// Whether a flush precedes each compaction. The default is true.
    pub enabled: bool,
    /// Whether a reset flushes the conversation that it ends. The default is false.
    pub on_reset: bool,
    /// The model that saves. The turn's own does if there is none, or if it fails.
    pub model: Option<ModelRef>,
    /// How many tokens before a compaction is due the flush happens. The default is 4,000.
    pub soft_threshold_tokens: u64,
    /// The first paragraph of the flush's prompt. Blank means the default.
    pub system_prompt: String,
    /// The second paragraph of the flush's prompt. Blank means the default.
    pub prompt: String,
}

impl Default for FlushConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            on_reset: false,
            model: None,
            soft_threshold_tokens: 4000,
            system_prompt: String::new(),
            prompt: String::new(),
        }
    }
}
