//! Tools that are made from a function, or that a client executes.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_types::{ApprovalRequest, Deferral, Resolver};
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Clearance, DynTool, ToolContext, ToolError, ToolOutput, ToolSpec, parse_args};

type Call<A> =
    dyn Fn(A, ToolContext) -> BoxFuture<'static, Result<ToolOutput, ToolError>> + Send + Sync;
type Review<A> = dyn Fn(A, &ToolContext) -> Result<Clearance, ToolError> + Send + Sync;

/// A tool whose arguments are an `A`, made by [`tool_fn`] or [`client_tool`].
#[must_use]
pub struct FnTool<A> {
    spec: ToolSpec,
    call: Box<Call<A>>,
    review: Box<Review<A>>,
}

/// Makes a tool of an async function or closure. The model is shown the schema of `A`, with the doc
/// comments of its fields.
///
/// ```
/// use cheliped_plugin::{ToolContext, ToolError, tool_fn};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     /// The order's number.
///     number: u32,
/// }
///
/// async fn look_up(order: Order, _: ToolContext) -> Result<String, ToolError> {
///     Ok(format!("Order {} has been shipped.", order.number))
/// }
///
/// let tool = tool_fn("order", "Looks an order up.", look_up).idempotent().parallel();
/// ```
pub fn tool_fn<A, F, O>(
    name: &str,
    description: &str,
    call: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
) -> FnTool<A>
where
    A: DeserializeOwned + JsonSchema,
    F: Future<Output = Result<O, ToolError>> + Send + 'static,
    O: Into<ToolOutput>,
{
    FnTool {
        spec: ToolSpec::of::<A>(name, description),
        call: Box::new(move |args, context| {
            call(args, context).map(|output| output.map(Into::into)).boxed()
        }),
        review: Box::new(|_, _| Ok(Clearance::Run)),
    }
}

/// Makes a tool that the user's own client executes. Each call with valid arguments is deferred,
/// and expires unless the client resolves it `within` that time.
pub fn client_tool<A>(name: &str, description: &str, within: Duration) -> FnTool<A>
where
    A: DeserializeOwned + JsonSchema,
{
    let deferral = Some(Deferral::new(within, Resolver::Client));
    let defer = move |_, _| async move { Ok(ToolOutput { deferral, ..ToolOutput::default() }) };
    tool_fn(name, description, defer).idempotent().parallel()
}

impl<A> FnTool<A> {
    /// Declares the tool [idempotent](crate::Tool::IDEMPOTENT).
    pub fn idempotent(mut self) -> Self {
        self.spec.is_idempotent = true;
        self
    }

    /// Declares that calls may run in [parallel](crate::Tool::PARALLEL).
    pub fn parallel(mut self) -> Self {
        self.spec.is_parallel = true;
        self
    }

    /// Has every call wait for a person's approval, for at most `expires_in`. That person is told
    /// `reason`.
    pub fn needs_approval(self, reason: &str, expires_in: Duration) -> Self {
        let request = ApprovalRequest::new("", reason).expires_in(expires_in);
        self.review(move |_, _| Ok(Clearance::Ask(request.clone())))
    }

    /// Lets `review` say how each call may go ahead, as [`Tool::review`](crate::Tool::review) does.
    pub fn review(
        self,
        review: impl Fn(A, &ToolContext) -> Result<Clearance, ToolError> + Send + Sync + 'static,
    ) -> Self {
        Self { review: Box::new(review), ..self }
    }
}

#[async_trait]
impl<A: DeserializeOwned + 'static> DynTool for FnTool<A> {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let call = (self.call)(parse_args(args)?, context.clone());
        call.await
    }

    async fn review_json(&self, args: &str, context: &ToolContext) -> Result<Clearance, ToolError> {
        (self.review)(parse_args(args)?, context)
    }
}

impl<A> fmt::Debug for FnTool<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FnTool").field(&self.spec.name).finish()
    }
}
