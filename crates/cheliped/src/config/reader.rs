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

/// Keeps, inside `section`, only what was `ignored` before and is `unread` by a further type too.
fn narrow(ignored: &mut Vec<KeyPath>, unread: Vec<KeyPath>, section: &KeyPath) {
    let is_within =
        |path: &KeyPath, others: &[KeyPath]| others.iter().any(|it| path.starts_with(it));
    let inner: Vec<_> = (unread.iter())
        .filter(|path| is_within(path, ignored) && !ignored.contains(path))
        .cloned()
        .collect();
    ignored.retain(|path| !path.starts_with(section) || is_within(path, &unread));
    ignored.extend(inner);
}

/// A secret in the wrong place is still a secret.
fn without_value(problem: &str) -> String {
    match problem.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((found, expected)) => {
            let expected = match expected {
                "u16" | "u32" | "u64" | "usize" | "i8" => "a whole number",
                "a nonzero u64" => "a whole number above 0",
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
