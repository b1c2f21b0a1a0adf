//! Environment variables, and which of them skills may have.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use cheliped_types::Token;
use parking_lot::Mutex;

/// The starts of the names of the gateway's own settings and secrets, which no command gets.
const OWN: [&str; 3] = ["CHELIPED_", "OPENCLAW_", "WORKER_TOKEN"];

/// Variables by name. `Debug` shows no value, since any may be a secret.
#[derive(Clone, Default)]
pub(crate) struct Variables {
    values: BTreeMap<String, String>,
    /// The names that `.env` or the section `env` gives.
    configured: BTreeSet<String>,
    /// The names that have been asked for, here or in a clone.
    read: Arc<Mutex<BTreeSet<String>>>,
}

impl Variables {
    /// Returns the value of `name`. An empty variable counts as unset.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.read.lock().insert(name.into());
        self.values.get(name).map(String::as_str).filter(|value| !value.trim().is_empty())
    }

    /// Adds a configured variable. One that is set already keeps its value.
    pub(crate) fn set_default(&mut self, name: &str, value: &str) {
        self.configured.insert(name.into());
        let known = self.values.entry(name.into()).or_default();
        if known.trim().is_empty() {
            *known = value.into();
        }
    }

    /// A clone that no earlier load has read.
    pub(crate) fn unread(&self) -> Self {
        Self { read: Arc::default(), ..self.clone() }
    }

    pub(crate) fn configured(&self) -> impl Iterator<Item = (&String, Token)> {
        self.configured.iter().filter_map(|name| Some((name, Token::new(self.values.get(name)?))))
    }

    /// Splits the variables into those for all of an owner's commands, and those that a skill has to
    /// ask for. The former are configured, and the gateway has not read them for itself.
    pub(crate) fn for_skills(&self) -> (BTreeMap<String, Token>, BTreeMap<String, Token>) {
        let read = self.read.lock();
        (self.values.iter())
            .filter(|(name, value)| {
                !OWN.iter().any(|own| name.starts_with(own)) && !value.trim().is_empty()
            })
            .map(|(name, value)| (name.clone(), Token::new(value)))
            .partition(|(name, _)| self.configured.contains(name) && !read.contains(name))
    }
}

impl FromIterator<(String, String)> for Variables {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(values: I) -> Self {
        Self { values: values.into_iter().collect(), ..Self::default() }
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}
