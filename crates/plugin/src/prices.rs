//! What calls cost.

use std::fmt;

use cheliped_types::{ModelRef, Usage, is_default, record};

record! {
    /// What a model charges, in US dollars for a million tokens. The default is a free model.
    #[derive(Default)]
    pub struct Prices {} optional {
        /// The price of prompt tokens.
        input: f64,
        /// The price of generated tokens.
        output: f64,
        /// The price of prompt tokens that a cache serves. The default is that of `input`.
        cache_read: Option<f64>,
        /// The price of prompt tokens that are written to a cache. The default is that of `input`.
        cache_write: Option<f64>,
        /// Prices that replace these, by the size of the prompt.
        tiered_pricing: Vec<PriceTier>,
    }

    /// What a model charges for a call whose prompt has a certain size.
    pub struct PriceTier {
        /// The first number is the count of prompt tokens from which the tier applies. It applies
        /// until another tier starts.
        range: Vec<u64>,
        /// The price of a million prompt tokens.
        input: f64,
        /// The price of a million generated tokens.
        output: f64,
    } optional {
        /// The price of a million tokens that a cache serves. The default is that of `input`.
        cache_read: Option<f64>,
        /// The price of a million tokens that are written to a cache. The default is that of `input`.
        cache_write: Option<f64>,
    }

    /// What a model for images or speech charges, in US dollars. The default is a free model.
    #[derive(Default, Copy)]
    pub struct MediaPrices {} optional {
        /// The price of each file.
        per_call: f64,
        /// The price of a million characters of the text that the file is made from.
        per_million_chars: f64,
    }

    /// A model whose cost is unknown, so that no cap in dollars can hold for it.
    pub struct MissingPrice {
        /// The model's name.
        model: String,
        /// The setting that would give it a price.
        setting: String,
        /// The value of that setting for a model that is free.
        free: String,
    }
}

impl Prices {
    /// Returns the prices of a call whose prompt has `tokens`.
    fn at(&self, tokens: u64) -> PriceTier {
        let start = |tier: &&PriceTier| tier.range.first().copied().unwrap_or(0);
        let reached = self.tiered_pricing.iter().filter(|tier| start(tier) <= tokens);
        reached.max_by_key(start).cloned().unwrap_or_else(|| {
            PriceTier::new([0], self.input, self.output)
                .cache_read(self.cache_read)
                .cache_write(self.cache_write)
        })
    }

    /// Returns `usage` with its cost.
    pub fn charge(&self, usage: Usage) -> Usage {
        let tier = self.at(usage.total() - usage.output);
        let parts = [
            (usage.input, tier.input),
            (usage.output, tier.output),
            (usage.cache_read, tier.cache_read.unwrap_or(tier.input)),
            (usage.cache_write, tier.cache_write.unwrap_or(tier.input)),
        ];
        let micros: f64 = parts.iter().map(|&(tokens, price)| tokens as f64 * price).sum();
        usage.cost_micros(micros.ceil() as u64)
    }

    /// Returns `usage` with the cost that its provider has reported, or else with that at these prices.
    /// Under a subscription a provider reports a cost that nobody pays, so prices of zero outrank it.
    pub fn settle(prices: Option<&Self>, usage: Usage) -> Usage {
        match prices {
            Some(prices) if prices.is_free() || usage.cost_micros == 0 => prices.charge(usage),
            _ => usage,
        }
    }

    /// Returns the usage of a call of this size, with the most that it can cost.
    pub fn most(&self, prompt_tokens: u64, output_tokens: u64) -> Usage {
        let plain = self.charge(Usage::new(prompt_tokens, output_tokens));
        let cached = self.charge(Usage::new(0_u64, output_tokens).cache_write(prompt_tokens));
        plain.cost_micros(plain.cost_micros.max(cached.cost_micros))
    }

    /// Whether every call costs nothing.
    pub fn is_free(&self) -> bool {
        self.input == 0.0 && self.output == 0.0 && self.tiered_pricing.is_empty()
    }
}

impl MediaPrices {
    /// Returns the usage of making a file from `text`, at four bytes to a token.
    pub fn charge(self, text: &str) -> Usage {
        let micros = self.per_call * 1e6 + self.per_million_chars * text.chars().count() as f64;
        Usage::new(text.len().div_ceil(4) as u64, 0_u64).cost_micros(micros.round() as u64)
    }
}

impl MissingPrice {
    /// Describes the missing price of a [`Transcriber`](crate::Transcriber).
    pub fn of_transcription() -> Self {
        Self::new("transcription", "cost in its entry of tools.media.models", "{ perCall: 0 }")
    }

    /// Describes the missing price of a language model.
    pub fn of(model: &ModelRef) -> Self {
        let setting = format!("agents.defaults.models[\"{model}\"].cost");
        Self::new(model.to_string(), setting, "{ input: 0, output: 0 }")
    }
}

impl fmt::Display for MissingPrice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, setting, free } = self;
        write!(f, "{model} has no price: set {setting}, to {free} if the model is free")
    }
}
