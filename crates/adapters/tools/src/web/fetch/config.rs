use std::collections::BTreeMap;

use cheliped_http::Guard;
use cheliped_types::Token;
use serde::{Deserialize, Serialize};

use crate::PdfReader;

/// The settings of [`WebFetch`](crate::WebFetch): OpenClaw's `tools.web.fetch`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct WebFetchConfig {
    /// If false, the plugin adds no tool. Defaults to true.
    pub enabled: bool,
    /// How many characters a call shows, unless it asks for another number. Defaults to 20,000.
    pub max_chars: usize,
    /// The most characters that a call may ask for. Defaults to 20,000.
    pub max_chars_cap: usize,
    /// How many bytes of a body are downloaded, clamped to between 32,000 and 64 MiB. The same limit
    /// holds once it is decompressed. Defaults to 20 MiB.
    pub max_response_bytes: usize,
    /// How many seconds a download may take, redirects included. Defaults to 30.
    pub timeout_seconds: u64,
    /// How many redirects are followed. Defaults to 3.
    pub max_redirects: u8,
    /// The `User-Agent` header to send. Defaults to Cheliped's own.
    pub user_agent: Option<String>,
    /// Further headers, for every site that a model names. A redirect takes them to no other origin.
    #[serde(skip_serializing)]
    pub headers: BTreeMap<String, Token>,
    /// What PDFs are opened with. By default they are refused.
    #[serde(skip)]
    pub pdf: Option<PdfReader>,
    /// The addresses that a fetch may reach. Defaults to public addresses only.
    pub ssrf_policy: Guard,
}

impl Default for WebFetchConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            max_chars: 20_000,
            max_chars_cap: 20_000,
            max_response_bytes: 20 << 20,
            timeout_seconds: 30,
            max_redirects: 3,
            user_agent: None,
            headers: BTreeMap::new(),
            pdf: None,
            ssrf_policy: Guard::default(),
        }
    }
}
