use std::fmt;

use serde_json::Value;

/// The place of a setting in a configuration.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct KeyPath(pub(crate) Vec<Step>);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

impl KeyPath {
    /// Returns the path whose keys are between the dots of `keys`.
    pub(crate) fn dotted(keys: &str) -> Self {
        Self(
            keys.split('.')
                .filter(|key| !key.is_empty())
                .map(|key| Step::Key(key.into()))
                .collect(),
        )
    }

    /// Says whether `steps` are this path, in which `*` stands for any key or index.
    pub(crate) fn is_pattern_of(&self, steps: &[Step]) -> bool {
        self.0.len() == steps.len()
            && self.0.iter().zip(steps).all(|(part, step)| part == step || part.is_key("*"))
    }

    /// Takes the key at this path out of `tree`, and returns its value.
    pub(crate) fn remove(&self, tree: &mut Value) -> Option<Value> {
        let (Step::Key(key), section) = self.0.split_last()? else { return None };
        Self(section.into()).find_mut(tree)?.as_object_mut()?.remove(key)
    }

    pub(crate) fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.into()))
    }

    pub(crate) fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub(crate) fn join(&self, inner: &Self) -> Self {
        Self([self.0.as_slice(), &inner.0].concat())
    }

    pub(crate) fn starts_with(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    pub(crate) fn find<'a>(&self, tree: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(tree, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
        })
    }

    pub(crate) fn find_mut<'a>(&self, tree: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(tree, |value, step| match step {
            Step::Key(key) => value.get_mut(key),
            Step::Index(index) => value.get_mut(index),
        })
    }

    /// Returns the values in `tree` at a dotted `pattern`, in which `*` is any key or index.
    pub(crate) fn matches<'a>(pattern: &str, tree: &'a mut Value) -> Vec<(Self, &'a mut Value)> {
        pattern.split('.').fold(vec![(Self::default(), tree)], |found, part| {
            let fits = |path: &Self| part == "*" || path.0.last() == Some(&Step::Key(part.into()));
            let children = found.into_iter().flat_map(|(path, value)| path.children(value));
            children.filter(|(path, _)| fits(path)).collect()
        })
    }

    /// Puts `value` at this path, if the object or the list that it belongs in exists.
    pub(crate) fn set(&self, tree: &mut Value, value: Value) {
        let Some((last, section)) = self.0.split_last() else { return };
        match (last, Self(section.into()).find_mut(tree)) {
            (Step::Key(key), Some(Value::Object(members))) => {
                _ = members.insert(key.clone(), value)
            }
            (Step::Index(index), Some(items)) => _ = items.get_mut(index).map(|item| *item = value),
            _ => {}
        }
    }

    /// Puts `value` at this path, with the objects on the way, unless something else is there.
    pub(crate) fn insert(&self, tree: &mut Value, value: Value) -> bool {
        let place = self.0.iter().try_fold(tree, |section, step| {
            let Step::Key(key) = step else { return None };
            if section.is_null() {
                *section = Value::Object(Default::default());
            }
            Some(section.as_object_mut()?.entry(key).or_insert(Value::Null))
        });
        place.filter(|place| place.is_null()).map(|place| *place = value).is_some()
    }

    /// Returns the members or elements of `value`, which is at this path, each with its own path.
    pub(crate) fn children<'a>(&self, value: &'a mut Value) -> Vec<(Self, &'a mut Value)> {
        match value {
            Value::Object(members) => {
                members.iter_mut().map(|(key, child)| (self.key(key), child)).collect()
            }
            Value::Array(items) => items
                .iter_mut()
                .enumerate()
                .map(|(index, child)| (self.then(Step::Index(index)), child))
                .collect(),
            _ => Vec::new(),
        }
    }
}

impl Step {
    pub(crate) fn is_key(&self, name: &str) -> bool {
        matches!(self, Self::Key(key) if key == name)
    }
}

impl<const N: usize> From<[&str; N]> for KeyPath {
    fn from(keys: [&str; N]) -> Self {
        Self(keys.map(|key| Step::Key(key.into())).into())
    }
}

impl From<&serde_ignored::Path<'_>> for KeyPath {
    fn from(path: &serde_ignored::Path<'_>) -> Self {
        use serde_ignored::Path;
        match path {
            Path::Root => Self::default(),
            Path::Seq { parent, index } => Self::from(*parent).then(Step::Index(*index)),
            Path::Map { parent, key } => Self::from(*parent).key(key),
            Path::Some { parent }
            | Path::NewtypeStruct { parent }
            | Path::NewtypeVariant { parent } => Self::from(*parent),
        }
    }
}

impl From<&serde_path_to_error::Path> for KeyPath {
    fn from(path: &serde_path_to_error::Path) -> Self {
        use serde_path_to_error::Segment;
        let steps = path.iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(Step::Index(*index)),
            Segment::Map { key } => Some(Step::Key(key.clone())),
            Segment::Enum { .. } | Segment::Unknown => None,
        });
        Self(steps.collect())
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) if depth == 0 => f.write_str(key),
            Step::Key(key) => write!(f, ".{key}"),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}
