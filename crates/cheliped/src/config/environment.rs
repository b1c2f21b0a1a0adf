use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use cheliped_protocol::wire::Token;
use cheliped_shell::Launcher;

use super::ConfigError;

/// The environment variables that a configuration is read with.
#[derive(Clone, Default)]
pub struct Environment {
    vars: BTreeMap<String, String>,
    pub(super) launcher: Option<Launcher>,
}

impl Environment {
    /// This process's own.
    pub fn from_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    /// Gives the shell of each configuration that is read with this environment `launcher`.
    #[must_use]
    pub fn launcher(self, launcher: Launcher) -> Self {
        Self { launcher: Some(launcher), ..self }
    }

    /// An empty variable counts as unset.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.vars.get(name).map(String::as_str).filter(|value| !value.trim().is_empty())
    }

    pub(super) fn set_default(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            self.vars.insert(name.into(), value.into());
        }
    }

    /// Adds to a child process's variables those that any program needs, and no secret.
    pub(super) fn pass_basics(&self, vars: &mut BTreeMap<String, Token>) {
        for name in ["PATH", "HOME", "USER", "LANG", "TMPDIR", "TZ"] {
            if let Some(value) = self.get(name) {
                vars.entry(name.into()).or_insert_with(|| Token::new(value));
            }
        }
    }

    /// The user's home folder, which `~` stands for.
    pub fn home(&self) -> Option<&Path> {
        self.get("HOME").or_else(|| self.get("USERPROFILE")).map(Path::new)
    }

    /// `path` with `~` expanded, and taken from `folder` if it is relative.
    pub(super) fn resolve(&self, folder: &Path, path: &Path) -> PathBuf {
        let path = match path.strip_prefix("~").ok().zip(self.home()) {
            Some((rest, home)) => home.join(rest),
            None => folder.join(path),
        };
        std::path::absolute(&path).unwrap_or(path)
    }

    pub(super) fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|path| self.resolve(Path::new(""), Path::new(path)))
    }

    /// The state folder: `CHELIPED_STATE_DIR`, else `.cheliped` in the home folder.
    pub fn state_dir(&self) -> Result<PathBuf, ConfigError> {
        self.path("CHELIPED_STATE_DIR").or_else(|| Some(self.home()?.join(".cheliped"))).ok_or_else(
            || {
                ConfigError::new(
                    "CHELIPED_STATE_DIR",
                    "it is not set, and there is no HOME to keep the state in",
                )
            },
        )
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(vars: I) -> Self {
        let vars = vars.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { vars: vars.collect(), launcher: None }
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.vars.keys()).finish()
    }
}
