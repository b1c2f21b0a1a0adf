//! Having the recordings of an input transcribed, once, before a model is asked.

use std::time::Duration;

use cheliped_types::{Attachment, FailureKind, Message, Note, Usage, UserMessage, text};
use tokio::time::timeout;

use super::Agent;
use crate::folder::file_name;
use crate::halt::Halt;
use crate::{MissingPrice, ModelError, OutputFile};

const TIMEOUT: Duration = Duration::from_mins(5);
/// About two hours of speech.
const MAX_CHARS: usize = 100_000;

impl Agent<'_> {
    pub(super) async fn listen(&mut self) -> Result<(), Halt> {
        if self.worker.transcribers.is_empty() {
            return Ok(());
        }
        for file in self.conversation.unheard_recordings() {
            let words = match self.transcribe(&file).await? {
                Ok(words) => Ok(self.screened(words).await),
                unheard => unheard,
            };
            self.conversation.note(Note::Transcribed { blob: file.blob, words }).await?;
        }
        Ok(())
    }

    /// Spoken `words` pass the hooks as if they had been typed.
    async fn screened(&self, words: String) -> String {
        let mut message = Message::User(UserMessage::new(words));
        self.worker.hooks.before_write(&self.turn.session, &mut message).await;
        if let Message::User(input) = message { input.text } else { String::new() }
    }

    /// The words from the first transcriber that has any, or else what the model is told instead.
    async fn transcribe(&mut self, file: &Attachment) -> Result<Result<String, String>, Halt> {
        let mut why = "the file is gone".to_owned();
        let Some(bytes) = self.host.blob(&file.blob).await? else { return Ok(Err(why)) };
        let recording = OutputFile::new(file_name(file, &bytes), &file.mime_type, bytes);
        for transcriber in &self.worker.transcribers {
            let cost = transcriber.prices().map(|prices| prices.charge(""));
            let missing_price = cost.is_none().then(MissingPrice::of_transcription);
            match self.chain.reserve(cost.unwrap_or_default(), missing_price).await {
                Err(Halt::Failed(failure)) => {
                    tracing::warn!(%failure, "a recording is not transcribed");
                    why = "the budget does not allow it".into();
                    continue;
                }
                reserved => reserved?,
            };
            let call = timeout(TIMEOUT, transcriber.transcribe(&recording));
            let heard = self.context.cancellation.run_until_cancelled(call).await;
            let is_billed = !matches!(heard, Some(Ok(Err(_))));
            self.chain.settle(cost.filter(|_| is_billed).unwrap_or_else(Usage::default)).await?;
            let late = |_| Err(ModelError::new(FailureKind::Timeout, "it took over five minutes"));
            match heard.ok_or(Halt::Cancelled(None))?.unwrap_or_else(late) {
                Ok(words) => return Ok(Ok(text::preview(words.trim(), MAX_CHARS))),
                // The error's own text may name an account, and whoever sent the file may be a guest.
                Err(error) => {
                    tracing::warn!(%error, "a recording is not transcribed");
                    why = format!("transcribing it failed ({})", error.kind);
                }
            }
        }
        Ok(Err(why))
    }
}
