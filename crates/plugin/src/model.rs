use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_types::{
    AssistantMessage, FailureKind, Sampling, StopReason, Thinking, ThinkingLevel, ToolCall,
    ToolChoice, ToolResult, Usage, is_default, record, words,
};
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::{Image, Prices, ToolSchema, ToolSpec};

/// A provider of language models.
///
/// ```
/// use cheliped_plugin::{Model, ModelError, ModelEvent, ModelRequest, ModelStream};
/// use cheliped_types::StopReason;
///
/// struct Echo;
///
/// #[async_trait::async_trait]
/// impl Model for Echo {
///     async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
///         let input = request.messages.last().map(|message| message.text()).unwrap_or_default();
///         let events = [ModelEvent::Text(input), ModelEvent::Finished(StopReason::Stop)];
///         Ok(Box::pin(futures::stream::iter(events.map(Ok))))
///     }
/// }
/// ```
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// Starts a response. Dropping the future or the stream must end the call.
    ///
    /// # Errors
    ///
    /// The [kind](ModelError::kind) of an error, here or in the stream, decides whether the call
    /// is retried, goes to another key or model, or fails the turn.
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError>;

    /// The models that the provider is known to serve, best default first. Any other id is still
    /// tried. The default lists none.
    fn catalog(&self) -> &[ModelInfo] {
        &[]
    }

    /// What is known about the model `id`. The default looks it up in the catalog.
    fn info(&self, id: &str) -> Option<ModelInfo> {
        self.catalog().iter().find(|info| info.id == id).cloned()
    }

    /// Asks the server about the model `id`, so that [`info`](Self::info) knows more. It is called
    /// before each request, so it has to keep its answers. The default does nothing.
    async fn discover(&self, _id: &str) {}

    /// A text that changes when the provider is pointed at another server, which has then never
    /// answered. Only its digest is stored. The default is empty.
    fn address(&self) -> &str {
        ""
    }
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        (**self).stream(request).await
    }

    fn catalog(&self) -> &[ModelInfo] {
        (**self).catalog()
    }

    fn info(&self, id: &str) -> Option<ModelInfo> {
        (**self).info(id)
    }

    async fn discover(&self, id: &str) {
        (**self).discover(id).await
    }

    fn address(&self) -> &str {
        (**self).address()
    }
}

/// A response as it arrives. It is complete at [`Finished`](ModelEvent::Finished); a stream that
/// ends before that has failed.
pub type ModelStream = BoxStream<'static, Result<ModelEvent, ModelError>>;

/// A piece of a response.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ModelEvent {
    /// More text.
    Text(String),
    /// The text so far has turned out not to be the answer, and is void.
    TextReset,
    /// One whole block of reasoning.
    Thinking(Thinking),
    /// One whole tool call.
    ToolCall(ToolCall),
    /// The model is at work on a block that is not whole yet.
    Progress,
    /// What the call has used so far. A cost in it outranks the model's prices.
    Usage(Usage),
    /// The response is complete.
    Finished(StopReason),
}

/// One call of a model.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelRequest {
    /// The model.
    pub model: ModelInfo,
    /// The system prompt, which may be empty.
    pub system: String,
    /// The conversation. Each tool call has a unique id, JSON arguments, and one result directly
    /// after its message.
    pub messages: Vec<PromptMessage>,
    /// The tools that the model may call.
    pub tools: Vec<ToolSpec>,
    /// Whether the model has to call one of `tools`.
    #[serde(default)]
    pub tool_choice: ToolChoice,
    /// The JSON Schema of an object that the text of an answer has to be. The input asks for that
    /// too, and the worker checks the answer, so a model that cannot enforce it may ignore it.
    #[serde(default)]
    pub output_schema: Option<ToolSchema>,
    /// Fields to add to the request's body, in the provider's own format.
    #[serde(default)]
    pub extra_body: serde_json::Map<String, serde_json::Value>,
    /// How much the model should reason.
    pub thinking: ThinkingLevel,
    /// How the response is sampled. A worker enforces `stop` itself, and has lowered the
    /// `max_tokens` of `model` to the limit here.
    #[serde(default)]
    pub sampling: Sampling,
    /// Whether to pay for the provider's faster tier. `None` leaves that to the account's default.
    pub fast: Option<bool>,
    /// A key shared by calls that start alike, for providers that route by it to reach their cache.
    pub cache_key: Option<String>,
}

