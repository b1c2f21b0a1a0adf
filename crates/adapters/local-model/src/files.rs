//! The files of a model's folder, as Hugging Face lays them out. Reading them blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::LoadError;

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const GENERATION_CONFIG: &str = "generation_config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const CHAT_TEMPLATE: &str = "chat_template.jinja";
pub(crate) const WEIGHTS_INDEX: &str = "model.safetensors.index.json";
const WEIGHTS: &str = "model.safetensors";

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, LoadError> {
    std::fs::read(path).map_err(LoadError::io(path))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, LoadError> {
    serde_json::from_slice(&read(path)?).map_err(|error| LoadError::damaged(path, error))
}

/// Turns the error for a file that does not exist into `None`.
pub(crate) fn optional<T>(read: Result<T, LoadError>) -> Result<Option<T>, LoadError> {
    match read {
        Err(LoadError::Io { error, .. }) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The names of the files that hold the weights: those that the index lists, or the usual one.
pub(crate) fn weights(folder: &Path) -> Result<BTreeSet<String>, LoadError> {
    let path = folder.join(WEIGHTS_INDEX);
    let Some(index) = optional(read_json::<Index>(&path))? else {
        return Ok([WEIGHTS.into()].into());
    };
    let check = |name: String| match is_plain(&name) {
        true => Ok(name),
        false => Err(LoadError::damaged(&path, format!("{name:?} is not a file name"))),
    };
    index.weight_map.into_values().map(check).collect()
}

/// Whether `name` is one step of a path or a URL, and cannot lead out of its folder.
pub(crate) fn is_plain(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    !name.is_empty() && !name.starts_with('.') && name.chars().all(is_allowed)
}

/// Does `work` on the files at `path` without holding up the runtime.
pub(crate) async fn in_background<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> Result<T, LoadError> + Send + 'static,
) -> Result<T, LoadError> {
    let owned = path.to_owned();
    let done = tokio::task::spawn_blocking(move || work(&owned)).await;
    done.map_err(|error| LoadError::io(path)(error.into()))?
}
