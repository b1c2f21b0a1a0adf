//! The traits that extend Cheliped. A crate that adds a model or a tool needs only this one, and
//! not the agent loop.
//!
//! | Implement | To add |
//! |---|---|
//! | [`Tool`], a function for [`tool_fn()`], or [`DynTool`] for a schema that is known only at run time | An action for models |
//! | [`ToolSource`] | A changing set of tools, such as an MCP server's |
//! | [`Model`], [`MediaModel`] | A provider of language models, or of images and speech |
//! | [`Runtime`] | A program that runs whole turns with its own loop |
//! | [`Transcriber`] | Speech to text, for recordings |
//! | [`Propagator`] | Distributed traces across the queue |
//! | [`Hooks`] | Code around turns, tool calls, transcript writes and sends |
//! | [`Service`] | Work that starts and stops with the gateway |
//! | [`ContextEngine`] | Another way to choose what a model sees of a conversation |
//! | [`Plugin`] | Several of these in one value |
//!
//! A tool can be tested without a model or a gateway:
//!
//! ```
//! use cheliped_plugin::{DynTool, Tool, ToolContext, ToolError, ToolOutput};
//! use cheliped_types::RunKey;
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Numbers {
//!     /// The numbers to add.
//!     terms: Vec<f64>,
//! }
//!
//! struct Sum;
//!
//! impl Tool for Sum {
//!     const NAME: &str = "sum";
//!     const DESCRIPTION: &str = "Adds numbers.";
//!     type Args = Numbers;
//!
//!     async fn call(&self, args: Numbers, _: &ToolContext) -> Result<ToolOutput, ToolError> {
//!         Ok(args.terms.iter().sum::<f64>().to_string().into())
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), ToolError> {
//! let context = ToolContext::new(RunKey::new("test", "1"), "agent:main:main".parse()?);
//! assert_eq!(Sum.call_json(r#"{ "terms": [2, 3] }"#, &context).await?.text, "5");
//! # Ok(())
//! # }
//! ```

mod arguments;
mod commands;
mod context;
mod engine;
mod files;
mod generate;
mod guard;
mod hook_chain;
mod hooks;
mod media;
mod model;
mod named_source;
mod output;
mod policy;
mod prices;
mod propagator;
mod registry;
mod runtime;
mod schema;
mod secrets;
mod service;
mod source;
mod spec;
mod tool;
mod tool_fn;
mod transcriber;
mod turn;

pub use arguments::parse_args;
pub use cheliped_store::BoxError;
pub use context::{Commands, HOME_FOLDER, Notifier, ToolContext};
pub use engine::{Assembled, ContextEngine};
pub use files::{Image, OutputFile};
pub use generate::{Generate, MediaModel};
pub use guard::{catch_tool_panic, guarded};
pub use hook_chain::HookChain;
pub use hooks::{Hooks, TurnStart, Verdict};
pub use media::{MediaKind, MediaRequest, PricedModel};
pub use model::{
    InputKind, Model, ModelError, ModelEvent, ModelInfo, ModelRequest, ModelStream, PromptMessage,
    UserPrompt,
};
pub use named_source::{NamedSource, SourceAction, SourceTool};
pub use output::{ToolError, ToolOutput};
pub use policy::Policy;
pub use prices::{MediaPrices, MissingPrice, PriceTier, Prices};
pub use propagator::Propagator;
pub use registry::{Part, Plugin, Registry};
pub use runtime::{Preview, Runtime, RuntimeError, RuntimeReply, RuntimeRequest};
pub use schema::ToolSchema;
pub use secrets::Secrets;
pub use service::Service;
pub use source::{Exposure, LoginStep, ToolSource, Toolset};
pub use spec::ToolSpec;
pub use tokio_util::sync::CancellationToken;
pub use tool::{Clearance, DynTool, Tool};
pub use tool_fn::{FnTool, client_tool, tool_fn};
pub use transcriber::Transcriber;
pub use turn::Turn;
