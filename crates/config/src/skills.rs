//! The `skills` section, and what skills can count on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cheliped_worker::WorkerConfig;
use serde_json::Value;

use crate::Environment;

/// Makes the folders of skills absolute, and tells them of the machine. Call it last, since what the
/// gateway has not read of `environment` by then is left to commands.
pub(crate) fn complete(
    worker: &mut WorkerConfig,
    tree: &Value,
    folder: &Path,
    state_dir: &Path,
    program_dirs: &[PathBuf],
    environment: &Environment,
) {
    worker.skill_dirs.extend(["~/.agents/skills".into(), state_dir.join("skills")]);
    let skills = &mut worker.skills;
    let lists = [
        &mut worker.skill_dirs,
        &mut skills.load.extra_dirs,
        &mut skills.load.allow_symlink_targets,
    ];
    lists.into_iter().flatten().for_each(|path| *path = environment.resolve(folder, path));
    let machine = &mut skills.machine;
    if let Some(path) = environment.get("PATH") {
        machine.program_dirs = std::env::split_paths(path).collect();
    }
    machine.program_dirs.extend_from_slice(program_dirs);
    (machine.variables, machine.on_request) = environment.variables.for_skills();
    add_set_keys(tree, "", &mut machine.settings);
}

/// Adds the paths under `section` whose values JavaScript takes for true.
fn add_set_keys(section: &Value, prefix: &str, paths: &mut BTreeSet<String>) {
    for (key, value) in section.as_object().into_iter().flatten() {
        if !(value.is_null() || *value == false || *value == 0 || *value == "") {
            paths.insert(format!("{prefix}{key}"));
            add_set_keys(value, &format!("{prefix}{key}."), paths);
        }
    }
}
