use cheliped_http::Guard;
use serde::{Deserialize, Serialize};

/// The settings of [`WebFetch`](crate::WebFetch): OpenClaw's `tools.web.fetch`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct WebFetchConfig {
    /// Whether the plugin adds its tool.
    pub enabled: bool,
    /// The characters that a call shows, unless it asks for another number.
    pub max_chars: usize,
    /// The most that it may ask for.
    pub max_chars_cap: usize,
    /// The bytes of a body that are downloaded, taken as from 32,000 to 10,000,000.
    pub max_response_bytes: usize,
    /// The time for a download, redirects included.
    pub timeout_seconds: u64,
    /// The redirects that are followed.
    pub max_redirects: u8,
    /// Replaces Cheliped's `User-Agent`.
    pub user_agent: Option<String>,
    /// Where a fetch may go.
    pub ssrf_policy: Guard,
}

impl Default for WebFetchConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            max_chars: 20_000,
            max_chars_cap: 20_000,
            max_response_bytes: 750_000,
            timeout_seconds: 30,
            max_redirects: 3,
            user_agent: None,
            ssrf_policy: Guard::default(),
        }
    }
}
