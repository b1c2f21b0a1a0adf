//! The HTTP plumbing that Cheliped's adapters share, and that your own adapter can use.
//!
//! - [`LazyClient`] reaches addresses that the operator has configured. It uses rustls with ring and
//!   the system's certificates, follows no redirect, and takes no proxy from the environment.
//! - [`GuardedClient`] fetches a URL that a model or a stranger chose, as far as a [`Guard`] allows.
//! - [`sse`] decodes server-sent events.
//! - `html`, with the feature of that name, turns a page into text.
//!
//! The signatures name types of reqwest 0.13 and rustls 0.23, so a caller needs the same versions.
//!
//! ```
//! use cheliped_http::{Guard, Refused};
//!
//! let mut guard = Guard::default();
//! assert_eq!(guard.check_host("wiki.internal"), Err(Refused::NotPublic));
//! guard.allowed_hostnames.push("wiki.internal".into());
//! assert!(guard.check_host("wiki.internal").is_ok());
//! ```

mod address;
mod body;
mod client;
mod error;
mod fetch;
mod guard;
#[cfg(feature = "html")]
pub mod html;
pub mod sse;

pub use address::is_public;
pub use body::read_body;
pub use client::{LazyClient, builder, tls, trusting_tls};
pub use error::{FetchError, Refused, SetupError, root_cause};
pub use fetch::GuardedClient;
pub use guard::Guard;
