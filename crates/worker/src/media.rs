//! Making images and speech. Both are slow, so their tools run as background tasks.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_types::{ToolCall, ToolResult, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::turn::{Agent, Halt};
use crate::{
    Clearance, DynTool, MediaPrices, MissingPrice, ModelError, OutputFile, ToolContext, ToolError,
    ToolOutput, ToolSpec, Worker, parse_args,
};

const MAX_SPEECH_CHARS: usize = 4096;

/// A provider of models that make images or speech.
#[async_trait]
pub trait MediaModel: Send + Sync + 'static {
    /// Makes one file. Dropping the future must end the call.
    async fn generate(&self, request: &MediaRequest) -> Result<OutputFile, ModelError>;
}

/// One call of a [`MediaModel`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct MediaRequest {
    /// What to make.
    pub kind: MediaKind,
    /// The provider's id for the model.
    pub model: String,
    /// What the image should show, or the words to say.
    pub text: String,
}

impl MediaRequest {
    /// Asks `model` to make a `kind` from `text`.
    pub fn new(kind: MediaKind, model: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind, model: model.into(), text: text.into() }
    }
}

/// What a [`MediaModel`] can be asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MediaKind {
    /// A picture.
    Image,
    /// Spoken words.
    Speech,
}

/// The tool `GenerateImage` or `GenerateAudio`. Its calls count against budgets.
#[derive(Clone)]
pub struct Generate {
    provider: Arc<dyn MediaModel>,
    model: PricedModel,
}

/// The model behind a [`Generate`]. It is part of the tool's spec, so that a remote worker knows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PricedModel {
    kind: MediaKind,
    id: String,
    prices: Option<MediaPrices>,
}

#[derive(Deserialize, JsonSchema)]
struct ImageArgs {
    /// What it should show.
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
struct SpeechArgs {
    /// The words, at most 4096 characters.
    text: String,
}

impl Generate {
    /// The tool that makes a `kind` with the `model` of `provider`.
    pub fn new(kind: MediaKind, provider: impl MediaModel, model: impl Into<String>) -> Self {
        let model = PricedModel { kind, id: model.into(), prices: None };
        Self { provider: Arc::new(provider), model }
    }

    /// Sets what the model charges. Without prices, a cap in dollars refuses the tool.
    #[must_use]
    pub fn prices(mut self, prices: impl Into<Option<MediaPrices>>) -> Self {
        self.model.prices = prices.into();
        self
    }
}

impl PricedModel {
    fn missing_price(&self) -> Option<MissingPrice> {
        let key = match self.kind {
            MediaKind::Image => "image",
            MediaKind::Speech => "speech",
        };
        let setting = format!("agents.defaults.mediaModels.{key}.cost");
        self.prices.is_none().then(|| MissingPrice::new(&self.id, setting, "{ perCall: 0 }"))
    }

    fn request(&self, args: &str) -> Result<MediaRequest, ToolError> {
        let text = match self.kind {
            MediaKind::Image => parse_args::<ImageArgs>(args)?.prompt,
            MediaKind::Speech => parse_args::<SpeechArgs>(args)?.text,
        };
        if text.trim().is_empty() {
            return Err(ToolError::new("there is nothing to make it from"));
        }
        if self.kind == MediaKind::Speech && text.chars().count() > MAX_SPEECH_CHARS {
            return Err(ToolError::new(format!(
                "the text has more than {MAX_SPEECH_CHARS} characters"
            )));
        }
        Ok(MediaRequest::new(self.kind, &self.id, text))
    }
}

#[async_trait]
impl DynTool for Generate {
    fn spec(&self) -> ToolSpec {
        let spec = match self.model.kind {
            MediaKind::Image => ToolSpec::of::<ImageArgs>(
                "GenerateImage",
                "Makes an image for the user, in the background.",
            ),
            MediaKind::Speech => ToolSpec::of::<SpeechArgs>(
                "GenerateAudio",
                "Makes spoken audio for the user, in the background.",
            ),
        };
        ToolSpec { media_model: Some(self.model.clone()), ..spec }
    }

    async fn review_json(&self, args: &str, _: &ToolContext) -> Result<Clearance, ToolError> {
        self.model.request(args).map(|_| Clearance::Background)
    }

    async fn call_json(&self, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let file = self.provider.generate(&self.model.request(args)?).await?;
        let text = format!("Made {}. It goes to the user with the next reply.", file.name);
        Ok(ToolOutput { files: vec![file], ..text.into() })
    }
}

impl fmt::Debug for Generate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generate").field("model", &self.model).finish_non_exhaustive()
    }
}

impl Worker {
    /// Lists the models for images and speech that have no price.
    pub fn unpriced_media_models(&self) -> impl Iterator<Item = MissingPrice> {
        self.tools.specs().filter_map(|(spec, _)| spec.media_model?.missing_price())
    }
}

impl Agent<'_> {
    /// If `call` makes an image or speech, reserves what that costs and returns it.
    pub(crate) async fn reserve_media(&mut self, call: &ToolCall) -> Result<Option<Usage>, Halt> {
        let spec = self.tools.iter().find(|spec| *spec.name == call.name);
        let Some(model) = spec.and_then(|spec| spec.media_model.as_ref()) else { return Ok(None) };
        // The tool refuses such a call before it reaches the provider.
        let Ok(request) = model.request(&call.arguments) else { return Ok(None) };
        let usage = model.prices.unwrap_or_default().charge(&request.text);
        self.chain.reserve(usage, model.missing_price()).await?;
        Ok(Some(usage))
    }

    /// Spends what was `reserved`, unless the call failed. A call that was stopped may be billed.
    pub(crate) async fn settle_media(
        &mut self,
        reserved: Option<Usage>,
        result: &ToolResult,
    ) -> Result<(), Halt> {
        let Some(usage) = reserved else { return Ok(()) };
        let is_billed = !result.is_error || self.context.cancellation.is_cancelled();
        self.chain.settle(if is_billed { usage } else { Usage::default() }).await
    }
}
