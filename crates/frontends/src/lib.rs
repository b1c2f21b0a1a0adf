//! A gateway behind the protocols that other programs speak. Each is a Cargo feature, and an axum
//! router that you mount with your own way to name the caller.
//!
//! ```
//! use axum::Router;
//! use axum::http::request::Parts;
//! use cheliped_frontends::{Caller, Frontends, Refusal};
//! use cheliped_gateway::Gateway;
//!
//! /// What your own middleware has made of the request's cookie.
//! #[derive(Clone)]
//! struct Account(String);
//!
//! fn routes(gateway: &Gateway) -> Router {
//!     let frontends = Frontends::new(gateway, |request: &Parts| match request.extensions.get() {
//!         Some(Account(id)) => Ok(Caller::user("shop", id)),
//!         None => Err(Refusal::unauthorized("Log in first.")),
//!     });
//!     frontends.ai_sdk().merge(frontends.ag_ui())
//! }
//! ```

// The protocols share these modules, and each uses only a part.
#![cfg_attr(
    not(all(
        feature = "ag-ui",
        feature = "ai-sdk",
        feature = "hooks",
        feature = "mcp",
        feature = "openai"
    )),
    allow(dead_code)
)]

#[cfg(feature = "ag-ui")]
mod ag_ui;
#[cfg(feature = "ai-sdk")]
mod ai_sdk;
mod attended;
mod caller;
mod chat;
#[cfg(feature = "control-ui")]
mod control_ui;
mod files;
mod frontends;
#[cfg(feature = "hooks")]
mod hooks;
#[cfg(feature = "jwt")]
mod jwt;
#[cfg(feature = "mcp")]
mod mcp;
mod open;
#[cfg(feature = "openai")]
mod openai;
mod refusal;
mod sse;
mod steps;
mod visit;

pub use caller::{Caller, Login};
#[cfg(feature = "control-ui")]
pub use control_ui::control_ui;
pub use files::FileLimits;
pub use frontends::Frontends;
#[cfg(feature = "hooks")]
pub use hooks::HooksConfig;
#[cfg(feature = "jwt")]
pub use jwt::{InvalidJwtConfig, Jwt, JwtConfig};
#[cfg(feature = "openai")]
pub use openai::RequestLimits;
pub use refusal::Refusal;
