//! Keeping the skills that come with a turn in the workspace.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use cheliped_types::Skill;

use super::find::PROVIDED;
use crate::text_files;

/// Makes `.skills` hold exactly `skills`, apart from those whose names could not be a folder's.
pub(crate) fn install(workspace: &Path, skills: &[Skill]) -> io::Result<()> {
    let is_plain = |name: &str| {
        !matches!(name, "" | "." | "..")
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let named = skills.iter().filter_map(|skill| {
        Some((skill.name.trim().rsplit('/').next().filter(|name| is_plain(name))?, &skill.content))
    });
    let wanted: BTreeMap<_, _> = named.collect();

    let root = workspace.join(PROVIDED);
    for path in wanted
        .keys()
        .flat_map(|name| [root.join(name), root.join(name).join("SKILL.md")])
        .chain([root.clone()])
    {
        if path.is_symlink() {
            return Err(io::Error::other(format!("{} is a link", path.display())));
        }
    }
    for stale in
        text_files::folders(&root).iter().filter(|name| !wanted.contains_key(name.as_str()))
    {
        fs::remove_dir_all(root.join(stale))?;
    }
    for (name, content) in wanted {
        let file = root.join(name).join("SKILL.md");
        if fs::read(&file).ok().as_deref() != Some(content.as_bytes()) {
            fs::create_dir_all(root.join(name))?;
            fs::write(file, content)?;
        }
    }
    Ok(())
}
