//! From what a server said to the class of the failure. Status and code outrank wording.

use std::time::{Duration, SystemTime};

use cheliped_plugin::ModelError;
use cheliped_types::{FailureKind, text};
use reqwest::Response;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

const MAX_BODY_BYTES: usize = 64 << 10;
/// Shorter header values, such as a version, would blank out ordinary words.
const MIN_SECRET_LEN: usize = 6;

pub(crate) fn transport(error: reqwest::Error) -> ModelError {
    let kind = if error.is_connect() { FailureKind::Unreachable } else { FailureKind::ServerError };
    let root = cheliped_http::root_cause(error);
    ModelError::new(kind, format!("the connection failed: {root}"))
}

/// The error that an unsuccessful response stands for.
pub(crate) async fn response(mut response: Response) -> ModelError {
    let status = response.status();
    let retry_after = retry_after(response.headers());
    let mut body = Vec::new();
    while body.len() < MAX_BODY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    let body =
        serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
    let mut error = reported(Some(status.as_u16()), &body);
    error.message = format!("HTTP {}: {}", status.as_u16(), error.message);
    error.retry_after = retry_after;
    error
}

/// The error that `body` describes. One that came inside a stream has no `status`.
pub(crate) fn reported(status: Option<u16>, body: &Value) -> ModelError {
    // Gemini wraps its error in an array, and some servers do not nest it at all.
    let body = body.get(0).unwrap_or(body);
    let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
    // OpenRouter's own message says only that the provider behind it has failed.
    if let Some(raw) = error.pointer("/metadata/raw").filter(|raw| !raw.is_null()) {
        let parsed = raw.as_str().and_then(|raw| serde_json::from_str(raw).ok());
        let code = error.get("code").and_then(|code| code.as_u64()?.try_into().ok());
        return reported(status.filter(|it| *it != 200).or(code), parsed.as_ref().unwrap_or(raw));
    }
    let field = |name| error.get(name).and_then(Value::as_str);
    let message = field("message").or(field("detail")).or(error.as_str());
    let message = message.map_or_else(|| error.to_string(), str::to_owned);
    let codes = || ["code", "type", "status"].into_iter().filter_map(field);
    // Inside a stream, only a code can tell that the request was at fault.
    let status = status.filter(|status| *status != 200);
    let status = status.or_else(|| error.get("code")?.as_u64()?.try_into().ok());
    let status = status.or(codes().any(|code| code.starts_with("invalid_")).then_some(400));
    let wording = message.to_lowercase();
    let kind = match codes().find_map(by_code).unwrap_or_else(|| by_status(status, &wording)) {
        // Groq calls it a rate limit if one request is more than a minute's allowance.
        FailureKind::RateLimit if status == Some(413) => FailureKind::ContextOverflow,
        FailureKind::Auth | FailureKind::Format if is_permanent(&wording) => {
            FailureKind::AuthPermanent
        }
        kind => kind,
    };
    ModelError::new(kind, message)
}

/// For a finish reason that is not known to mean a whole response.
pub(crate) fn broken_off(reason: &str) -> ModelError {
    // Each try is paid for, so a cause that is not known to pass is no outage.
    let kind = by_code(reason).unwrap_or(match reason {
        "error" | "network_error" => FailureKind::ServerError,
        _ => FailureKind::EmptyResponse,
    });
    ModelError::new(kind, format!("its response broke off ({})", text::preview(reason, 100)))
}

/// Few servers have a code for a key or an account that will never work again.
fn is_permanent(message: &str) -> bool {
    let fates = ["revoked", "disabled", "deactivated", "suspended", "reported as leaked"];
    ["key", "token", "account", "organization"].iter().any(|subject| {
        [" has been ", " was ", " is ", " "].iter().any(|verb| {
            fates.iter().any(|fate| message.contains(&format!("{subject}{verb}{fate}")))
        })
    })
}

fn by_code(code: &str) -> Option<FailureKind> {
    Some(match code {
        "context_length_exceeded"
        | "exceed_context_size_error"
        | "model_context_window_exceeded"
        | "request_too_large"
        | "1261" => FailureKind::ContextOverflow,
        // The model has written a call that the server cannot read, and may do better next time.
        "tool_use_failed" | "output_parse_failed" | "schema_enforcement_failed" => {
            FailureKind::EmptyResponse
        }
        "insufficient_quota" | "billing_error" | "billing_hard_limit_reached" => {
            FailureKind::Billing
        }
        "invalid_api_key" | "authentication_error" | "permission_error" => FailureKind::Auth,
        "account_deactivated" | "access_terminated" => FailureKind::AuthPermanent,
        "timeout_error" => FailureKind::Timeout,
        "rate_limit_exceeded" | "rate_limit_error" => FailureKind::RateLimit,
        "overloaded_error" | "insufficient_system_resource" => FailureKind::Overloaded,
        "model_not_found" | "not_found_error" => FailureKind::ModelNotFound,
        "content_filter"
        | "content_policy_violation"
        | "image_content_policy_violation"
        | "moderation_blocked"
        | "bio_policy"
        | "misalignment_policy_violation" => FailureKind::Refusal,
        _ => return None,
    })
}

fn by_status(status: Option<u16>, message: &str) -> FailureKind {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match status {
        Some(401 | 403) => FailureKind::Auth,
        Some(402) => FailureKind::Billing,
        Some(404) => FailureKind::ModelNotFound,
        Some(413) => FailureKind::ContextOverflow,
        Some(429) if says(&["insufficient balance"]) => FailureKind::Billing,
        Some(429) => FailureKind::RateLimit,
        Some(408 | 499 | 504 | 522 | 524) => FailureKind::Timeout,
        Some(503 | 529) => FailureKind::Overloaded,
        Some(500..) | None if says(&["overloaded"]) => FailureKind::Overloaded,
        // Local servers report these faults of a request as their own, and no retry can help.
        Some(500) if says(&["input is not supported", "image", "template", "must alternate"]) => {
            FailureKind::Format
        }
        Some(500) if says(&["context length", "context size"]) && says(&["exceed"]) => {
            FailureKind::ContextOverflow
        }
        Some(500..) => FailureKind::ServerError,
        _ if says(&[
            "context length",
            "context window",
            "context size",
            "context limit",
            "too many tokens",
            "prompt is too long",
            "prompt too long",
            "input is too long",
            "token limit",
            "maximum prompt length",
            "maximum number of tokens",
        ]) =>
        {
            FailureKind::ContextOverflow
        }
        _ if says(&["credit balance", "insufficient balance", "insufficient credits"]) => {
            FailureKind::Billing
        }
        _ if says(&["api key not valid", "invalid api key", "incorrect api key"]) => {
            FailureKind::Auth
        }
        Some(400..) => FailureKind::Format,
        Some(_) => FailureKind::Unknown,
        None => FailureKind::ServerError,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str, unit: f64| {
        Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? * unit).ok()
    };
    text("retry-after-ms").and_then(|millis| seconds(millis, 0.001)).or_else(|| {
        let text = text(RETRY_AFTER.as_str())?;
        seconds(text, 1.0).or_else(|| {
            httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
        })
    })
}

/// Makes an error fit for a log and a chat: one short line, without our secrets.
pub(crate) fn presentable(mut error: ModelError, secrets: &[SecretString]) -> ModelError {
    for secret in secrets
        .iter()
        .map(ExposeSecret::expose_secret)
        .filter(|secret| secret.len() >= MIN_SECRET_LEN)
    {
        error.message = error.message.replace(secret, "[redacted]");
    }
    error.message = text::preview(error.message.trim(), 400);
    error
}
