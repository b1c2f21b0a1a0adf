//! Fetching the files of a message.

use std::time::Duration;

use cheliped_delivery::{Account, Incoming};
use cheliped_protocol::wire::{Upload, UploadContent};
use tokio::time::{Instant, timeout_at};

use crate::core::Shared;
use crate::methods::uploads::{self, Uploads};

const MAX_FILES: usize = 10;
/// For all files of a message. A channel that polls receives nothing else meanwhile.
const DOWNLOAD_TIME: Duration = Duration::from_secs(30);

/// The files of `message`, and lines for the model about those that are missing.
pub(super) async fn download(
    shared: &Shared,
    account: &Account,
    message: &Incoming,
) -> (Uploads, Vec<String>) {
    let Some(inbound) = account.channel().inbound() else { return Default::default() };
    let own_limit =
        account.config().media_max_mb.map_or(usize::MAX, |mb| (mb * f64::from(1 << 20)) as usize);
    let max_bytes = own_limit.min(uploads::limits(shared).max_bytes);
    let deadline = Instant::now() + DOWNLOAD_TIME;
    let mut fetched = Vec::new();
    let mut problems = Vec::new();
    for file in message.files.iter().take(MAX_FILES) {
        let download = async || timeout_at(deadline, inbound.download(file, max_bytes)).await;
        let result = match download().await {
            Ok(Err(_)) => download().await,
            other => other,
        };
        match result {
            Ok(Ok(bytes)) => {
                let upload = Upload::new().content(UploadContent::Bytes(bytes.into()));
                fetched.push(upload.file_name(file.name.clone()).mime_type(file.mime_type.clone()));
            }
            Ok(Err(error)) => problems.push(error.to_string()),
            Err(_) => problems.push("it took too long".into()),
        }
    }
    let (uploads, refused) = Uploads::check_each(shared, fetched).await;
    let mut lines: Vec<_> = (problems.iter().chain(&refused))
        .map(|problem| format!("System: A file of this message could not be taken in: {problem}"))
        .collect();
    let count = message.files.len();
    if count > MAX_FILES {
        lines.push(format!(
            "System: This message had {count} files, and only the first {MAX_FILES} could be taken in. Ask for the others in a further message."
        ));
    }
    (uploads, lines)
}
