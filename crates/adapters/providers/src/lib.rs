//! Language models over HTTP. One [`Provider`] is one server that speaks one [`Api`], and a
//! [`Preset`] describes a well-known one.
//!
//! ```
//! use cheliped_providers::{Api, Provider};
//! use cheliped_plugin::ModelInfo;
//! use cheliped_worker::Worker;
//!
//! let llama = Provider::new(Api::ChatCompletions, "http://127.0.0.1:8080/v1")?;
//! Worker::default().add_model("local", llama.models([ModelInfo::new("smollm2")]));
//! # Ok::<(), cheliped_providers::InvalidSetting>(())
//! ```

mod anthropic;
mod api;
mod body;
mod catalog;
mod chat_completions;
mod compat;
mod discovery;
mod errors;
mod inline;
mod media;
mod ollama;
mod openai;
mod output;
mod presets;
mod prose;
mod provider;
mod responses;
mod signature;
mod stream;
mod transcription;
mod vendor;

pub use api::Api;
pub use compat::{CacheControlFormat, Compat, MaxTokensField, ThinkingFormat};
pub use presets::Preset;
pub use provider::{InvalidSetting, Provider};
pub use transcription::Transcription;
