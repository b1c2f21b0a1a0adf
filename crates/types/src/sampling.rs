use std::num::NonZeroU64;

use crate::is_default;

record! {
    /// How a model picks the tokens of a response, and where the response ends. A setting that is
    /// absent is left to the provider.
    ///
    /// ```
    /// use cheliped_types::Sampling;
    ///
    /// let agent = Sampling::new().temperature(0.7).top_p(0.9);
    /// let request = Sampling::new().temperature(0.0);
    /// assert_eq!(request.or(&agent), Sampling::new().temperature(0.0).top_p(0.9));
    /// ```
    #[derive(Default)]
    pub struct Sampling {} optional {
        /// The most tokens of one response, reasoning included. A model's own limit still holds.
        #[serde(alias = "max_tokens")]
        max_tokens: Option<NonZeroU64>,
        /// How random the choice of tokens is, from 0 to 2.
        temperature: Option<f64>,
        /// The share of the probability mass from which tokens are chosen, from 0 to 1.
        #[serde(alias = "top_p")]
        top_p: Option<f64>,
        /// Stop sequences: the response ends before the first of these texts.
        stop: Vec<String>,
    }
}

impl Sampling {
    /// Returns these settings, with each absent one taken from `defaults`.
    #[must_use]
    pub fn or(&self, defaults: &Self) -> Self {
        let stop = if self.stop.is_empty() { &defaults.stop } else { &self.stop };
        Self {
            max_tokens: self.max_tokens.or(defaults.max_tokens),
            temperature: self.temperature.or(defaults.temperature),
            top_p: self.top_p.or(defaults.top_p),
            stop: stop.clone(),
        }
    }
}
