//! What a skill needs of its machine, and the variables that it is given.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cheliped_plugin::Secrets;
use cheliped_types::Token;

use super::config::{Machine, SkillEntry, SkillsConfig};
use super::manifest::{Metadata, Requirements};

const SECRET_ENDINGS: [&str; 8] =
    ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASS", "PIN", "CREDENTIALS", "COOKIE"];
/// Anything shorter would be masked all over ordinary output.
const MIN_SECRET_CHARS: usize = 4;
/// From here on, a value is taken for a secret whatever its name.
const LONG_CHARS: usize = 16;

pub(super) type Variables = BTreeMap<String, Token>;

/// The variables that `entry` gives to the skill with `metadata`.
pub(super) fn configured(entry: &SkillEntry, metadata: &Metadata) -> Variables {
    let sole = metadata.requires.env.first().filter(|_| metadata.requires.env.len() == 1);
    let primary = metadata.primary_env.as_ref().or(sole).cloned().zip(entry.api_key.clone());
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let all = primary.into_iter().chain(entry.env.clone());
    all.filter(|(name, value)| is_name(name) && !value.expose().trim().is_empty()).collect()
}

/// What `machine` lacks for the skill with `metadata`. Blocks.
pub(super) fn lacks(
    metadata: &Metadata,
    machine: &Machine,
    own_programs: &Path,
    has_variable: impl Fn(&str) -> bool,
) -> Requirements {
    let system = match std::env::consts::OS {
        "macos" => "darwin",
        "windows" => "win32",
        other => other,
    };
    if !metadata.os.is_empty() && !metadata.os.iter().any(|it| it.eq_ignore_ascii_case(system)) {
        return Requirements { os: metadata.os.clone(), ..Requirements::default() };
    }
    if metadata.always {
        return Requirements::default();
    }
    let folders = || machine.program_dirs.iter().map(PathBuf::as_path).chain([own_programs]);
    let has = |name: &String| !name.contains('/') && folders().any(|it| is_program(&it.join(name)));
    let needs = &metadata.requires;
    let absent = |names: &[String], has: &dyn Fn(&String) -> bool| {
        names.iter().filter(|name| !has(name)).cloned().collect()
    };
    Requirements {
        bins: absent(&needs.bins, &has),
        any_bins: if needs.any_bins.iter().any(has) { Vec::new() } else { needs.any_bins.clone() },
        env: absent(&needs.env, &|name| has_variable(name)),
        config: absent(&needs.config, &|path| machine.settings.contains(path)),
        os: Vec::new(),
    }
}

/// What is lacking, in words for the owner.
pub(super) fn in_words(lacks: &Requirements) -> Vec<String> {
    let one_of = |names: &[String]| (!names.is_empty()).then(|| names.join(" or "));
    (lacks.bins.iter().cloned().chain(one_of(&lacks.any_bins)))
        .map(|name| format!("it needs the program {name}"))
        .chain(lacks.env.iter().map(|name| format!("it needs the variable {name}")))
        .chain(lacks.config.iter().map(|path| format!("it needs the setting {path}")))
        .chain(one_of(&lacks.os).map(|systems| format!("it runs only on {systems}")))
        .collect()
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&found) & 0o111 == 0 {
            return false;
        }
        found.is_file()
    })
}

/// Gives commands `variables`, unless the turn may have none. All keys in `config` are masked too,
/// since a command may have left one in a file.
pub(super) fn secrets(variables: Option<Variables>, config: &SkillsConfig) -> Secrets {
    let entries = config.entries.values();
    let named = variables.iter().chain([&config.machine.variables]).flatten();
    let named = named.chain(entries.clone().flat_map(|entry| &entry.env));
    let keys = entries.filter_map(|entry| Some(("apiKey", entry.api_key.as_ref()?)));
    // Whoever lacks a short key could find it by printing guesses until one is masked.
    let min_chars = if variables.is_some() { MIN_SECRET_CHARS } else { LONG_CHARS };
    let is_secret = |(name, value): &(&str, &Token)| {
        let (name, value) = (name.to_uppercase(), value.expose().trim());
        let chars = value.chars().count();
        let is_named_so = SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending));
        (is_named_so && chars >= min_chars && value.parse::<bool>().is_err())
            || (chars >= LONG_CHARS && !value.starts_with('/'))
    };
    let hidden = named.map(|(name, value)| (name.as_str(), value)).chain(keys).filter(is_secret);
    Secrets::new(variables.clone().unwrap_or_default(), hidden)
}
