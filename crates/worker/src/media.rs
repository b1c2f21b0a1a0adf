//! Making images and speech. Both are slow, so their tools run as background tasks.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Clearance, DynTool, ModelError, OutputFile, ToolContext, ToolError, ToolOutput, ToolSpec,
    parse_args,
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MediaKind {
    /// A picture.
    Image,
    /// Spoken words.
    Speech,
}

/// The tool `GenerateImage` or `GenerateAudio`.
#[derive(Clone)]
pub struct Generate {
    kind: MediaKind,
    provider: Arc<dyn MediaModel>,
    model: String,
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
        Self { kind, provider: Arc::new(provider), model: model.into() }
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
        Ok(MediaRequest::new(self.kind, &self.model, text))
    }
}

#[async_trait]
impl DynTool for Generate {
    fn spec(&self) -> ToolSpec {
        match self.kind {
            MediaKind::Image => ToolSpec::of::<ImageArgs>(
                "GenerateImage",
                "Makes an image for the user, in the background.",
            ),
            MediaKind::Speech => ToolSpec::of::<SpeechArgs>(
                "GenerateAudio",
                "Makes spoken audio for the user, in the background.",
            ),
        }
    }

    async fn review_json(&self, args: &str, _: &ToolContext) -> Result<Clearance, ToolError> {
        self.request(args).map(|_| Clearance::Background)
    }

    async fn call_json(&self, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let file = self.provider.generate(&self.request(args)?).await?;
        let text = format!("Made {}. It goes to the user with the next reply.", file.name);
        Ok(ToolOutput { files: vec![file], ..text.into() })
    }
}

impl fmt::Debug for Generate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generate")
            .field("kind", &self.kind)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
