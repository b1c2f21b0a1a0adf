//! Fetching the files of a message.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use crate::{Account, Incoming};

/// The most files of one message that [`Account::download`] fetches.
pub const MAX_FILES: usize = 10;
/// Covers all files of a message. The chat's later messages wait meanwhile.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The files of a message, and an account of those that are missing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Downloads {
    /// The files that were fetched, in the message's order.
    pub files: Vec<DownloadedFile>,
    /// The reason for each file that could not be fetched.
    pub problems: Vec<String>,
    /// How many files were not tried, because the message has more than [`MAX_FILES`].
    pub left_out: usize,
}

/// A file of a message, with its content.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DownloadedFile {
    /// The name that the sender gave the file. Do not use it as a path unchecked.
    pub name: Option<String>,
    /// The media type that the platform claims for the file.
    pub mime_type: Option<String>,
    /// The file's content.
    pub bytes: Bytes,
}

impl Account {
    /// Fetches the first [`MAX_FILES`] of [all files](Incoming::all_files) of `message`, within 30 seconds in all. A download that
    /// fails is tried once more.
    ///
    /// Each file may have `max_bytes`, or the account's `mediaMaxMb` if that is less. An account
    /// that only sends fetches nothing.
    pub async fn download(&self, message: &Incoming, max_bytes: usize) -> Downloads {
        let mut downloads = Downloads::default();
        let Some(inbound) = self.channel().inbound() else { return downloads };
        let own_limit = self.config().media_max_mb.map(|mb| (mb * f64::from(1 << 20)) as usize);
        let max_bytes = max_bytes.min(own_limit.unwrap_or(usize::MAX));
        let deadline = Instant::now() + TIMEOUT;
        for file in message.all_files().take(MAX_FILES) {
            let fetch = || timeout_at(deadline, inbound.download(file, max_bytes));
            let result = match fetch().await {
                Ok(Err(_)) => fetch().await,
                other => other,
            };
            match result {
                Ok(Ok(bytes)) => downloads.files.push(DownloadedFile {
                    name: file.name.clone(),
                    mime_type: file.mime_type.clone(),
                    bytes,
                }),
                Ok(Err(error)) => downloads.problems.push(error.to_string()),
                Err(_) => downloads.problems.push("it took too long".into()),
            }
        }
        downloads.left_out = message.all_files().count().saturating_sub(MAX_FILES);
        downloads
    }
}
