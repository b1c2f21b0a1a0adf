//! Which conversation a mail belongs to.

use std::fmt;

use cheliped_store::digest::digest;
use cheliped_types::text;

use super::address::Address;

const KEY_BYTES: usize = 12;
const SESSION_BYTES: usize = 8;
const MAX_SUBJECT_CHARS: usize = 200;
/// What mail programs put before the subject of a reply.
const REPLY_MARKS: [&str; 5] = ["re", "aw", "sv", "antw", "回复"];

/// A route holds it as its root, a space and its subject, which is all that a reply needs.
pub(super) struct Thread {
    /// The id of the first mail.
    pub(super) root: String,
    /// Without `Re:`.
    pub(super) subject: String,
}

impl Thread {
    pub(super) fn new(root: &str, mut subject: &str) -> Self {
        while let Some((mark, rest)) = subject.split_once(':')
            && REPLY_MARKS.contains(&&*mark.trim().to_lowercase())
        {
            subject = rest;
        }
        Self { root: root.into(), subject: text::preview(subject.trim(), MAX_SUBJECT_CHARS) }
    }

    pub(super) fn parse(thread_id: &str) -> Option<Self> {
        let (root, subject) = thread_id.split_once(' ').unwrap_or((thread_id, ""));
        is_message_id(root).then(|| Self::new(root, subject))
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.root, self.subject)
    }
}

/// Whether `id` can stand between the brackets of a header.
pub(super) fn is_message_id(id: &str) -> bool {
    (1..=500).contains(&id.len()) && id.chars().all(|c| c.is_ascii_graphic() && !"<>".contains(c))
}

/// The name of the session for the thread that starts at `root`. Some mail programs name only the
/// mail that they answer, so the id of each of ours holds its session.
pub(super) fn session(root: &str) -> String {
    let is_digest =
        |part: &str, bytes| part.len() == 2 * bytes && part.chars().all(|c| c.is_ascii_hexdigit());
    match root.split_once(".cheliped@").and_then(|(ours, _)| ours.split_once('.')) {
        Some((key, session)) if is_digest(key, KEY_BYTES) && is_digest(session, SESSION_BYTES) => {
            session.into()
        }
        _ => digest(&[root], SESSION_BYTES),
    }
}

/// The id of the mail that `from` sends under `key`, which is the same at each try.
pub(super) fn message_id(key: &str, thread: Option<&Thread>, from: &Address) -> String {
    let session = session(thread.map_or(key, |thread| &thread.root));
    format!("{}.{session}.cheliped@{}", digest(&[key], KEY_BYTES), from.domain)
}
