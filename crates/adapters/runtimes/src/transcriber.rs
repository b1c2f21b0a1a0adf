//! A local program, such as whisper.cpp, as a transcriber.

use std::collections::BTreeMap;
use std::io;

use async_trait::async_trait;
use cheliped_plugin::{MediaPrices, ModelError, OutputFile, Transcriber};
use cheliped_types::{FailureKind, Token, text};
use tokio::process::Command;

use crate::process;

const MAX_TRANSCRIPT_BYTES: usize = 1 << 20;

/// Runs a program on each recording. The transcript is what it writes to `{{OutputBase}}.txt`, or
/// else what it prints.
///
/// In the arguments, `{{AttachmentPath}}` or `{{MediaPath}}` is the recording, `{{OutputDir}}` is
/// the temporary folder that holds it, and `{{OutputBase}}` is its path without the extension.
///
/// ```
/// let args = ["-m", "/opt/whisper/ggml-base.bin", "-nt", "{{AttachmentPath}}"].map(String::from);
/// let whisper = cheliped_runtimes::CliTranscriber::new("whisper-cli", args);
/// cheliped_worker::Worker::default().add_transcriber(whisper);
/// ```
#[derive(Debug, Clone)]
pub struct CliTranscriber {
    command: String,
    args: Vec<String>,
    /// All of the program's environment. Defaults to none.
    pub env: BTreeMap<String, Token>,
}

impl CliTranscriber {
    /// Runs `command` with `args`, and without a shell.
    pub fn new(command: impl Into<String>, args: impl Into<Vec<String>>) -> Self {
        Self { command: command.into(), args: args.into(), env: BTreeMap::new() }
    }

    async fn run(&self, recording: &OutputFile) -> io::Result<String> {
        let folder = process::private_folder().await?;
        let base = folder.path().join("recording");
        // Nothing else of the sender's name reaches the command line.
        let extension = recording.name.rsplit('.').next().unwrap_or_default();
        let file = base.with_extension(extension.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
        let transcript = base.with_extension("txt");
        tokio::fs::write(&file, &recording.bytes).await?;
        let places = [
            ("{{AttachmentPath}}", &*file),
            ("{{MediaPath}}", &file),
            ("{{AttachmentDir}}", folder.path()),
            ("{{MediaDir}}", folder.path()),
            ("{{OutputDir}}", folder.path()),
            ("{{OutputBase}}", &base),
        ];
        let fill = |arg: &String| {
            places
                .iter()
                .fold(arg.clone(), |arg, (name, path)| arg.replace(name, &path.to_string_lossy()))
        };
        let mut command = Command::new(&self.command);
        command.args(self.args.iter().map(fill)).current_dir(folder.path()).env_clear();
        command.envs(self.env.iter().map(|(name, value)| (name, value.expose())));
        let mut printed = String::new();
        let take = |line: &str| {
            printed.push_str(line);
            let too_much = || io::Error::other("it printed more than 1 MiB");
            (printed.len() <= MAX_TRANSCRIPT_BYTES).then_some(()).ok_or_else(too_much)
        };
        let exit = process::finish(process::spawn(command)?, "", take).await?;
        if !exit.status.success() {
            let said = text::suffix(exit.stderr.trim(), 300).replace(char::is_control, " ");
            return Err(io::Error::other(format!("it ended with {}: {said}", exit.status)));
        }
        let written =
            tokio::fs::read_to_string(&transcript).await.ok().filter(|_| transcript != file);
        Ok(written.unwrap_or(printed))
    }
}

#[async_trait]
impl Transcriber for CliTranscriber {
    async fn transcribe(&self, recording: &OutputFile) -> Result<String, ModelError> {
        let failed =
            |error| ModelError::new(FailureKind::Unknown, format!("{}: {error}", self.command));
        self.run(recording).await.map_err(failed)
    }

    fn prices(&self) -> Option<MediaPrices> {
        Some(MediaPrices::default())
    }
}
