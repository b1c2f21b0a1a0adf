//! One agent turn: ask a [`Model`], run the [`Tool`]s that it calls, and ask again until it answers.
//!
//! A [`Worker`] keeps nothing between turns. All that a turn reads and writes goes through its
//! [`Host`], so it can run anywhere, and any worker can continue a turn that another began.
//!
//! ```
//! use cheliped_worker::{Tool, ToolContext, ToolError, ToolOutput, Worker};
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
//! let mut worker = Worker::default();
//! worker.add_tool(Sum);
//! ```

mod answer;
mod call;
mod config;
mod context;
mod delegate;
mod folder;
mod host;
mod links;
mod media;
mod model;
mod plugins;
mod prices;
mod prompt;
pub mod remote;
mod runtime;
mod spans;
mod tools;
mod turn;
mod worker;

pub use cheliped_store::BoxError;
pub use config::{
    CompactionConfig, FlushConfig, ModelParams, ModelSettings, RetryConfig, RuntimeChoice,
    WorkerConfig,
};
pub use context::{Assembled, ContextEngine};
pub use folder::{clear_guest_folder, remove_session_folder, working_folder};
pub use host::{Allowance, Approval, Estimate, Host, HostError};
pub use media::{Generate, MediaKind, MediaModel, MediaRequest};
pub use model::{
    Image, InputKind, Model, ModelError, ModelEvent, ModelInfo, ModelRequest, ModelStream,
    PromptMessage, UserPrompt,
};
pub use plugins::{HookChain, Hooks, Plugin, Registry, Service, TurnStart, Verdict};
pub use prices::{MediaPrices, MissingPrice, PriceTier, Prices};
pub use runtime::{Runtime, RuntimeError, RuntimeReply, RuntimeRequest};
pub use tokio_util::sync::CancellationToken;
pub use tools::{
    Clearance, Commands, DynTool, Exposure, LoginStep, Notifier, OutputFile, Policy, Tool,
    ToolContext, ToolError, ToolOutput, ToolSchema, ToolSource, ToolSpec, Toolset, parse_args,
};
pub use worker::{Turn, Worker};
