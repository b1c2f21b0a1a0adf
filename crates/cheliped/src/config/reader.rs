//! Reads a file into types, and keeps track of the keys that none of them has.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::Mistake;
use super::path::KeyPath;

pub(super) struct Reader<'a> {
    tree: &'a Value,
    pub(super) ignored: Vec<KeyPath>,
}

impl<'a> Reader<'a> {
    /// Reads the whole of `tree` as a `T`.
    pub(super) fn first<T: DeserializeOwned>(tree: &'a Value) -> Result<(T, Self), Mistake> {
        let (value, ignored) = read(tree, &KeyPath::default())?;
        Ok((value, Self { tree, ignored }))
    }

    /// Reads `section` once more, as a `T`. A key of it stays ignored only if every type passes it by.
    pub(super) fn more<T: DeserializeOwned + Default>(
        &mut self,
        section: &KeyPath,
    ) -> Result<T, Mistake> {
        let Some(found) = section.find(self.tree) else { return Ok(T::default()) };
        let (value, unread) = read(found, section)?;
        narrow(&mut self.ignored, unread, section);
        Ok(value)
    }
}

/// Reads `section`, which is at `root`, and lists the keys in it that `T` does not have.
pub(super) fn read<T: DeserializeOwned>(
    section: &Value,
    root: &KeyPath,
) -> Result<(T, Vec<KeyPath>), Mistake> {
    let mut ignored = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| ignored.push(root.join(&KeyPath::from(&path)));
    let value =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(section, &mut note));
    let value = value.map_err(|error| {
        Mistake::new(root.join(&error.path().into()), without_value(&error.inner().to_string()))
    })?;
    Ok((value, ignored))
}

/// Takes from `ignored` the keys of `section` that a further type has read, and adds what that
/// type left `unread` inside them.
fn narrow(ignored: &mut Vec<KeyPath>, unread: Vec<KeyPath>, section: &KeyPath) {
    let is_own_key =
        |path: &KeyPath| path.starts_with(section) && path.0.len() == section.0.len() + 1;
    ignored.retain(|path| !is_own_key(path) || unread.contains(path));
    ignored.extend(unread.into_iter().filter(|path| !is_own_key(path)));
}

/// A secret in the wrong place is still a secret.
fn without_value(problem: &str) -> String {
    match problem.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((found, expected)) => {
            let expected = match expected {
                "u16" | "u32" | "u64" | "usize" | "i8" => "a whole number",
                "f64" => "a number",
                section if section.starts_with("struct ") => "an object",
                other => other,
            };
            format!(
                "expected {expected}, found {}",
                found.split([' ', '`']).next().unwrap_or_default()
            )
        }
        None => problem.into(),
    }
}
