//! Writing a first config file, and checking one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cheliped_admission::MemoryStore;
use cheliped_gateway::StartError;
use cheliped_store::SystemClock;

use crate::{Config, ConfigError, Environment, private_files};

impl Config {
    /// Returns the file that [`load`](Self::load) reads when it is given the same arguments.
    ///
    /// # Errors
    ///
    /// Fails if no file is named and the environment gives no state folder.
    pub fn file(path: Option<&Path>, environment: &Environment) -> Result<PathBuf, ConfigError> {
        match path.map(Path::to_owned).or_else(|| environment.path("CHELIPED_CONFIG_PATH")) {
            Some(named) => Ok(named),
            None => Ok(environment.state_dir()?.join("cheliped.json")),
        }
    }

    /// Writes a commented config with the defaults, for its owner alone.
    ///
    /// # Errors
    ///
    /// Fails if `file` exists or cannot be written.
    pub fn write_starter(file: &Path) -> io::Result<()> {
        private_files::create_private_file(file, include_str!("starter.json5"))
    }

    /// Checks the configuration as a gateway's start does, without creating or connecting to anything.
    ///
    /// # Errors
    ///
    /// Returns the error with which the start would be refused.
    pub async fn check(self) -> Result<(), StartError> {
        self.into_builder(MemoryStore::new(Arc::new(SystemClock))).check().await
    }
}
