//! Requests for images and speech, and what they cost.

use cheliped_types::Usage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{MediaPrices, MissingPrice, ToolError, parse_args};

const MAX_SPEECH_CHARS: usize = 4096;

/// One call of a [`MediaModel`](crate::MediaModel).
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

/// What a [`MediaModel`](crate::MediaModel) can be asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MediaKind {
    /// A picture.
    Image,
    /// Spoken words.
    Speech,
}

/// The model behind a [`Generate`](crate::Generate), with its prices. The tool's spec carries this,
/// so that a remote worker can budget for a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PricedModel {
    pub(crate) kind: MediaKind,
    pub(crate) id: String,
    pub(crate) prices: Option<MediaPrices>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ImageArgs {
    /// What it should show.
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SpeechArgs {
    /// The words, at most 4096 characters.
    text: String,
}

impl PricedModel {
    /// What a call with the JSON text `args` costs. `None` if the tool would refuse the call before
    /// it reaches the provider.
    pub fn usage(&self, args: &str) -> Option<Usage> {
        Some(self.prices.unwrap_or_default().charge(&self.request(args).ok()?.text))
    }

    /// Names the setting that would give the model a price, if it has none.
    pub fn missing_price(&self) -> Option<MissingPrice> {
        let key = match self.kind {
            MediaKind::Image => "image",
            MediaKind::Speech => "speech",
        };
        let setting = format!("agents.defaults.mediaModels.{key}.cost");
        self.prices.is_none().then(|| MissingPrice::new(&self.id, setting, "{ perCall: 0 }"))
    }

    pub(crate) fn request(&self, args: &str) -> Result<MediaRequest, ToolError> {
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
