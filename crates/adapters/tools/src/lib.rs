//! Tools for agents, under the names and arguments that OpenClaw gives them: [`Files`] and, with
//! the feature `web`, `WebFetch` and `WebSearch`. The feature `pdf` adds [`PdfReader::init`][PdfReader].
//!
//! ```
//! use cheliped_tools::{Files, FilesConfig};
//!
//! let mut config = FilesConfig::default();
//! config.private.push("state/state.db".into());
//! cheliped_worker::Worker::default().add_plugin(Files::new(config));
//! ```

mod files;
mod pdf;
#[cfg(feature = "web")]
mod web;

#[cfg(feature = "web")]
pub use cheliped_http::Guard;
pub use files::{Files, FilesConfig};
pub use pdf::PdfReader;
#[cfg(feature = "web")]
pub use web::{
    Brave, Freshness, SearchEngine, SearchHit, SearchQuery, Searxng, WebFetch, WebFetchConfig,
    WebSearch, WebSearchConfig,
};
