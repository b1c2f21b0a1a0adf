//! The workspace's targets, and the two selections of packages and features that cargo is given.
//!
//! Cargo builds a crate again for each set of features that a selection gives it or its
//! dependencies. So every command takes one of these two.

use std::process::Command;

use anyhow::Result;

use crate::layers::{Package, metadata};
use crate::programs::cargo;

pub(crate) const LOCAL_MODEL_PACKAGE: &str = "cheliped-local-model";
pub(crate) const LOCAL_MODEL_FEATURE: &str = "local-model";

pub(crate) fn members() -> Result<Vec<Package>> {
    Ok(metadata()?.packages)
}

/// The names of the packages that have the feature `local-model`.
pub(crate) fn local_model_users() -> Result<Vec<String>> {
    let packages = metadata()?.packages.into_iter();
    let users = packages.filter(|package| package.features.contains_key(LOCAL_MODEL_FEATURE));
    Ok(users.map(|package| package.name).collect())
}

#[derive(Clone, Copy)]
pub(crate) enum Selection {
    /// Every package and every feature but the local model, which is slow to build.
    Main,
    /// The local model, and the packages that can use it, with all of their features.
    LocalModel,
}

impl Selection {
    /// `cargo SUBCOMMAND` on the selection, followed by the rest of `line`.
    pub(crate) fn cargo(self, line: &str) -> Result<Command> {
        let mut words = line.split(' ');
        let mut command = cargo(words.next().unwrap_or_default());
        command.arg("--locked");
        match self {
            Self::Main => {
                command.args(["--workspace", "--exclude", LOCAL_MODEL_PACKAGE]);
                command.args(["--features", &main_features()?.join(",")]);
            }
            Self::LocalModel => {
                // The tests' dependencies turn on the same features of other crates as in `Main`.
                command.args(["--all-features", "-p", LOCAL_MODEL_PACKAGE, "-p", "cheliped-tests"]);
                for user in local_model_users()? {
                    command.args(["-p", &user]);
                }
            }
        }
        command.args(words);
        Ok(command)
    }
}

fn main_features() -> Result<Vec<String>> {
    let mut features = Vec::new();
    for package in metadata()?.packages.iter().filter(|it| it.name != LOCAL_MODEL_PACKAGE) {
        let names = package.features.keys().filter(|name| *name != LOCAL_MODEL_FEATURE);
        features.extend(names.map(|name| format!("{}/{name}", package.name)));
    }
    Ok(features)
}
