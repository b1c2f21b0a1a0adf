//! What defines agents: the sections of the [configuration](config), and the definitions that an
//! application's own [source](AgentSource) gives for its tenants. There is no I/O here.

pub mod config;
mod source;

pub use source::{AgentDefinition, AgentRequest, AgentSource};
