//! Checks on the text that callers send. Each fails as [`Error::Invalid`], naming the field.

use cheliped_types::{Route, RunKey};
use unicode_normalization::UnicodeNormalization;

use crate::error::Error;

const MAX_NAME_CHARS: usize = 512;

/// `value` without its outer blanks, if anything is left.
pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

/// A short text that is stored and indexed, such as a label or an id.
pub fn name<'a>(field: &str, value: &'a str) -> Result<&'a str, Error> {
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

/// Checks a [`name`] in a field that may be absent or blank.
pub fn optional_name<'a>(field: &str, value: &'a Option<String>) -> Result<Option<&'a str>, Error> {
    given(value).map(|value| name(field, value)).transpose()
}

/// The key of the run that a caller's `idempotency_key` names.
pub fn run_key(source: impl AsRef<str>, idempotency_key: &str) -> Result<RunKey, Error> {
    Ok(RunKey::new(source, name("idempotencyKey", idempotency_key)?))
}

/// A message, trimmed and in Unicode's composed form.
pub fn message(text: &str) -> Result<String, Error> {
    if text.contains('\0') {
        return Err(Error::invalid("message must not contain NUL"));
    }
    Ok(if text.is_ascii() { text.trim().into() } else { text.trim().nfc().collect() })
}

/// The route to the chat that a caller has described.
pub fn route(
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
