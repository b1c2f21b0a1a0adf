use std::fmt;
use std::path::PathBuf;

use super::path::KeyPath;

/// Why a configuration cannot be used. It never quotes a string, which might be a secret.
///
/// The fields describe the first mistake. [`all`](Self::all) lists every one, as the text does.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ConfigError {
    /// The file.
    pub file: Option<PathBuf>,
    /// The line in it, from 1.
    pub line: Option<usize>,
    /// The setting, such as `agents.defaults.model`. Empty if no one setting is at fault.
    pub key: String,
    /// What is wrong.
    pub problem: String,
    /// The files that [`Config::load`](super::Config::load) read or looked for. It fails in the same
    /// way until one of them changes, or the environment does.
    pub tried: Vec<PathBuf>,
    /// The next mistake in the same configuration.
    pub(super) next: Option<Box<ConfigError>>,
}

impl ConfigError {
    pub(super) fn new(key: impl ToString, problem: impl ToString) -> Self {
        let (key, problem) = (key.to_string(), problem.to_string());
        Self { file: None, line: None, key, problem, tried: Vec::new(), next: None }
    }

    /// Returns this mistake and the others that were found with it.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |error| error.next.as_deref())
    }

    pub(super) fn in_file(file: impl Into<PathBuf>, problem: impl ToString) -> Self {
        Self { file: Some(file.into()), ..Self::new("", problem) }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, _) => {}
        }
        if !self.key.is_empty() {
            write!(f, "{}: ", self.key)?;
        }
        f.write_str(&self.problem)?;
        self.next.as_ref().map_or(Ok(()), |next| write!(f, "\n{next}"))
    }
}

/// A [`ConfigError`] that has not been traced to its file yet.
#[derive(Debug, Clone)]
pub(super) struct Mistake {
    pub(super) path: KeyPath,
    pub(super) problem: String,
}

impl Mistake {
    pub(super) fn new(path: impl Into<KeyPath>, problem: impl ToString) -> Self {
        Self { path: path.into(), problem: problem.to_string() }
    }

    /// A secret reference that led nowhere is still an object, but its type is not what is wrong.
    pub(super) fn or_cause(self, unresolved: &[Self]) -> Self {
        unresolved.iter().find(|cause| cause.path == self.path).cloned().unwrap_or(self)
    }
}
