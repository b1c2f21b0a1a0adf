//! What a configuration is read with, besides its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cheliped_types::Token;

use crate::error::ConfigError;
use crate::registry::AdapterRegistry;
use crate::variables::Variables;

/// The environment variables and the adapters that a configuration is read with.
///
/// The default has no variables, and the built-in adapters. An iterator of names and values collects
/// into an environment with those variables.
#[derive(Debug, Clone, Default)]
pub struct Environment {
    pub(crate) variables: Variables,
    pub(crate) adapters: AdapterRegistry,
    #[cfg(feature = "shell")]
    pub(crate) launcher: Option<cheliped_shell::Launcher>,
    #[cfg(feature = "tools")]
    pub(crate) pdf_reader: Option<cheliped_tools::PdfReader>,
}

impl Environment {
    /// Returns this process's variables, without any that is not Unicode.
    pub fn from_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    /// Replaces all variables.
    #[must_use]
    pub fn variables<K: Into<String>, V: Into<String>>(
        self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        Self { variables: Self::from_iter(variables).variables, ..self }
    }

    /// Sets the channels and providers that a file can ask for. Defaults to the built-in ones.
    #[must_use]
    pub fn adapters(self, adapters: AdapterRegistry) -> Self {
        Self { adapters, ..self }
    }

    /// Sets the launcher that puts shell commands in namespaces. By default there is none.
    #[cfg(feature = "shell")]
    #[must_use]
    pub fn launcher(self, launcher: cheliped_shell::Launcher) -> Self {
        Self { launcher: Some(launcher), ..self }
    }

    /// Sets what the tools open PDFs with. By default they refuse them.
    #[cfg(feature = "tools")]
    #[must_use]
    pub fn pdf_reader(self, reader: Option<cheliped_tools::PdfReader>) -> Self {
        Self { pdf_reader: reader, ..self }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name)
    }

    /// Adds to a child process's variables those that any program needs, and no secret.
    pub(crate) fn pass_basics(&self, vars: &mut BTreeMap<String, Token>) {
        for name in ["PATH", "HOME", "USER", "LANG", "TMPDIR", "TZ"] {
            if let Some(value) = self.get(name) {
                vars.entry(name.into()).or_insert_with(|| Token::new(value));
            }
        }
    }

    /// Returns the user's home folder, which `~` stands for.
    pub fn home(&self) -> Option<&Path> {
        self.get("HOME").or_else(|| self.get("USERPROFILE")).map(Path::new)
    }

    /// Returns `path` with `~` expanded, and taken from `folder` if it is relative.
    pub(crate) fn resolve(&self, folder: &Path, path: &Path) -> PathBuf {
        let path = match path.strip_prefix("~").ok().zip(self.home()) {
            Some((rest, home)) => home.join(rest),
            None => folder.join(path),
        };
        std::path::absolute(&path).unwrap_or(path)
    }

    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|path| self.resolve(Path::new(""), Path::new(path)))
    }

    /// Returns the state folder: `CHELIPED_STATE_DIR`, else `.cheliped` in the home folder.
    ///
    /// # Errors
    ///
    /// Fails if neither that variable nor a home folder is set.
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
        Self { variables: vars.collect(), ..Self::default() }
    }
}
