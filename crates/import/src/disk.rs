//! Reading folders and JSON files that may be missing. Everything here blocks.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use serde::de::DeserializeOwned;

use crate::ImportError;

/// Returns the names in `folder`, sorted. A missing folder has none.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>, ImportError> {
    let list = || -> io::Result<BTreeSet<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    };
    match list() {
        Ok(names) => Ok(names.into_iter().collect()),
        Err(_) if !folder.is_dir() => Ok(Vec::new()),
        Err(error) => Err(ImportError::file(folder, error)),
    }
}

/// Parses the JSON file at `path`, or returns `None` if it is missing.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, ImportError> {
    if !path.exists() {
        return Ok(None);
    }
    let text = fs::read_to_string(path).map_err(|error| ImportError::file(path, error))?;
    let value = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    value.map(Some).map_err(|error| ImportError::file(path, error))
}
