//! A model's failure in words that name the provider, and the setting that would help.

use std::time::Duration;

use cheliped_types::{Failure, FailureKind, ModelRef};

use crate::ModelError;

pub(super) fn no_model() -> Failure {
    Failure::new(
        FailureKind::ModelNotFound,
        "No model is configured. Set agents.defaults.model, and its provider under models.providers. To try a small one that needs no key, build with the feature local-model and run `cheliped chat`.",
    )
}

/// A line for each model that was tried. The class is that of the last.
pub(super) fn failure(
    earlier: &[(ModelRef, ModelError)],
    model: &ModelRef,
    error: &ModelError,
) -> Failure {
    let lines = earlier.iter().map(|(model, error)| line(model, error)).chain([line(model, error)]);
    Failure::new(error.kind, lines.collect::<Vec<_>>().join("\n"))
}

/// For whoever has waited in vain. No setting would have helped.
pub(super) fn outage(model: &ModelRef, error: &ModelError, waited: Duration) -> Failure {
    let why = format!(
        "The model {model} has been unavailable for {} minutes, so there is no answer. Please try again later. It last said: {}.",
        waited.as_secs().div_ceil(60),
        error.message.trim_end_matches('.')
    );
    Failure::new(error.kind, why)
}

fn line(model: &ModelRef, error: &ModelError) -> String {
    let provider = format!("models.providers.{}", model.provider);
    let remedy = match (error.kind, error.retry_after) {
        (FailureKind::Auth | FailureKind::AuthPermanent, _) => format!(" Check {provider}.apiKey."),
        (FailureKind::Billing, _) => {
            format!(" Check the balance of the account behind {provider}.apiKey.")
        }
        (FailureKind::Unreachable, _) => {
            format!(" Check {provider}.baseUrl, and that the server is running.")
        }
        (FailureKind::ModelNotFound, _) => format!(" Check agents.defaults.model and {provider}."),
        (FailureKind::ContextOverflow, _) => format!(
            " Send less, start anew with /new, or check contextWindow in {provider}.models."
        ),
        (_, Some(wait)) => format!(" It asks for a wait of {} s.", wait.as_secs()),
        _ => String::new(),
    };
    format!("{model} failed: {}.{remedy}", error.message.trim_end_matches('.'))
}
