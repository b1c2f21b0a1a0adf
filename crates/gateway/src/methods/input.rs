//! Checks on what callers send, shared by the methods that take it.

use cheliped_protocol::wire::Error;
use cheliped_types::{ModelRef, Principal, Route, RunKey, text};
use cheliped_worker::ModelSettings;
use unicode_normalization::UnicodeNormalization;

use crate::agents::Agent;
use crate::core::Shared;

const MAX_NAME_CHARS: usize = 512;
const DEFAULT_TIMEOUT_SECONDS: u64 = 172_800;

/// `value` without its outer blanks, if anything is left.
pub(crate) fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

/// A short text that is stored and indexed, such as a label or an id.
pub(crate) fn name<'a>(field: &str, value: &'a str) -> Result<&'a str, Error> {
    if value.trim().is_empty()
        || value.chars().count() > MAX_NAME_CHARS
        || value.contains(char::is_control)
    {
        return Err(Error::invalid(format!(
            "{field} must be one line of 1 to {MAX_NAME_CHARS} characters"
        )));
    }
    Ok(value)
}

pub(crate) fn optional_name<'a>(
    field: &str,
    value: &'a Option<String>,
) -> Result<Option<&'a str>, Error> {
    given(value).map(|value| name(field, value)).transpose()
}

pub(crate) fn run_key(source: &str, idempotency_key: &str) -> Result<RunKey, Error> {
    Ok(RunKey::new(source, name("idempotencyKey", idempotency_key)?))
}

/// A message, trimmed and in Unicode's composed form.
pub(crate) fn message(text: &str) -> Result<String, Error> {
    if text.contains('\0') {
        return Err(Error::invalid("message must not contain NUL"));
    }
    Ok(if text.is_ascii() { text.trim().into() } else { text.trim().nfc().collect() })
}

pub(crate) fn timeout_ms(shared: &Shared, asked_ms: Option<u64>) -> Option<u64> {
    let seconds = shared.config.agents.defaults.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    Some(asked_ms.unwrap_or(seconds.saturating_mul(1000))).filter(|&ms| ms > 0)
}

pub(crate) fn route(
    channel: &str,
    to: &Option<String>,
    account: &Option<String>,
    thread: &Option<String>,
) -> Result<Route, Error> {
    let part = |field, value| optional_name(field, value).map(|value| value.map(str::to_owned));
    Ok(Route::new(name("channel", channel)?.to_lowercase())
        .to(part("to", to)?)
        .account_id(part("accountId", account)?)
        .thread_id(part("threadId", thread)?))
}

/// The model that `choice` plainly names: `provider/model`, an alias, or an id that a provider lists.
pub(crate) fn known_model(shared: &Shared, choice: &str) -> Option<ModelRef> {
    let qualified = choice.parse().ok().filter(|model| shared.worker.model_info(model).is_some());
    let is_alias = |settings: &ModelSettings| {
        settings.alias.as_ref().is_some_and(|alias| alias.eq_ignore_ascii_case(choice))
    };
    let aliased = || {
        shared
            .config
            .worker
            .models
            .iter()
            .find(|(_, settings)| is_alias(settings))
            .map(|(model, _)| model.clone())
    };
    qualified.or_else(aliased).or_else(|| {
        let (provider, info) =
            shared.worker.catalog().find(|(_, info)| info.id.eq_ignore_ascii_case(choice))?;
        Some(ModelRef::new(provider, &info.id))
    })
}

/// As [`known_model`], and any other bare id is taken to be of the agent's provider.
pub(crate) fn model(shared: &Shared, agent: &Agent, choice: &str) -> Result<ModelRef, Error> {
    let choice = name("model", choice)?.trim();
    let bare = || {
        Some(ModelRef::new(&agent.model(None)?.provider, choice))
            .filter(|_| !choice.contains(['/', ' ']))
    };
    known_model(shared, choice).or_else(bare).ok_or_else(|| {
        let providers = shared.worker.providers().collect::<Vec<_>>().join(", ");
        Error::invalid(format!(
            "no provider has the model {:?}; the providers are: {providers}",
            text::preview(choice, 80)
        ))
    })
}

/// As [`model`], among those that `principal` may choose.
pub(crate) fn model_for(
    shared: &Shared,
    agent: &Agent,
    principal: &Principal,
    choice: &str,
) -> Result<ModelRef, Error> {
    let chosen = model(shared, agent, choice);
    if principal.is_owner() {
        return chosen;
    }
    let offered = chosen.ok().filter(|model| agent.offers(model, principal));
    offered
        .ok_or_else(|| Error::invalid("only an owner can choose a model that is not this agent's"))
}
