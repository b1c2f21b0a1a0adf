//! OpenAI's endpoint for transcriptions, which Groq, Mistral and local servers have too.

use async_trait::async_trait;
use cheliped_plugin::{MediaPrices, ModelError, OutputFile, Transcriber};
use cheliped_types::FailureKind;
use serde::Deserialize;

use crate::{Provider, media};

/// A model that transcribes recordings at its provider's `/audio/transcriptions`.
///
/// ```
/// use cheliped_providers::{Api, Provider, Transcription};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = Provider::new(Api::ChatCompletions, "http://127.0.0.1:8000/v1")?;
/// let mut whisper = Transcription::new(server, "whisper-large-v3");
/// whisper.language = Some("de".into());
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Transcription {
    provider: Provider,
    model: String,
    /// The language that is spoken, as a code such as `en`. By default the model tells it.
    pub language: Option<String>,
    /// Text that shows the model the names and the style to expect.
    pub prompt: Option<String>,
    /// What one recording is counted as. By default that is not known.
    pub cost: Option<MediaPrices>,
}

#[derive(Deserialize)]
struct Transcript {
    text: String,
}

impl Transcription {
    /// The model with the id `model` at `provider`.
    pub fn new(provider: Provider, model: impl Into<String>) -> Self {
        Self { provider, model: model.into(), language: None, prompt: None, cost: None }
    }

    /// The content type and the body of the request, as RFC 7578 has them.
    fn form(&self, recording: &OutputFile) -> (String, Vec<u8>) {
        let boundary = uuid::Uuid::new_v4().simple().to_string();
        let part =
            |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
        let fields = [
            ("model", Some(&self.model)),
            ("language", self.language.as_ref()),
            ("prompt", self.prompt.as_ref()),
        ];
        let fields = fields
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{}\r\n\r\n{}\r\n", part(name), value?)));
        // Servers go by the extension, and know Opus only by that of its container.
        let extension =
            match recording.name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase() {
                it if it == "opus" || it == "oga" => "ogg".into(),
                it => it.replace(|c: char| !c.is_ascii_alphanumeric(), ""),
            };
        let head = format!(
            "{}{}; filename=\"recording.{extension}\"\r\nContent-Type: application/octet-stream\r\n\r\n",
            fields.collect::<String>(),
            part("file"),
        );
        let body =
            [head.as_bytes(), &recording.bytes, format!("\r\n--{boundary}--\r\n").as_bytes()]
                .concat();
        (format!("multipart/form-data; boundary={boundary}"), body)
    }
}

#[async_trait]
impl Transcriber for Transcription {
    async fn transcribe(&self, recording: &OutputFile) -> Result<String, ModelError> {
        let (content_type, body) = self.form(recording);
        let response =
            self.provider.upload(&["audio", "transcriptions"], &content_type, body).await?;
        let transcript = serde_json::from_slice::<Transcript>(&media::bytes(response).await?);
        let unusable =
            |_| ModelError::new(FailureKind::ServerError, "the response holds no transcript");
        Ok(transcript.map_err(unusable)?.text)
    }

    fn prices(&self) -> Option<MediaPrices> {
        self.cost
    }
}
