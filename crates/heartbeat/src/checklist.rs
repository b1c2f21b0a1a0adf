//! The file `HEARTBEAT.md`, which lists what an agent checks.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tokio::io::AsyncReadExt;
use uuid::Uuid;

const MAX_BYTES: u64 = 256 << 10;

/// The file `HEARTBEAT.md` in an agent's workspace.
#[derive(Debug, Clone)]
pub struct Checklist {
    path: PathBuf,
}

impl Checklist {
    /// Names the checklist in `workspace`. The file need not exist.
    pub fn new(workspace: impl AsRef<Path>) -> Self {
        Self { path: workspace.as_ref().join("HEARTBEAT.md") }
    }

    /// Returns the first 256 KiB of the checklist, or `None` if it is missing, unreadable or not a
    /// regular file. Invalid UTF-8 becomes U+FFFD.
    pub async fn read(&self) -> Option<String> {
        // The agent can write here, so a link could lead to a secret, and a pipe would never end.
        tokio::fs::symlink_metadata(&self.path).await.ok().filter(Metadata::is_file)?;
        let file = tokio::fs::File::open(&self.path).await.ok()?;
        let mut bytes = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut bytes).await.ok()?;
        Some(String::from_utf8_lossy(&bytes).into())
    }

    /// Replaces the checklist with `text` atomically. A link is replaced and not followed.
    ///
    /// A replacement that has begun goes on even if the future is dropped.
    ///
    /// # Errors
    ///
    /// Fails if the workspace is missing or cannot be written to. The old file is then unchanged.
    pub async fn replace(&self, text: &str) -> io::Result<()> {
        let path = self.path.clone();
        let text = text.to_owned();
        tokio::task::spawn_blocking(move || replace_file(&path, &text)).await?
    }
}

fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let temporary = path.with_extension(Uuid::new_v4().to_string());
    let written = File::create_new(&temporary).and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        file.sync_all()
    });
    written.and_then(|()| fs::rename(&temporary, path)).inspect_err(|_| {
        let _ = fs::remove_file(&temporary);
    })
}

/// Returns true if `checklist` has only blank lines, headings, comments, fences and empty items.
pub fn is_blank_checklist(checklist: &str) -> bool {
    let mut pieces = checklist.trim_start_matches('\u{feff}').split("<!--");
    let first = pieces.next();
    let rest = pieces.map(|piece| piece.split_once("-->").map_or("", |(_, after)| after));
    let text: String = first.into_iter().chain(rest).collect();
    text.lines().map(str::trim).all(|line| {
        let title = line.trim_start_matches('#');
        let is_heading = title.len() < line.len() && (title.is_empty() || title.starts_with(' '));
        let item = line.trim_start_matches(['-', '*', '+']).trim();
        is_heading || line.starts_with("```") || ["", "[ ]", "[]", "[x]", "[X]"].contains(&item)
    })
}
