//! The workspace's files that tell an agent who it is and what it knows.

use std::path::Path;

use cheliped_protocol::text;

use super::files;

const MAX_USER_CHARS: usize = 4000;

#[derive(Clone, Copy)]
pub(super) struct Caps {
    pub(super) each: usize,
    pub(super) total: usize,
    pub(super) marks_missing: bool,
}

pub(super) fn sections(workspace: &Path, names: &[&str], caps: Caps) -> Vec<String> {
    let mut left = caps.total;
    let section = |&name: &&str| {
        let cap =
            left.min(if name == "USER.md" { caps.each.min(MAX_USER_CHARS) } else { caps.each });
        // Enough bytes for one character more than the cap.
        let Some(whole) =
            files::read(workspace, Path::new(name), cap.saturating_add(2).saturating_mul(4))
        else {
            return (name == "AGENTS.md" && caps.marks_missing)
                .then(|| format!("# {name}\n[The workspace does not have this file.]"));
        };
        let (whole, kept) = (whole.trim_end(), text::prefix(whole.trim_end(), cap));
        left -= kept.chars().count();
        let notice =
            if kept.len() < whole.len() { "\n[Cut here. Read the file for the rest.]" } else { "" };
        (!whole.is_empty()).then(|| format!("# {name}\n{kept}{notice}"))
    };
    names.iter().filter_map(section).collect()
}
