//! What is kept of a configuration to tell when its files change, and which settings then differ.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use serde_json::Value;

const DEPTH: usize = 3;

/// A configuration's files, and a hash of each of its settings. It holds no value, and so no secret.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    /// The file, whether or not it exists, and those that it includes or takes secrets from.
    pub files: Vec<PathBuf>,
    settings: BTreeMap<String, u64>,
}

impl Outline {
    pub(super) fn of(tree: &Value) -> Self {
        let mut outline = Self::default();
        outline.add(&mut Vec::new(), tree);
        outline
    }

    fn add<'a>(&mut self, path: &mut Vec<&'a str>, value: &'a Value) {
        let Some(members) = value.as_object().filter(|_| path.len() < DEPTH) else {
            let mut hasher = DefaultHasher::new();
            value.hash(&mut hasher);
            self.settings.insert(path.join("."), hasher.finish());
            return;
        };
        for (key, member) in members {
            path.push(key);
            self.add(path, member);
            path.pop();
        }
    }

    /// The settings that `other` adds, changes or lacks, such as `agents.defaults.model`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let keys = BTreeSet::from_iter(self.settings.keys().chain(other.settings.keys()));
        keys.into_iter()
            .filter(|key| self.settings.get(*key) != other.settings.get(*key))
            .cloned()
            .collect()
    }
}
