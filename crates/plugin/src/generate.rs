//! Making images and speech. Both are slow, so their tools run as background tasks.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_types::FailureKind;

use crate::media::{ImageArgs, SpeechArgs};
use crate::{
    Clearance, DynTool, MediaKind, MediaPrices, MediaRequest, ModelError, OutputFile, PricedModel,
    ToolContext, ToolError, ToolOutput, ToolSpec,
};

const NEEDS_ACCOUNT: &str = "The owner has to connect a provider that can make this: OpenAI, or any \
    server with its endpoints for images and speech, such as LocalAI or LiteLLM";

/// A provider of models that make images or speech.
#[async_trait]
pub trait MediaModel: Send + Sync + 'static {
    /// Makes one file. Dropping the future must end the call.
    async fn generate(&self, request: &MediaRequest) -> Result<OutputFile, ModelError>;
}

/// The tool `GenerateImage` or `GenerateAudio`. Its calls count against budgets.
#[derive(Clone)]
pub struct Generate {
    provider: Arc<dyn MediaModel>,
    model: PricedModel,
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
        let made = self.provider.generate(&self.model.request(args)?).await;
        let file = made.map_err(|error| match error.kind {
            FailureKind::Auth | FailureKind::AuthPermanent | FailureKind::Billing => {
                ToolError::new(format!("{error}. {NEEDS_ACCOUNT}"))
            }
            _ => error.into(),
        })?;
        let text = format!("Made {}. It goes to the user with the next reply.", file.name);
        Ok(ToolOutput { files: vec![file], ..text.into() })
    }
}

impl fmt::Debug for Generate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generate").field("model", &self.model).finish_non_exhaustive()
    }
}
