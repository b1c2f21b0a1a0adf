//! The workspace's files that tell an agent who it is and what it knows.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cheliped_types::{Bootstrap, text};

use crate::{Turn, WorkerConfig, folder, text_files};

/// The files that say who the agent is, and are the same for everyone.
pub(super) const ROLE: [&str; 3] = ["AGENTS.md", "SOUL.md", "IDENTITY.md"];
/// The files that are about a person, so a guest has their own.
const NOTES: [&str; 3] = ["USER.md", "BOOTSTRAP.md", "MEMORY.md"];
const MAX_USER_CHARS: usize = 4000;

/// Texts by the names of their files.
pub(super) type Texts = BTreeMap<String, String>;

/// The files that one turn's prompt takes in, and where they are.
pub(super) struct Sources {
    /// The agent's workspace, which has the role.
    pub(super) workspace: PathBuf,
    /// The principal's folder, which has the notes.
    pub(super) own: PathBuf,
    names: Vec<&'static str>,
    max_chars_each: usize,
    max_chars: usize,
    marks_missing: bool,
}

impl Sources {
    /// `None` if the turn has no workspace.
    pub(super) fn of(config: &WorkerConfig, turn: &Turn) -> Option<Self> {
        let workspace = turn.spec.workspace.clone()?;
        let names = if turn.spec.bootstrap == Bootstrap::Lightweight {
            Vec::new()
        } else if turn.session.kind() == cheliped_sessions::SessionKind::Subagent {
            vec!["AGENTS.md"]
        } else if turn.may_show_notes() {
            [ROLE, NOTES].concat()
        } else {
            ROLE.to_vec()
        };
        let limits = turn.spec.limits;
        Some(Self {
            own: folder::working_folder(&turn.principal, &turn.spec)?,
            workspace,
            names,
            max_chars_each: limits.bootstrap_max_chars.unwrap_or(config.bootstrap_max_chars),
            max_chars: limits.bootstrap_total_max_chars.unwrap_or(config.bootstrap_total_max_chars),
            marks_missing: !config.skip_bootstrap,
        })
    }

    /// Reads the start of each file that exists. Blocks.
    pub(super) fn read(&self) -> Texts {
        // Enough bytes for one character more than the cap.
        let max_bytes = self.max_chars_each.saturating_add(2).saturating_mul(4);
        let read = |&name: &&str| {
            let root = if ROLE.contains(&name) { &self.workspace } else { &self.own };
            Some((name.to_owned(), text_files::read(root, Path::new(name), max_bytes)?))
        };
        self.names.iter().filter_map(read).collect()
    }

    pub(super) fn sections(&self, mut texts: Texts) -> Vec<String> {
        let mut left = self.max_chars;
        let section = |&name: &&str| {
            let Some(whole) = texts.remove(name) else {
                return (name == "AGENTS.md" && self.marks_missing)
                    .then(|| format!("# {name}\n[The workspace does not have this file.]"));
            };
            let own_cap = if name == "USER.md" { MAX_USER_CHARS } else { usize::MAX };
            let whole = whole.trim_end();
            let kept = text::prefix(whole, left.min(self.max_chars_each).min(own_cap));
            left -= kept.chars().count();
            let is_cut = kept.len() < whole.len();
            let notice = if is_cut { "\n[Cut here. Read the file for the rest.]" } else { "" };
            (!whole.is_empty()).then(|| format!("# {name}\n{kept}{notice}"))
        };
        self.names.iter().filter_map(section).collect()
    }
}
