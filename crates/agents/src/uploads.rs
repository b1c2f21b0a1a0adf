//! Files that come with a message: checked first, stored before the run, removed if it is refused.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use cheliped_admission::{Run, Store, files};
use cheliped_sessions::SessionKey;
use cheliped_store::StoreError;
use cheliped_types::{Attachment, RunKey, is_default, record, text};
use cheliped_worker::{Image, OutputFile};
use sha2::{Digest, Sha256};

use crate::config::GatewayConfig;
use crate::error::Error;
use crate::sessions::Sessions;

/// The most files that one message may have.
const MAX_UPLOADS: usize = 32;
const MAX_IMAGE_BYTES: usize = 20 << 20;

record! {
    /// A file that comes with a message.
    pub struct Upload {
        /// The file's contents.
        bytes: Vec<u8>,
    } optional {
        /// The file's name.
        file_name: Option<String>,
        /// The media type that the sender claims. A type that the contents show outranks it.
        mime_type: Option<String>,
    }
}

/// The files of one message, checked and ready to be stored.
#[derive(Debug, Default)]
pub struct Uploads {
    /// How the message refers to the files.
    pub attachments: Vec<Attachment>,
    /// A running digest of all the contents, in order.
    pub digest: Sha256,
    contents: Vec<Bytes>,
}

/// How large uploaded files may be.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct UploadLimits {
    /// The limit for any file, in bytes.
    pub max_bytes: usize,
    /// The limit for an image, in bytes.
    pub max_image_bytes: usize,
}

impl UploadLimits {
    /// The limits that `config` sets.
    pub fn of(config: &GatewayConfig) -> Self {
        let megabytes = config.agents.defaults.media_max_mb.unwrap_or(20.0);
        let max_bytes = (megabytes * f64::from(1 << 20)).max(1.0) as usize;
        Self { max_bytes, max_image_bytes: max_bytes.min(MAX_IMAGE_BYTES) }
    }
}

impl Uploads {
    /// Checks `uploads`, and fails as [`Error::Invalid`] with the first that cannot be taken.
    pub async fn check(limits: UploadLimits, uploads: Vec<Upload>) -> Result<Self, Error> {
        if uploads.is_empty() {
            return Ok(Self::default());
        }
        if uploads.len() > MAX_UPLOADS {
            return Err(Error::invalid(format!(
                "a message can have at most {MAX_UPLOADS} attachments"
            )));
        }
        let (checked, problems) = Self::check_each(limits, uploads).await;
        problems.into_iter().next().map_or(Ok(checked), |problem| Err(Error::invalid(problem)))
    }

    /// The files that can be taken, and why each of the others cannot.
    pub async fn check_each(limits: UploadLimits, uploads: Vec<Upload>) -> (Self, Vec<String>) {
        let decode = move || {
            let mut checked = Self::default();
            let mut problems = Vec::new();
            for (number, upload) in (1..).zip(uploads) {
                let problem = checked.add(upload, limits).err();
                problems.extend(problem.map(|problem| format!("attachment {number}: {problem}")));
            }
            (checked, problems)
        };
        let decoded = tokio::task::spawn_blocking(decode).await;
        decoded.unwrap_or_else(|error| (Self::default(), vec![error.to_string()]))
    }

    fn add(&mut self, upload: Upload, limits: UploadLimits) -> Result<(), String> {
        let bytes = upload.bytes;
        if bytes.is_empty() {
            return Ok(());
        }
        let name = upload.file_name.map(|name| text::preview(&name, 255));
        let mime_type = media_type(&bytes, upload.mime_type.as_deref());
        let file = Attachment::new(
            format!("inbound/{}", uuid::Uuid::new_v4()),
            mime_type,
            bytes.len() as u64,
        )
        .name(name);
        let limit = match file.mime_type.as_str() {
            // An animation has many frames for its size.
            "image/gif" => limits.max_image_bytes,
            _ if file.is_image() => limits.max_image_bytes.min(room_for_pixels(&bytes)),
            _ => limits.max_bytes,
        };
        if bytes.len() > limit {
            return Err(format!(
                "{:?} has {} bytes, and the limit for {} is {limit}",
                file.name.as_deref().unwrap_or("it"),
                bytes.len(),
                file.mime_type
            ));
        }
        self.digest.update(Sha256::digest(&bytes));
        self.attachments.push(file);
        self.contents.push(bytes.into());
        Ok(())
    }

