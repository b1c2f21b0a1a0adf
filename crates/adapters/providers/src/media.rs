//! OpenAI's endpoints for images and speech.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use cheliped_plugin::{MediaKind, MediaRequest, ModelError, OutputFile};
use cheliped_types::FailureKind;
use infer::MatcherType;
use reqwest::Response;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::errors;

/// Nothing arrives until an image is done, so only the whole call can have a deadline.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_RESPONSE_BYTES: usize = 32 << 20;
const DEFAULT_VOICE: &str = "coral";
const READ_ALOUD: &str =
    "Read the user's text aloud, word for word. Do not answer it, and add nothing.";

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    Image {
        model: &'a str,
        prompt: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        response_format: Option<&'a str>,
    },
    Speech {
        model: &'a str,
        input: &'a str,
        voice: &'a str,
        response_format: &'a str,
    },
    Chat {
        model: &'a str,
        modalities: [&'a str; 2],
        audio: Audio<'a>,
        messages: [Message<'a>; 2],
    },
}

#[derive(Serialize)]
struct Audio<'a> {
    voice: &'a str,
    format: &'a str,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'a str,
    content: &'a str,
}

#[derive(Deserialize)]
struct Images {
    data: Vec<Image>,
}

#[derive(Deserialize)]
struct Image {
    b64_json: String,
}

/// The path and the body that ask for `request`.
pub(crate) fn request(
    request: &MediaRequest,
    voice: Option<&str>,
) -> Result<(&'static [&'static str], Vec<u8>), ModelError> {
    let MediaRequest { model, text, .. } = request;
    let voice = voice.unwrap_or(DEFAULT_VOICE);
    let (path, body): (&[&str], _) = match request.kind {
        MediaKind::Image => {
            // GPT image models refuse the field. Without it, others answer with a link.
            let response_format = (!model.contains("gpt-image")).then_some("b64_json");
            (&["images", "generations"], Body::Image { model, prompt: text, response_format })
        }
        // These outlive the models of OpenAI's endpoint for speech.
        MediaKind::Speech if model.contains("gpt-audio") => {
            let messages = [("system", READ_ALOUD), ("user", text)];
            let messages = messages.map(|(role, content)| Message { role, content });
            let (modalities, audio) = (["text", "audio"], Audio { voice, format: "mp3" });
            (&["chat", "completions"], Body::Chat { model, modalities, audio, messages })
        }
        MediaKind::Speech => {
            let body = Body::Speech { model, input: text, voice, response_format: "mp3" };
            (&["audio", "speech"], body)
        }
        _ => return Err(ModelError::new(FailureKind::Format, "it cannot make that kind of file")),
    };
    let body = serde_json::to_vec(&body)
        .map_err(|error| ModelError::new(FailureKind::Format, error.to_string()))?;
    Ok((path, body))
}

/// The file in a successful response.
pub(crate) async fn file(kind: MediaKind, response: Response) -> Result<OutputFile, ModelError> {
    let body = bytes(response).await?;
    let decode = move || if kind == MediaKind::Image { image(&body) } else { speech(body) };
    tokio::task::spawn_blocking(decode).await.map_err(unusable)?
}

/// The whole body of `response`.
pub(crate) async fn bytes(response: Response) -> Result<Vec<u8>, ModelError> {
    let body = cheliped_http::read_body(response, MAX_RESPONSE_BYTES).await;
    let body = body.map_err(errors::transport)?;
    if body.len() > MAX_RESPONSE_BYTES {
        return Err(unusable(format!("it has more than {} MiB", MAX_RESPONSE_BYTES >> 20)));
    }
    Ok(body)
}

fn image(body: &[u8]) -> Result<OutputFile, ModelError> {
    let images = serde_json::from_slice::<Images>(body).ok();
    let image = images.and_then(|images| images.data.into_iter().next());
    let image = image.ok_or_else(|| reported(body).unwrap_or(unusable("it holds no image")))?;
    let bytes = BASE64_STANDARD.decode(image.b64_json).map_err(unusable)?;
    let format = infer::get(&bytes).filter(|format| format.matcher_type() == MatcherType::Image);
    let format = format.ok_or_else(|| unusable("its image has no known format"))?;
    Ok(OutputFile::new(format!("image.{}", format.extension()), format.mime_type(), bytes))
}

fn speech(body: Vec<u8>) -> Result<OutputFile, ModelError> {
    let chat = serde_json::from_slice::<Value>(&body).ok();
    let spoken = chat.as_ref().and_then(|it| it.pointer("/choices/0/message/audio/data")?.as_str());
    let body = spoken.map_or(Ok(body), |data| BASE64_STANDARD.decode(data)).map_err(unusable)?;
    // Some servers send WAV whatever they are asked for, and most MP3 has no signature to go by.
    let format = infer::get(&body).filter(|format| format.matcher_type() == MatcherType::Audio);
    let (extension, mime_type) = match format {
        Some(format) => (format.extension(), format.mime_type()),
        None if str::from_utf8(&body).is_err() => ("mp3", "audio/mpeg"),
        None => return Err(reported(&body).unwrap_or(unusable("it holds no audio"))),
    };
    Ok(OutputFile::new(format!("speech.{extension}"), mime_type, body))
}

/// The error inside a 200, if there is one.
fn reported(body: &[u8]) -> Option<ModelError> {
    let body: Value = serde_json::from_slice(body).ok()?;
    body.get("error").filter(|error| !error.is_null()).map(|_| errors::reported(None, &body))
}

fn unusable(why: impl std::fmt::Display) -> ModelError {
    ModelError::new(FailureKind::ServerError, format!("the response is of no use: {why}"))
}
