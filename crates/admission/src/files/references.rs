//! Finding the files that transcripts, runs and replies refer to.

use std::collections::BTreeSet;
use std::ops::Range;

use cheliped_sessions::{Audience, SessionKey, TranscriptEntry};
use cheliped_store::StoreError;
use cheliped_types::{Attachment, Media, Message, Note, ReplyPayload, RunKey};

use crate::Store;

const PAGE: u64 = 256;

/// What a whole transcript refers to, its earlier conversations included.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Contents {
    /// The keys of the session's own blobs.
    pub files: BTreeSet<String>,
    /// The runs that have written to the transcript.
    pub runs: BTreeSet<RunKey>,
}

impl Contents {
    /// Reads the transcript of `session`. Damaged entries are skipped, so that the session can
    /// still be deleted.
    pub async fn read(store: &dyn Store, session: &SessionKey) -> Result<Self, StoreError> {
        let end = store.session(session).await?.map_or(0, |state| state.value.log.end);
        let mut contents = Self::default();
        for range in pages(end) {
            for entry in Page::read(store, session, range).await?.entries {
                // A sub-agent may start with a copy of its parent's conversation.
                let is_copy = session.is_disposable()
                    && entry.run.is_none()
                    && entry.audience == Audience::Models;
                if !is_copy {
                    let files = in_message(&entry.message);
                    contents.files.extend(files.into_iter().map(|file| file.blob.clone()));
                }
                contents.runs.extend(entry.run);
            }
        }
        Ok(contents)
    }
}

/// The files that a session's transcript is not known to refer to.
pub(super) struct Lookup {
    pub(super) unreferenced: BTreeSet<String>,
    /// Files that an open run has, or that a damaged entry may have.
    pub(super) undecided: BTreeSet<String>,
}

pub(super) async fn look_up(
    store: &dyn Store,
    session: &SessionKey,
    files: BTreeSet<String>,
) -> Result<Lookup, StoreError> {
    // One snapshot has both, so an input that moves from a run to the transcript is seen in either.
    let snapshot = store.snapshot(session).await?;
    let inputs = snapshot.runs.iter().flat_map(|run| &run.request.input.attachments);
    let waiting: BTreeSet<_> = inputs.map(|file| file.blob.clone()).collect();
    let (mut undecided, mut unreferenced): (BTreeSet<_>, BTreeSet<_>) =
        files.into_iter().partition(|key| waiting.contains(key));

    let mut is_damaged = false;
    for range in pages(snapshot.session.map_or(0, |state| state.value.log.end)) {
        if unreferenced.is_empty() {
            break;
        }
        let page = Page::read(store, session, range).await?;
        is_damaged |= page.is_damaged;
        for file in page.entries.iter().flat_map(|entry| in_message(&entry.message)) {
            unreferenced.remove(&file.blob);
        }
    }
    if is_damaged {
        undecided.append(&mut unreferenced);
    }
    Ok(Lookup { unreferenced, undecided })
}

/// Unlike [`look_up`], this gives a damaged entry no benefit of the doubt.
pub(super) async fn has(
    store: &dyn Store,
    session: &SessionKey,
    key: &str,
) -> Result<bool, StoreError> {
    let snapshot = store.snapshot(session).await?;
    let mut inputs = snapshot.runs.iter().flat_map(|run| &run.request.input.attachments);
    if inputs.any(|file| file.blob == key) {
        return Ok(true);
    }
    for range in pages(snapshot.session.map_or(0, |state| state.value.log.end)) {
        let entries = Page::read(store, session, range).await?.entries;
        if entries.iter().flat_map(|entry| in_message(&entry.message)).any(|file| file.blob == key)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The keys of the blobs that go out with `payload`.
pub fn in_reply(payload: &ReplyPayload) -> impl Iterator<Item = String> {
    payload.media.iter().filter_map(|media| match media {
        Media::File(file) => Some(file.blob.clone()),
        _ => None,
    })
}

/// The files that `message` refers to.
pub fn in_message(message: &Message) -> Vec<&Attachment> {
    match message {
        Message::User(input) => input.attachments.iter().collect(),
        Message::ToolResult(result) => result.images.iter().chain(&result.files).collect(),
        Message::Note(Note::FlushStep(step)) => in_message(step),
        Message::Note(Note::Scaled { copy, .. }) => copy.iter().collect(),
        _ => Vec::new(),
    }
}

/// The positions before `end`, page by page and the newest first.
fn pages(end: u64) -> impl Iterator<Item = Range<u64>> {
    (0..end.div_ceil(PAGE)).rev().map(move |page| page * PAGE..end.min((page + 1) * PAGE))
}

/// The entries of a range that can be read.
struct Page {
    entries: Vec<TranscriptEntry>,
    is_damaged: bool,
}

impl Page {
    async fn read(
        store: &dyn Store,
        session: &SessionKey,
        range: Range<u64>,
    ) -> Result<Self, StoreError> {
        match store.transcript(session, range.clone()).await {
            Err(StoreError::Damaged(_)) => {}
            read => return Ok(Self { entries: read?, is_damaged: false }),
        }
        let mut entries = Vec::new();
        for position in range {
            match store.transcript(session, position..position + 1).await {
                Err(StoreError::Damaged(_)) => {}
                read => entries.extend(read?),
            }
        }
        Ok(Self { entries, is_damaged: true })
    }
}