    /// Tells these files' contents from any others.
    pub fn fingerprint(&self) -> String {
        STANDARD.encode(self.digest.clone().finalize())
    }

    /// The files, to go out with a message.
    pub fn into_files(self) -> Vec<OutputFile> {
        let files = self.attachments.into_iter().zip(self.contents);
        files
            .map(|(file, bytes)| {
                OutputFile::new(file.name.unwrap_or_else(|| "file".into()), file.mime_type, bytes)
            })
            .collect()
    }

    pub(crate) async fn store(
        &self,
        sessions: &Sessions,
        session: &SessionKey,
    ) -> Result<(), StoreError> {
        for (file, bytes) in self.attachments.iter().zip(&self.contents) {
            let now = sessions.now();
            files::put_attachment(&sessions.store, session, &file.blob, bytes.clone(), now).await?;
        }
        Ok(())
    }
}

/// The most bytes that the pixels of `image` can account for. Any more are not a picture.
fn room_for_pixels(image: &[u8]) -> usize {
    let pixels =
        imagesize::blob_size(image).map_or(0, |size| size.width.saturating_mul(size.height));
    pixels.saturating_mul(8).saturating_add(6 << 20)
}

/// What the bytes show, else what the sender claims. Only the bytes can make a file an image, as a
/// false one would make the provider refuse every later turn of the conversation.
fn media_type(bytes: &[u8], claimed: Option<&str>) -> String {
    let sniffed = infer::get(bytes).map(|kind| kind.mime_type());
    if let Some(image) = sniffed.filter(|kind| Image::TYPES.contains(kind)) {
        return image.into();
    }
    let is_text = !bytes.contains(&0) && str::from_utf8(bytes).is_ok();
    let kind = sniffed.or(claimed).map(|kind| text::preview(kind.trim(), 100).to_lowercase());
    match kind {
        Some(kind) if kind.starts_with("text/") == is_text && !kind.starts_with("image/") => kind,
        Some(kind) if kind == "application/pdf" => kind,
        _ if is_text => "text/plain".into(),
        _ => "application/octet-stream".into(),
    }
}

/// Removes files that nothing refers to. After a failure, maintenance does.
pub(crate) async fn discard(store: &dyn Store, files: &[Attachment]) {
    let keys: Vec<_> = files.iter().map(|file| file.blob.clone()).collect();
    if !keys.is_empty()
        && let Err(error) = store.delete_blobs(&keys).await
    {
        tracing::warn!(%error, ?keys, "cannot remove attachments that are no longer needed");
    }
}

/// Removes the files of `run`, which has ended, unless its input is in the transcript.
pub(crate) fn discard_later(store: &Arc<dyn Store>, run: &Run) {
    let attachments = run.request.input.attachments.iter();
    let keys: BTreeSet<_> = attachments.map(|file| file.blob.clone()).collect();
    if keys.is_empty() {
        return;
    }
    let store = store.clone();
    let session = run.session.clone();
    tokio::spawn(async move {
        if let Err(error) = files::discard_unreferenced(&*store, &session, keys).await {
            tracing::warn!(%error, %session, "cannot remove attachments that are no longer needed");
        }
    });
}

/// Stores `file`, which `run` has made.
pub(crate) async fn put_output(
    sessions: &Sessions,
    run: &RunKey,
    file: &OutputFile,
) -> Result<Attachment, StoreError> {
    let key = format!("outbound/{}", uuid::Uuid::new_v4());
    files::put_output(&sessions.store, run, &key, file.bytes.clone(), sessions.now()).await?;
    Ok(Attachment::new(key, &file.mime_type, file.bytes.len() as u64)
        .name(text::preview(&file.name, 255)))
}
