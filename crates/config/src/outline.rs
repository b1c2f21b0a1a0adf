//! What is kept of a configuration to tell when its files change, and which settings then differ.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use cheliped_types::Token;
use serde_json::Value;

use crate::path::KeyPath;

const DEPTH: usize = 3;

/// A configuration's files, and a hash of each of its settings. An outline holds no value, and so no secret.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    /// The file, whether or not it exists, and those that it includes or takes secrets from.
    pub files: Vec<PathBuf>,
    settings: BTreeMap<String, u64>,
}

impl Outline {
    pub(crate) fn of(tree: &Value) -> Self {
        let mut outline = Self::default();
        outline.add(&mut Vec::new(), tree);
        outline
    }

    /// Makes the setting at `key` differ whenever `secret`, which is in a file that it names, does.
    pub(crate) fn add_secret(&mut self, key: &KeyPath, secret: &Token) {
        let name = KeyPath(key.0.iter().take(DEPTH).cloned().collect()).to_string();
        let hash = self.settings.entry(name).or_default();
        let mut hasher = DefaultHasher::new();
        (*hash, secret.expose()).hash(&mut hasher);
        *hash = hasher.finish();
    }

    fn add<'a>(&mut self, path: &mut Vec<&'a str>, value: &'a Value) {
        // A section can say something although it is empty, as a channel's does.
        let members =
            value.as_object().filter(|it| path.len() + usize::from(it.is_empty()) < DEPTH);
        let Some(members) = members else {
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

    /// Returns the settings that `other` adds, changes or lacks, such as `agents.defaults.model`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let keys = BTreeSet::from_iter(self.settings.keys().chain(other.settings.keys()));
        keys.into_iter()
            .filter(|key| self.settings.get(*key) != other.settings.get(*key))
            .cloned()
            .collect()
    }
}
