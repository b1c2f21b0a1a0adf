//! The files that a new workspace starts with. Everything here blocks.

use std::path::Path;
use std::{fs, io};

use crate::Config;

const FILES: [(&str, &str); 3] = [
    ("AGENTS.md", include_str!("AGENTS.md")),
    ("SOUL.md", include_str!("SOUL.md")),
    ("USER.md", include_str!("USER.md")),
];

impl Config {
    /// Writes `AGENTS.md`, `SOUL.md` and `USER.md` into each workspace that has no files yet, unless
    /// `agents.defaults.skipBootstrap` is set. Blocks.
    ///
    /// # Errors
    ///
    /// Fails if such a workspace cannot be written to.
    pub fn seed_workspaces(&self) -> io::Result<()> {
        if self.gateway.worker.skip_bootstrap {
            return Ok(());
        }
        for workspace in self.gateway.agents.workspaces() {
            fs::create_dir_all(&workspace)?;
            let mut names = fs::read_dir(&workspace)?.flatten().map(|entry| entry.file_name());
            // People often put their skills there before the first start.
            if names.all(|name| name == "skills" || name.to_string_lossy().starts_with('.')) {
                FILES.iter().try_for_each(|(name, text)| fs::write(workspace.join(name), text))?;
            }
        }
        Ok(())
    }
}

/// Says whether `file` is one that a workspace was started with, and has not been changed. Blocks.
pub fn is_starter(file: &Path) -> bool {
    let holds = |text: &str| fs::read(file).is_ok_and(|bytes| bytes == text.as_bytes());
    FILES.iter().any(|(name, text)| file.ends_with(name) && holds(text))
}
