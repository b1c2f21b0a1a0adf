//! Reading a response without trusting its length.

/// The body of `response`, of which at most one byte more than `max_bytes` is kept. A longer
/// result than `max_bytes` therefore means that the body is too long.
///
/// # Errors
///
/// Fails if the connection does.
pub async fn read_body(
    mut response: reqwest::Response,
    max_bytes: usize,
) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= max_bytes
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(max_bytes.saturating_add(1));
    Ok(body)
}
