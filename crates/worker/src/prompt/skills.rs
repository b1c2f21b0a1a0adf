//! Skills: folders with a `SKILL.md`. The prompt lists them, and the model reads one when it needs it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cheliped_types::{Skill, TurnSpec, text};

use super::files;
use crate::WorkerConfig;

const PROVIDED: &str = ".skills";
const MAX_SKILLS: usize = 150;
const MAX_FRONT_MATTER_BYTES: usize = 8 << 10;

/// Which skills a turn is offered.
pub(super) struct Filter {
    /// `None` allows all.
    allowed: Option<Vec<String>>,
    disabled: Vec<String>,
}

impl Filter {
    pub(super) fn new(config: &WorkerConfig, spec: &TurnSpec) -> Self {
        Self { allowed: spec.allowed_skills.clone(), disabled: config.disabled_skills.clone() }
    }

    /// Says whether to offer the skill `name`, whose file in `folder` starts with `head`.
    fn offers(&self, name: &str, folder: &str, head: &str) -> bool {
        let metadata = field(head, "metadata").unwrap_or_default();
        let keys = [Some(name), Some(folder), skill_key(&metadata)];
        let is_for_people = field(head, "disable-model-invocation")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"));
        !is_for_people
            && !self.disabled.iter().any(|key| keys.contains(&Some(key)))
            && self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(|it| it == name))
    }
}

/// Finds the name under which a skill asks to be configured. `metadata` may be JSON5 or YAML.
fn skill_key(metadata: &str) -> Option<&str> {
    let (_, value) = metadata.split_once("skillKey")?.1.split_once(':')?;
    value.split([' ', '"', '\'', ',', '}']).find(|word| !word.is_empty())
}

pub(super) fn section(workspace: &Path, shared: &[PathBuf], filter: &Filter) -> Option<String> {
    let own = ["skills", ".agents/skills", PROVIDED].map(|folder| (workspace, Path::new(folder)));
    let mut found = BTreeMap::new();
    for (root, parent) in
        own.into_iter().chain(shared.iter().map(|folder| (folder.as_path(), Path::new(""))))
    {
        for folder in files::folders(&root.join(parent)) {
            let file = parent.join(&folder).join("SKILL.md");
            let Some(head) = files::read(root, &file, MAX_FRONT_MATTER_BYTES) else { continue };
            let Some(description) = field(&head, "description") else { continue };
            let location = if root == workspace { file } else { root.join(file) };
            let name = field(&head, "name").unwrap_or_else(|| folder.clone());
            let is_offered = filter.offers(&name, &folder, &head);
            // A skill that is left out still hides the later ones of its name.
            found.entry(name).or_insert(is_offered.then_some((description, location)));
        }
    }
    let found: Vec<_> = found.into_iter().filter_map(|(name, it)| Some((name, it?))).collect();
    let lines = found.iter().take(MAX_SKILLS).map(|(name, (description, location))| {
        format!(
            "\n- {}: {} ({})",
            text::preview(name, 64),
            text::preview(description, 1024),
            location.display()
        )
    });
    (!found.is_empty()).then(|| {
        format!(
            "# Skills\nWhen one fits the task, read its file first.{}",
            lines.collect::<String>()
        )
    })
}

/// A top-level field of YAML front matter, on one line: plain, quoted, or continued on indented lines.
fn field(file: &str, name: &str) -> Option<String> {
    let mut lines = file
        .trim_start()
        .strip_prefix("---")?
        .lines()
        .skip(1)
        .take_while(|line| line.trim_end() != "---");
    let first = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?.trim();
    let first =
        Some(first).filter(|first| !matches!(first.trim_end_matches(['-', '+']), ">" | "|"));
    let more = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let value =
        first.into_iter().chain(more).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let unquoted =
        ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some(unquoted.unwrap_or(&value).to_owned()).filter(|value| !value.is_empty())
}

/// Makes `.skills` hold exactly `skills`, apart from those whose names could not be a folder's.
pub(super) fn install(workspace: &Path, skills: &[Skill]) -> io::Result<()> {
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
    for stale in files::folders(&root).iter().filter(|name| !wanted.contains_key(name.as_str())) {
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
