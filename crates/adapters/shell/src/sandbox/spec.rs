//! The description of one command's sandbox.

use std::path::PathBuf;

use cheliped_http::Guard;

use super::{Attributes, Launcher, Support};
use crate::Limits;

/// How a command is confined.
#[derive(Debug, PartialEq)]
pub(crate) struct Sandbox {
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) reach: Reach,
    pub(crate) isolation: Isolation,
    pub(crate) limits: Limits,
}

/// Where a sandboxed command can connect.
#[derive(Debug, PartialEq)]
pub(crate) enum Reach {
    Nothing,
    /// The only way out is a proxy under this guard.
    Guarded(Guard),
    Open,
}

/// How a command enters its sandbox.
#[derive(Debug, PartialEq)]
pub(crate) enum Isolation {
    /// The launcher makes every mount read-only, apart from the writable folders.
    Namespaces(Launcher),
    /// A confined thread starts the command, in the gateway's own namespaces.
    Thread(Attributes),
}

impl Isolation {
    /// The best that `support` allows. `attributes` holds where no mount protects outside files.
    pub(crate) fn best(support: &Support, attributes: Attributes) -> Option<Self> {
        match support {
            Support::None => None,
            Support::Files | Support::Ports => Some(Self::Thread(attributes)),
            Support::Namespaces(launcher) => Some(Self::Namespaces(launcher.clone())),
        }
    }
}
