//! A model's prices as a file gives them.

use serde::Deserialize;

/// A `cost` as it was written, in which an absent price is not yet zero.
#[derive(Deserialize, Default)]
#[serde(default, expecting = "an object")]
pub(crate) struct Cost {
    input: Option<f64>,
    output: Option<f64>,
}

impl Cost {
    /// Says whether both prices are known. A router lists a negative price for a model whose price varies.
    pub(crate) fn is_complete(&self) -> bool {
        [self.input, self.output].iter().all(|price| price.is_some_and(|price| price >= 0.0))
    }
}