impl ModelRequest {
    /// A call of `model` with no system prompt, tools or reasoning.
    pub fn new(model: ModelInfo, messages: Vec<PromptMessage>) -> Self {
        Self {
            model,
            system: String::new(),
            messages,
            tools: Vec::new(),
            tool_choice: ToolChoice::Auto,
            output_schema: None,
            extra_body: serde_json::Map::new(),
            thinking: ThinkingLevel::Off,
            sampling: Sampling::default(),
            fast: None,
            cache_key: None,
        }
    }

    /// Returns the most tokens of the response: the lower of the model's limit and that of `sampling`.
    pub fn max_tokens(&self) -> Option<u64> {
        self.model.max_tokens.into_iter().chain(self.sampling.max_tokens.map(u64::from)).min()
    }
}

/// A message as a model is shown it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(clippy::exhaustive_enums, reason = "a provider has to translate every kind")]
pub enum PromptMessage {
    /// Input.
    User(UserPrompt),
    /// An earlier response.
    Assistant(AssistantMessage),
    /// What one of that response's tool calls returned.
    ToolResult(ToolResult),
}

impl PromptMessage {
    /// Input that is only `text`.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(UserPrompt { text: text.into(), images: Vec::new() })
    }

    /// The message's text.
    pub fn text(&self) -> String {
        match self {
            Self::User(user) => user.text.clone(),
            Self::Assistant(response) => response.text(),
            Self::ToolResult(result) => result.text.clone(),
        }
    }
}

/// Input as a model is shown it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserPrompt {
    /// The text.
    pub text: String,
    /// The images, in their given order.
    pub images: Vec<Image>,
}

impl UserPrompt {
    /// Input of `text`, followed by `images`.
    pub fn new(text: impl Into<String>, images: Vec<Image>) -> Self {
        Self { text: text.into(), images }
    }
}

record! {
    /// What is known about a model.
    pub struct ModelInfo {
        /// The provider's id for the model.
        id: String,
    } optional {
        /// The model's display name.
        name: Option<String>,
        /// What the model takes as input. Empty means text and images.
        input: Vec<InputKind>,
        /// True if the model can reason before it answers.
        reasoning: bool,
        /// True if the model cannot call tools, so that its prompt does not speak of them.
        no_tools: bool,
        /// How many tokens the model can take, prompt and response together.
        context_window: Option<u64>,
        /// The most tokens of one response.
        max_tokens: Option<u64>,
        /// The levels at which the model can reason. Empty means `off` to `high` for a model that can.
        thinking_levels: Vec<ThinkingLevel>,
        /// The model's sampling settings, which every other source of them outranks.
        params: Sampling,
        /// The model's prices. Without them its cost is unknown, and a cap in dollars refuses it.
        cost: Option<Prices>,
        /// How many times its prices the model charges in fast mode, if it is known to have one.
        fast_cost_factor: Option<f64>,
    }
}

words! {
    /// A kind of input to a model.
    pub enum InputKind {
        /// Text.
        Text = "text",
        /// Images.
        Image = "image",
        /// Sound.
        Audio = "audio",
        /// Video.
        Video = "video",
    }
}

impl ModelInfo {
    /// Whether the model takes images.
    pub fn sees_images(&self) -> bool {
        self.input.is_empty() || self.input.contains(&InputKind::Image)
    }

    /// The context window in tokens, or 128,000 if that is not known.
    pub fn window(&self) -> u64 {
        self.context_window.unwrap_or(128_000)
    }
}

/// Why a model call failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// The class of the cause, which decides what is tried next.
    pub kind: FailureKind,
    /// The cause. Users see it, so it must hold no secret.
    pub message: String,
    /// How long the provider asks us to wait.
    pub retry_after: Option<Duration>,
}

impl ModelError {
    /// An error of the class `kind`.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }
}
