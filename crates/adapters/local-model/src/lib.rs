//! Small language models that run in this process, on the CPU: no key, no server.
//!
//! [`LocalModel`] serves Llama and Qwen2 models in safetensors form, from a folder or from a
//! Hugging Face [`Hub`]. They read and write text, and call no tools.
//!
//! ```
//! use cheliped_local_model::{Hub, LocalModel};
//! use cheliped_plugin::Model;
//!
//! let hub = Hub::new("models").on_progress(|it| eprintln!("{}: {} bytes", it.file, it.received));
//! // Nothing is downloaded or read before the first call.
//! let model = LocalModel::new(hub)
//!     .pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
//!     .folder("mine", "fine-tuned");
//! assert_eq!(model.catalog()[1].id, "mine");
//! ```

mod architecture;
mod download;
mod error;
mod files;
mod generate;
mod hub;
mod model;
mod prompt;
mod transformer;

pub use error::LoadError;
pub use hub::{Hub, Progress};
pub use model::LocalModel;
