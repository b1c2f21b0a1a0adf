//! Writing a first config file, and checking one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cheliped_admission::MemoryStore;
use cheliped_gateway::StartError;
use cheliped_store::SystemClock;

use super::{Config, ConfigError, Environment, token};

impl Config {
    /// The file that [`load`](Self::load) reads when it is given the same.
    pub fn file(path: Option<&Path>, environment: &Environment) -> Result<PathBuf, ConfigError> {
        match path.map(Path::to_owned).or_else(|| environment.path("CHELIPED_CONFIG_PATH")) {
            Some(named) => Ok(named),
            None => Ok(environment.state_dir()?.join("cheliped.json")),
        }
    }

    /// Writes a commented config with the defaults, for its owner alone. Fails if `file` exists.
    pub fn write_starter(file: &Path) -> io::Result<()> {
        token::create_private_file(file, include_str!("starter.json5"))
    }

    /// Finds what a gateway's start would refuse. It creates nothing and connects to nothing.
    pub async fn check(self) -> Result<(), StartError> {
        self.into_builder(MemoryStore::new(Arc::new(SystemClock))).check().await
    }
}
