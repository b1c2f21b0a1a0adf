//! Runs turns in another process than their gateway.
//!
//! A [`RemoteWorker`] runs the same agent loop as a gateway, with tools and workspaces of its own.
//! It reaches everything else (the transcript, the models, MCP, the gateway's tools and hooks)
//! through a [`Dispatcher`], under a token that is good for one attempt at one run. The feature
//! `client` adds `HttpDispatcher`, which reaches gateways over HTTP.
//!
//! [`Workers`] is the gateway's half: it offers turns as jobs, and answers the workers' requests.
//!
//! What the two halves say to each other is private. A worker checks as it connects that both speak
//! the same version.

mod dispatcher;
mod gateway;
#[cfg(feature = "client")]
mod http;
mod wire;
mod worker;

pub use dispatcher::{Answer, DispatchError, Dispatcher, Endpoint};
pub use gateway::{Pass, TokenTooShort, TurnHosts, Workers, WorkersConfig};
#[cfg(feature = "client")]
pub use http::HttpDispatcher;
pub use worker::RemoteWorker;
