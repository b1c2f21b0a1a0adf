//! One agent turn: ask a [`Model`], run the [`Tool`]s that it calls, and ask again until it answers.
//!
//! A [`Worker`] keeps nothing between turns. All that a turn reads and writes goes through its
//! [`Host`], so it can run anywhere, and any worker can continue a turn that another began.
//! [`MemoryHost`] keeps a conversation in memory, so the loop needs no gateway:
//!
//! ```
//! use cheliped_testkit::{Reply, ScriptedModel};
//! use cheliped_types::{ModelRef, TurnSpec};
//! use cheliped_worker::{MemoryHost, Worker};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut worker = Worker::default();
//! worker.add_model("demo", ScriptedModel::new(|_| Reply::text("Hello!")));
//!
//! let spec = TurnSpec::new().model(ModelRef::new("demo", "scripted"));
//! let host = MemoryHost::new("agent:main:main".parse()?, spec);
//! let outcome = host.send(&worker, "Hi").await?;
//! assert_eq!(outcome.reply[0].text, "Hello!");
//! # Ok(())
//! # }
//! ```
//!
//! The example `agent_loop` adds a tool. The traits for models, tools and hooks are defined in
//! [`cheliped_plugin`], and re-exported here.

mod agent;
mod call;
mod client_tool;
mod config;
mod conversation;
mod cooldowns;
mod engine;
mod files;
mod folder;
mod halt;
mod host;
mod levels;
mod memory;
mod outage;
mod plugins;
mod prompt;
mod reach;
mod results;
mod retry;
mod schema;
mod size;
mod skills;
mod spans;
pub mod text_files;
mod toolbox;
mod unchanged;
mod upload;
mod user_folder;
mod worker;

pub use cheliped_plugin::{
    Assembled, BoxError, CancellationToken, Clearance, Commands, ContextEngine, DynTool, Exposure,
    Generate, HookChain, Hooks, Image, InputKind, LoginStep, MediaKind, MediaModel, MediaPrices,
    MediaRequest, MissingPrice, Model, ModelError, ModelEvent, ModelInfo, ModelRequest,
    ModelStream, Notifier, OutputFile, Plugin, Policy, Preview, PriceTier, Prices, PromptMessage,
    Propagator, Registry, Runtime, RuntimeError, RuntimeReply, RuntimeRequest, Secrets, Service,
    Tool, ToolContext, ToolError, ToolOutput, ToolSchema, ToolSource, ToolSpec, Toolset,
    Transcriber, Turn, TurnStart, UserPrompt, Verdict, parse_args,
};
pub use config::{
    CompactionConfig, FlushConfig, ModelParams, ModelSettings, RetryConfig, RuntimeChoice,
    WorkerConfig,
};
pub use folder::{clear_guest_folder, remove_session_folder, working_folder};
pub use host::{Allowance, Approval, Estimate, Host, HostError};
pub use memory::MemoryHost;
pub use prompt::PromptFiles;
pub use skills::{
    Machine, Requirements, SkillEntry, SkillLimits, SkillReport, SkillSources, SkillState,
    SkillsConfig,
};
pub use toolbox::Toolbox;
pub use user_folder::UserFolder;
pub use worker::Worker;
