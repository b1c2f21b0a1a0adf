//! A payload of the application's own type.

use cheliped_types::is_default;
use serde::Serialize;
use serde_json::Value;

record! {
    /// A value of the application's, which the scheduler stores with a job and does not interpret.
    pub struct CronCustom {
        /// The value, as JSON.
        data: Value,
    } optional {
        /// How long a run may take. The default is an hour, and 0 lifts the limit. The runner
        /// enforces the limit: the scheduler drops a run only an hour after that.
        timeout_seconds: Option<f64>,
    }
}

impl CronCustom {
    /// Holds `value` as JSON.
    ///
    /// # Errors
    ///
    /// [`PayloadError::Encode`] if `value` has no JSON form.
    pub fn encode(value: &impl Serialize) -> Result<Self, PayloadError> {
        serde_json::to_value(value).map(Self::new).map_err(PayloadError::Encode)
    }
}

/// Why a value cannot be put into a job's payload, or taken out of one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PayloadError {
    /// The value has no JSON form.
    #[error("the payload cannot be written as JSON: {0}")]
    Encode(serde_json::Error),
    /// The stored value is not of the type that was asked for.
    #[error("the payload is not of the expected type: {0}")]
    Decode(serde_json::Error),
    /// The payload is a system event, an agent's turn or a command.
    #[error("the payload is not a custom one")]
    NotCustom,
}
