use std::sync::Arc;

use async_trait::async_trait;
use cheliped_types::ApprovalRequest;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{ToolContext, ToolError, ToolOutput, ToolSpec, parse_args};

/// Something that a model can do.
///
/// A call is stored before it starts, and is repeated only if the tool is
/// [idempotent](Self::IDEMPOTENT). The [crate's documentation](crate) has an example.
#[diagnostic::on_unimplemented(
    note = "implement `Tool`, or `DynTool` if the name and schema are known only at run time"
)]
pub trait Tool: Send + Sync + 'static {
    /// The name by which the model calls the tool.
    const NAME: &str;
    /// Tells the model what the tool does, and when to use it.
    const DESCRIPTION: &str;
    /// Whether a call is safe to repeat, because it only reads or because it passes its
    /// [key](ToolContext::call_key) on. A call that a crash has interrupted is then made again, where
    /// otherwise the model is told that its outcome is unknown.
    const IDEMPOTENT: bool = false;
    /// Whether a call may run at the same time as its neighbours in a response, if their tools say
    /// the same.
    const PARALLEL: bool = false;
    /// The arguments, a struct. The model is shown the schema, with the fields' doc comments.
    type Args: DeserializeOwned + JsonSchema + Send;

    /// Runs one call. If the run is stopped, the future is dropped.
    ///
    /// # Errors
    ///
    /// The model is shown the error, and the turn goes on.
    fn call(
        &self,
        args: Self::Args,
        context: &ToolContext,
    ) -> impl Future<Output = Result<ToolOutput, ToolError>> + Send;

    /// Says how a call may go ahead. The default is [`Clearance::Run`]. A review comes before every
    /// call and may come several times, so it must have no effect.
    ///
    /// # Errors
    ///
    /// An error refuses the call, and the model is shown it.
    fn review(
        &self,
        args: Self::Args,
        context: &ToolContext,
    ) -> impl Future<Output = Result<Clearance, ToolError>> + Send {
        let _ = (args, context);
        async { Ok(Clearance::Run) }
    }
}

/// How a tool call may go ahead.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Clearance {
    /// The call runs at once.
    Run,
    /// The call runs once a person allows it. The run is parked meanwhile, and survives a restart.
    /// An empty subject stands for the tool's name and its arguments.
    Ask(ApprovalRequest),
    /// The call runs as a background task, and its result comes back as a new turn.
    Background,
}

/// A [`Tool`] without its types. Every `Tool` is one.
#[async_trait]
pub trait DynTool: Send + Sync + 'static {
    /// What the model is told about the tool. Asked once, when the tool is added.
    fn spec(&self) -> ToolSpec;

    /// Runs one call, with the JSON text that the model wrote, which may be invalid.
    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError>;

    /// Says how a call may go ahead, as [`Tool::review`] does.
    async fn review_json(&self, args: &str, context: &ToolContext) -> Result<Clearance, ToolError> {
        let _ = (args, context);
        Ok(Clearance::Run)
    }
}

#[async_trait]
impl<T: Tool> DynTool for T {
    fn spec(&self) -> ToolSpec {
        let spec = ToolSpec::of::<T::Args>(T::NAME, T::DESCRIPTION);
        ToolSpec { is_idempotent: T::IDEMPOTENT, is_parallel: T::PARALLEL, ..spec }
    }

    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.call(parse_args(args)?, context).await
    }

    async fn review_json(&self, args: &str, context: &ToolContext) -> Result<Clearance, ToolError> {
        self.review(parse_args(args)?, context).await
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        #[async_trait]
        impl DynTool for $pointer {
            fn spec(&self) -> ToolSpec {
                (**self).spec()
            }

            async fn call_json(&self, args: &str, cx: &ToolContext) -> Result<ToolOutput, ToolError> {
                (**self).call_json(args, cx).await
            }

            async fn review_json(&self, args: &str, cx: &ToolContext) -> Result<Clearance, ToolError> {
                (**self).review_json(args, cx).await
            }
        }
    )*};
}

forward!(Box<dyn DynTool>, Arc<dyn DynTool>);
