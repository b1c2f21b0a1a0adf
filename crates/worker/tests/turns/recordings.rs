use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

/// Counts its calls, and fails unless it has words.
#[derive(Clone)]
struct Ear(Option<&'static str>, Arc<AtomicUsize>);

#[async_trait]
impl Transcriber for Ear {
    async fn transcribe(&self, _: &OutputFile) -> Result<String, ModelError> {
        self.1.fetch_add(1, Ordering::SeqCst);
        self.0.map(Into::into).ok_or(ModelError::new(FailureKind::Auth, "account 4417 is closed"))
    }
}

struct Redact;

#[async_trait]
impl Hooks for Redact {
    async fn before_write(
        &self,
        _: &cheliped_sessions::SessionKey,
        message: &mut Message,
    ) -> Result<(), BoxError> {
        if let Message::User(input) = message {
            input.text = input.text.replace("4242", "[card]");
        }
        Ok(())
    }
}

/// How the input with a voice note is shown in the turn after it, and how often an ear was asked.
async fn heard(words: &[Option<&'static str>]) -> (String, usize) {
    let (model, calls) = (ScriptedModel::new(|_| Reply::text("Done.")), Arc::default());
    let mut worker = Worker::default();
    worker.add_model("test", model.clone());
    worker.add_part("redact", Part::Hooks(Arc::new(Redact)));
    words.iter().for_each(|words| worker.add_transcriber(Ear(*words, Arc::clone(&calls))));
    let host = host(spec());
    let note = host.put_file(&OutputFile::new("voice.ogg", "audio/ogg", "OggS")).await.unwrap();
    let turn = host.begin(UserMessage::new("Listen.").attachments([note]));
    host.finish(&worker.run(&turn, &host, &CancellationToken::new()).await.unwrap());
    host.send(&worker, "And?").await.unwrap();
    (model.requests()[1].messages[0].text(), calls.load(Ordering::SeqCst))
}

#[tokio::test]
async fn a_recording_is_transcribed_once_by_the_first_transcriber_that_can() {
    let (shown, calls) = heard(&[None, Some("Buy milk."), Some("Unused.")]).await;
    assert!(shown.starts_with("Listen.\n\n[Transcript of the recording]\nBuy milk.\n"), "{shown}");
    assert_eq!(calls, 2);
}

#[tokio::test]
async fn a_failed_transcription_is_told_without_the_providers_words() {
    let (shown, calls) = heard(&[None]).await;
    assert!(shown.contains("has no transcript") && !shown.contains("4417"), "{shown}");
    assert_eq!(calls, 1);
}

#[tokio::test]
async fn spoken_words_pass_the_hooks_as_typed_ones_do() {
    let (shown, _) = heard(&[Some("My card is 4242.")]).await;
    assert!(shown.contains("My card is [card]."), "{shown}");
}
