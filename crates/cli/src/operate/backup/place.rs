//! Where a file or a folder of a backup belongs, in terms that hold on another machine.

use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

/// The folders that places are relative to.
pub(super) struct Bases {
    state_dir: PathBuf,
    home: Option<PathBuf>,
}

impl Bases {
    pub(super) fn new(state_dir: &Path, home: Option<&Path>) -> io::Result<Self> {
        Ok(Self { state_dir: normalized(state_dir)?, home: home.map(normalized).transpose()? })
    }

    pub(super) fn state_dir(&self) -> &Path {
        &self.state_dir
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum PortablePath {
    /// A path from the state folder.
    State(PathBuf),
    /// A path from the user's home folder.
    Home(PathBuf),
    Absolute(PathBuf),
}

impl PortablePath {
    pub(super) fn of(path: &Path, bases: &Bases) -> Self {
        let from = |base: &PathBuf| path.strip_prefix(base).ok().map(Path::to_owned);
        (from(&bases.state_dir).map(Self::State))
            .or_else(|| bases.home.as_ref().and_then(from).map(Self::Home))
            .unwrap_or_else(|| Self::Absolute(path.to_owned()))
    }

    /// The path on this machine. Fails if the place would lead out of its base.
    pub(super) fn path(&self, bases: &Bases) -> anyhow::Result<PathBuf> {
        let (base, rest) = match self {
            Self::State(rest) => (&bases.state_dir, rest),
            Self::Home(rest) => {
                let missing = || format!("there is no HOME to put {} in", rest.display());
                (bases.home.as_ref().with_context(missing)?, rest)
            }
            Self::Absolute(path) => {
                ensure!(normalized(path)? == *path, "{} is not a plain path", path.display());
                return Ok(path.clone());
            }
        };
        ensure!(stays_inside(rest), "{} leaves its folder", rest.display());
        Ok(beneath(base, rest))
    }
}

/// Says whether `path` names something in the folder that it is taken from, or that folder.
pub(super) fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// `base` and then `rest`, without the final separator that joining an empty path leaves.
pub(super) fn beneath(base: &Path, rest: &Path) -> PathBuf {
    base.components().chain(rest.components()).collect()
}

/// `path` from the root and without `..`. Links stay, so that it is the path that a config names.
pub(super) fn normalized(path: &Path) -> io::Result<PathBuf> {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => {
                // The parent of a link is that of its target.
                if plain.is_symlink() {
                    plain = plain.canonicalize()?;
                }
                plain.pop();
            }
            other => plain.push(other),
        }
    }
    Ok(plain)
}
