use std::fmt;
use std::ops::AddAssign;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ParseError, is_default};

/// A model of a provider, written `provider/model`. The model's id may hold further slashes.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub struct ModelRef {
    /// The name under which the provider was registered, in lower case.
    pub provider: String,
    /// The provider's own id for the model.
    pub model: String,
}

impl ModelRef {
    /// Names `model` of `provider`. Both are trimmed, and the provider is put in lower case.
    pub fn new(provider: &str, model: &str) -> Self {
        Self { provider: provider.trim().to_lowercase(), model: model.trim().to_owned() }
    }
}

impl FromStr for ModelRef {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.split_once('/')
            .map(|(provider, model)| Self::new(provider, model))
            .filter(|parsed| !parsed.provider.is_empty() && !parsed.model.is_empty())
            .ok_or_else(|| ParseError::new(text, "a model in the form provider/model"))
    }
}

impl TryFrom<String> for ModelRef {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl From<ModelRef> for String {
    fn from(model: ModelRef) -> Self {
        model.to_string()
    }
}

impl fmt::Display for ModelRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.model)
    }
}

words! {
    /// How much a model should reason before it answers, from least to most.
    #[derive(Default, PartialOrd, Ord, JsonSchema)]
    pub enum ThinkingLevel {
        /// No reasoning.
        #[default]
        Off = "off" | "none",
        /// As little reasoning as the model allows.
        Minimal = "minimal" | "min",
        /// A little reasoning.
        Low = "low" | "on",
        /// A moderate amount of reasoning.
        Medium = "medium" | "med",
        /// As much reasoning as the model sees fit.
        Adaptive = "adaptive" | "auto",
        /// A lot of reasoning.
        High = "high",
        /// More reasoning than `high`.
        ExtraHigh = "xhigh" | "x-high" | "extra-high",
        /// More reasoning than `xhigh`.
        Max = "max",
        /// The most reasoning that any model offers.
        Ultra = "ultra",
    }
}

/// Whether to pay for a provider's faster tier. In JSON it is `true`, `false` or `"auto"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "expected true, false or \"auto\"")]
#[non_exhaustive]
pub enum FastMode {
    /// Uses the faster tier in a run's first minute, while somebody is likely to be waiting.
    Auto,
    /// Uses the faster tier always (`true`) or never (`false`).
    #[serde(untagged)]
    Fixed(bool),
}

record! {
    /// Tokens that model calls used. The four counts do not overlap.
    #[derive(Default, Copy, JsonSchema)]
    pub struct Usage {
        /// Prompt tokens that no cache served or stored.
        input: u64,
        /// Generated tokens, reasoning included.
        output: u64,
    } optional {
        /// Prompt tokens served from the provider's cache.
        cache_read: u64,
        /// Prompt tokens written to the provider's cache.
        cache_write: u64,
        /// The cost in millionths of a US dollar, as far as the models' prices are known.
        cost_micros: u64,
    }
}

impl Usage {
    /// The cost in US dollars.
    pub fn dollars(&self) -> f64 {
        self.cost_micros as f64 / 1e6
    }

    /// All tokens, read and written.
    pub fn total(&self) -> u64 {
        [self.output, self.cache_read, self.cache_write]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }
}

impl std::ops::Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_sub(other.input),
            output: self.output.saturating_sub(other.output),
            cache_read: self.cache_read.saturating_sub(other.cache_read),
            cache_write: self.cache_write.saturating_sub(other.cache_write),
            cost_micros: self.cost_micros.saturating_sub(other.cost_micros),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.cost_micros = self.cost_micros.saturating_add(other.cost_micros);
    }
}
