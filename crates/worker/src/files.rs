//! The contents of a conversation's attachments, as far as models are shown them.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use cheliped_types::{Attachment, ModelRef, Note};

use crate::{BoxError, Host, HostError, Image, OutputFile};

/// The largest text file that a model is shown.
const MAX_TEXT_FILE_BYTES: u64 = 32 << 10;
/// The most text files that a turn reads.
const MAX_TEXT_FILES: usize = 640;
/// For the images of the turn itself.
const OWN: Room = Room { images: 32, bytes: 20 << 20 };
/// For those of earlier turns. Every request repeats them, and the model has answered them already.
const EARLIER: Room = Room { images: 8, bytes: 1 << 20 };

#[derive(Clone, Copy)]
struct Room {
    images: usize,
    bytes: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Files {
    /// By the original's blob, as are all of these.
    texts: HashMap<String, Bytes>,
    images: HashMap<String, Image>,
    /// `None` for an image that cannot be scaled.
    copies: HashMap<String, Option<Attachment>>,
    /// Where attachments are in the workspace.
    paths: HashMap<String, String>,
    pub(crate) refused: HashMap<ModelRef, HashSet<String>>,
}

impl Files {
    pub(crate) fn heed(&mut self, note: &Note) {
        match note {
            Note::Saved { blob, path } => drop(self.paths.insert(blob.clone(), path.clone())),
            Note::Scaled { blob, copy } => drop(self.copies.insert(blob.clone(), copy.clone())),
            _ => {}
        }
    }

    pub(crate) fn text(&self, file: &Attachment) -> Option<&Bytes> {
        self.texts.get(&file.blob)
    }

    pub(crate) fn image(&self, file: &Attachment, model: &ModelRef) -> Option<&Image> {
        let is_refused = self.refused.get(model).is_some_and(|blobs| blobs.contains(&file.blob));
        self.images.get(&file.blob).filter(|_| !is_refused)
    }

    pub(crate) fn path(&self, file: &Attachment) -> Option<&String> {
        self.paths.get(&file.blob)
    }

    /// Holds as many of the `attached` files as there is room for. They come newest first, each with
    /// whether it is the turn's own. Returns a note for each image that it has scaled.
    pub(crate) async fn fetch(
        &mut self,
        host: &dyn Host,
        attached: Vec<(Attachment, bool)>,
    ) -> Result<Vec<Note>, HostError> {
        let (images, others): (Vec<_>, Vec<_>) =
            attached.into_iter().partition(|(file, _)| file.is_image());
        let texts = others
            .into_iter()
            .map(|(file, _)| file)
            .filter(|file| file.mime_type.starts_with("text/") && file.size <= MAX_TEXT_FILE_BYTES);
        for file in Vec::from_iter(texts.take(MAX_TEXT_FILES)) {
            if !self.texts.contains_key(&file.blob) {
                self.texts.extend(host.blob(&file.blob).await?.map(|bytes| (file.blob, bytes)));
            }
        }

        let mut held = std::mem::take(&mut self.images);
        let (mut own, mut earlier, mut notes) = (OWN, EARLIER, Vec::new());
        for (file, is_own) in images {
            let room = if is_own { &mut own } else { &mut earlier };
            if room.images == 0 {
                continue;
            }
            let image = match held.remove(&file.blob) {
                Some(image) => Some(image),
                None => self.load(host, &file, &mut notes).await?,
            };
            let Some(image) = image else { continue };
            // The last may overrun the bytes, so that the newest is shown whatever its size.
            room.bytes = room.bytes.saturating_sub(image.bytes.len() as u64);
            room.images = if room.bytes == 0 { 0 } else { room.images - 1 };
            self.images.insert(file.blob, image);
        }
        Ok(notes)
    }

    async fn load(
        &self,
        host: &dyn Host,
        file: &Attachment,
        notes: &mut Vec<Note>,
    ) -> Result<Option<Image>, HostError> {
        let known = self.copies.get(&file.blob);
        let shown = known.and_then(Option::as_ref).unwrap_or(file);
        let Some(bytes) = host.blob(&shown.blob).await? else { return Ok(None) };
        let mut image = Image::new(&shown.mime_type, bytes);
        if known.is_some() {
            return Ok(Some(image));
        }
        let copy = match fit(image.bytes.clone()).await {
            Ok(None) => return Ok(Some(image)),
            Ok(Some(jpeg)) => {
                let jpeg = OutputFile::new("scaled.jpg", "image/jpeg", jpeg);
                image = Image::new(&jpeg.mime_type, jpeg.bytes.clone());
                Some(host.put_file(&jpeg).await?)
            }
            // The provider may read it all the same, and its refusal is repaired.
            Err(error) => {
                tracing::warn!(blob = file.blob, %error, "cannot scale an image");
                None
            }
        };
        notes.push(Note::Scaled { blob: file.blob.clone(), copy });
        Ok(Some(image))
    }
}

#[cfg(feature = "images")]
async fn fit(bytes: Bytes) -> Result<Option<Vec<u8>>, BoxError> {
    tokio::task::spawn_blocking(move || cheliped_images::fit(&bytes)).await?
}

#[cfg(not(feature = "images"))]
async fn fit(_: Bytes) -> Result<Option<Vec<u8>>, BoxError> {
    Ok(None)
}
