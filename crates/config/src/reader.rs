//! Reads a file into types, and keeps track of the keys that none of them has.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Mistake;
use crate::path::KeyPath;
use crate::schema::Schema;

pub(crate) struct Reader<'a> {
    pub(crate) tree: &'a Value,
    /// The keys that no type has read so far.
    pub(crate) ignored: Vec<KeyPath>,
    /// The types that have been read so far.
    pub(crate) schema: Schema,
}

impl<'a> Reader<'a> {
    /// Reads the whole of `tree` as a `T`.
    pub(crate) fn first<T: DeserializeOwned>(tree: &'a Value) -> Result<(T, Self), Mistake> {
        let Parsed { value, unread } = parse(tree, &KeyPath::default());
        let mut schema = Schema::default();
        schema.add::<T>(KeyPath::default());
        Ok((value?, Self { tree, ignored: unread, schema }))
    }

    /// Reads `section` once more, as a `T`. A key of it stays ignored only if every type passes it by.
    pub(crate) fn more<T: DeserializeOwned + Default>(
        &mut self,
        section: &KeyPath,
    ) -> Result<T, Mistake> {
        if section.find(self.tree).is_none() { Ok(T::default()) } else { self.required(section) }
    }

    /// Does what [`more`](Self::more) does, but fails if `section` is absent.
    pub(crate) fn required<T: DeserializeOwned>(
        &mut self,
        section: &KeyPath,
    ) -> Result<T, Mistake> {
        let Parsed { value, unread } =
            parse(section.find(self.tree).unwrap_or(&Value::Null), section);
        self.record::<T>(section, unread);
        value
    }

    /// Notes that a `T` has read all of `section` but the keys in `unread`.
    pub(crate) fn record<T: DeserializeOwned>(&mut self, section: &KeyPath, unread: Vec<KeyPath>) {
        narrow(&mut self.ignored, unread, section);
        self.schema.add::<T>(section.clone());
    }
}

/// The outcome of reading a section as a `T`.
pub(crate) struct Parsed<T> {
    pub(crate) value: Result<T, Mistake>,
    /// The keys that `T` does not have, as far as it got.
    pub(crate) unread: Vec<KeyPath>,
}

/// Reads `section`, which is at `root`.
pub(crate) fn parse<T: DeserializeOwned>(section: &Value, root: &KeyPath) -> Parsed<T> {
    let mut unread = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| unread.push(root.join(&KeyPath::from(&path)));
    let value =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(section, &mut note));
    let value = value.map_err(|error| {
        Mistake::new(root.join(&error.path().into()), without_value(&error.inner().to_string()))
    });
    Parsed { value, unread }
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

/// Rewords a type error without its value, since a secret in the wrong place is still a secret.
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
