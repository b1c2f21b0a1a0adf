//! The HTTP client that Cheliped's adapters share. It uses rustls with ring and the system's
//! certificates, follows no redirect, and takes no proxy from the environment.
//!
//! ```
//! # async fn get() -> Result<(), Box<dyn std::error::Error>> {
//! let (http, url) = (cheliped_http::LazyClient::default(), "http://127.0.0.1:8080/".parse()?);
//! let response = http.get(&url).await?.get(url).send().await?;
//! # Ok(())
//! # }
//! ```

mod client;

pub use client::{LazyClient, SetupError, builder, tls};
