//! Loading config files. One binary, since linking is the slow part.
#![cfg(test)]

mod assistant;
mod files;
mod forms;
mod registry;
mod restrictions;
mod server;

use cheliped_config::{AdapterRegistry, Config, ConfigError, Environment};
use tempfile::TempDir;

/// A state folder with a config, and the adapters that it is read with.
struct Home {
    folder: TempDir,
    adapters: AdapterRegistry,
}

impl Home {
    fn new(sections: &str) -> Self {
        let home = Self { folder: tempfile::tempdir().unwrap(), adapters: AdapterRegistry::new() };
        home.write("cheliped.json", &format!("{{ {sections} }}"));
        home
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn load_with(&self, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
        let folder = self.folder.path().to_str().unwrap();
        let own = [("HOME", folder), ("CHELIPED_STATE_DIR", folder)];
        let environment = Environment::from_iter(variables.iter().copied().chain(own));
        Config::load(None, &environment.adapters(self.adapters.clone()))
    }

    fn load(&self) -> Result<Config, ConfigError> {
        self.load_with(&[])
    }
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{:?} lacks {part:?}", text.as_ref());
}
