//! The HTTP client that Cheliped's adapters share. It uses rustls with ring and the system's
//! certificates, follows no redirect, and takes no proxy from the environment. A URL that a model or
//! a stranger chose goes through a [`GuardedClient`].
//!
//! ```
//! # async fn get() -> Result<(), Box<dyn std::error::Error>> {
//! let (http, url) = (cheliped_http::LazyClient::default(), "http://127.0.0.1:8080/".parse()?);
//! let response = http.get(&url).await?.get(url).send().await?;
//! # Ok(())
//! # }
//! ```

mod address;
mod client;
mod fetch;
mod guard;

pub use address::is_public;
pub use client::{LazyClient, SetupError, builder, tls};
pub use fetch::{FetchError, GuardedClient};
pub use guard::{Guard, Refused};
