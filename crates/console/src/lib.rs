//! A web page that shows what a gateway's runs did, and lets its owner chat and step in.
//!
//! ```
//! use axum::Router;
//! use axum::http::request::Parts;
//! use cheliped_console::Console;
//! use cheliped_gateway::Gateway;
//!
//! /// What your own middleware has made of an administrator's cookie.
//! #[derive(Clone)]
//! struct Admin;
//!
//! /// Serves the console at `/admin/console`.
//! fn routes(gateway: &Gateway) -> Router {
//!     let is_admin = |request: &Parts| request.extensions.get::<Admin>().is_some();
//!     Router::new().nest("/admin", Console::new(gateway, is_admin).router())
//! }
//! ```

mod assets;
mod chat;
mod console;
mod draft;
mod login;
mod markdown;
mod methods;
mod problem;

pub use console::Console;
pub use login::login_link;
