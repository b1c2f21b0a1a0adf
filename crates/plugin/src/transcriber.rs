//! Turning speech into text.

use async_trait::async_trait;

use crate::{MediaPrices, ModelError, OutputFile};

/// Writes down what is said in the voice notes and other recordings that come with an input.
///
/// ```
/// use cheliped_plugin::{ModelError, OutputFile, Transcriber};
///
/// struct Stenographer;
///
/// #[async_trait::async_trait]
/// impl Transcriber for Stenographer {
///     async fn transcribe(&self, recording: &OutputFile) -> Result<String, ModelError> {
///         Ok(format!("{} bytes of silence", recording.bytes.len()))
///     }
/// }
/// ```
#[async_trait]
pub trait Transcriber: Send + Sync + 'static {
    /// The words in `recording`, whose name has the extension of its format. A call is dropped when
    /// its run is stopped, or after five minutes. After an error the next transcriber is asked.
    async fn transcribe(&self, recording: &OutputFile) -> Result<String, ModelError>;

    /// What a call costs. The default is that nobody knows, so a budget in dollars refuses it.
    fn prices(&self) -> Option<MediaPrices> {
        None
    }
}
