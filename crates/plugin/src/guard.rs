//! Calling code that a plugin's author wrote, so that its faults stay its own.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use cheliped_store::BoxError;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::ToolError;

/// Runs the `step` of `plugin`. Returns `None`, and logs why, if `work` fails, panics or outlasts
/// `timeout`.
pub async fn guarded<T>(
    plugin: &str,
    step: &str,
    timeout: Duration,
    work: BoxFuture<'_, Result<T, BoxError>>,
) -> Option<T> {
    let error = match tokio::time::timeout(timeout, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(Ok(value))) => return Some(value),
        Ok(Ok(Err(error))) => error,
        Ok(Err(_)) => "it panicked".into(),
        Err(_) => format!("it did not return within {timeout:?}").into(),
    };
    log_failure(plugin, step, &error);
    None
}

fn log_failure(plugin: &str, step: &str, error: &BoxError) {
    tracing::error!(plugin, step, %error, "a plugin failed");
}

/// Runs a call or a review of a tool.
///
/// # Errors
///
/// Returns the tool's own error, or one that says that the tool panicked.
pub async fn catch_tool_panic<T>(
    work: BoxFuture<'_, Result<T, ToolError>>,
) -> Result<T, ToolError> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|_| Err(ToolError::new("the tool panicked")))
}
