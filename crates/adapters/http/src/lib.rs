//! The HTTP client that Cheliped's adapters share. It uses rustls with ring and the system's
//! certificates, follows no redirect, and takes no proxy from the environment.
//!
//! Only the [`Guard`], which says where a URL that a model or a stranger chose may lead, is for other
//! users. The clients are hidden, because their signatures change with reqwest and rustls.
//!
//! ```
//! let mut guard = cheliped_http::Guard::default();
//! guard.allowed_hostnames.push("wiki.internal".into());
//! ```

mod address;
mod client;
mod fetch;
mod guard;

pub use guard::Guard;
#[doc(hidden)]
pub use {
    address::is_public,
    client::{LazyClient, SetupError, builder, tls},
    fetch::{FetchError, GuardedClient},
    guard::Refused,
};
