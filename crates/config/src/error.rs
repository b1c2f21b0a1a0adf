use std::fmt;
use std::path::PathBuf;

use crate::path::KeyPath;

/// Why a configuration cannot be used. The error never quotes a string, which might be a secret.
///
/// The fields describe the first mistake. [`all`](Self::all) lists every one, as the text does.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ConfigError {
    /// The file that has the mistake, if a file is at fault.
    pub file: Option<PathBuf>,
    /// The line of the mistake, counted from 1.
    pub line: Option<usize>,
    /// The setting, such as `agents.defaults.model`. Empty if no one setting is at fault.
    pub key: String,
    /// What is wrong with the setting.
    pub problem: String,
    /// The files that [`Config::load`](crate::Config::load) read or looked for. The load fails in the
    /// same way until one of them changes, or the environment does.
    pub tried: Vec<PathBuf>,
    /// The next mistake in the same configuration.
    pub(crate) next: Option<Box<ConfigError>>,
}

impl ConfigError {
    pub(crate) fn new(key: impl ToString, problem: impl ToString) -> Self {
        let key = key.to_string();
        let problem = problem.to_string();
        Self { file: None, line: None, key, problem, tried: Vec::new(), next: None }
    }

    /// Returns this mistake and the others that were found with it.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |error| error.next.as_deref())
    }

    pub(crate) fn in_file(file: impl Into<PathBuf>, problem: impl ToString) -> Self {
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

/// A setting that a registered channel or provider cannot work with.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{key}: expected {expected}")]
#[non_exhaustive]
pub struct InvalidSetting {
    /// The setting's key in the adapter's section, such as `url` or `retry.limit`.
    pub key: String,
    /// What the value should be, such as `an https URL`.
    pub expected: String,
}

impl InvalidSetting {
    /// Says that `key` should hold what is `expected`. Do not quote the value, which may be a secret.
    pub fn new(key: impl Into<String>, expected: impl Into<String>) -> Self {
        Self { key: key.into(), expected: expected.into() }
    }

    pub(crate) fn at(&self, section: &KeyPath) -> Mistake {
        Mistake::new(
            section.join(&KeyPath::dotted(&self.key)),
            format!("expected {}", self.expected),
        )
    }
}

#[cfg(any(
    feature = "discord",
    feature = "email",
    feature = "matrix",
    feature = "slack",
    feature = "telegram",
    feature = "webhook"
))]
impl From<cheliped_channels::InvalidSetting> for InvalidSetting {
    fn from(error: cheliped_channels::InvalidSetting) -> Self {
        Self::new(error.key, error.expected)
    }
}

/// A [`ConfigError`] that has not been traced to its file yet.
#[derive(Debug, Clone)]
pub(crate) struct Mistake {
    pub(crate) path: KeyPath,
    pub(crate) problem: String,
}

impl Mistake {
    pub(crate) fn new(path: impl Into<KeyPath>, problem: impl ToString) -> Self {
        Self { path: path.into(), problem: problem.to_string() }
    }

    /// Says that the setting at `path` needs a Cargo `feature` that is off.
    pub(crate) fn not_built(path: impl Into<KeyPath>, feature: &str) -> Self {
        let problem = format!(
            "this program was built without the feature `{feature}` of cheliped-config, which this setting needs"
        );
        Self::new(path, problem)
    }

    /// A secret reference that led nowhere is still an object, but its type is not what is wrong.
    pub(crate) fn or_cause(self, unresolved: &[Self]) -> Self {
        unresolved.iter().find(|cause| cause.path == self.path).cloned().unwrap_or(self)
    }
}
