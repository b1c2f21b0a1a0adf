//! Confines a command to the files and the network that it is granted.

mod grants;
#[cfg(target_os = "linux")]
mod launcher;
#[cfg(target_os = "linux")]
mod rules;
#[cfg(target_os = "linux")]
mod thread;

use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;

use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

pub(crate) use self::grants::Grants;
#[cfg(target_os = "linux")]
pub(crate) use self::launcher::{launch, launch_in_new_network};
#[cfg(target_os = "linux")]
use self::thread::confined;
#[cfg(not(target_os = "linux"))]
use self::unsupported::confined;
#[cfg(not(target_os = "linux"))]
pub(crate) use self::unsupported::{launch, launch_in_new_network};

/// How much of the sandbox this machine can enforce.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Support {
    None,
    /// Landlock and seccomp work, but namespaces do not.
    Landlock,
    /// Landlock, seccomp and namespaces all work.
    Namespaces,
}

impl Support {
    pub(crate) async fn detect() -> Self {
        if let Err(error) = probe().await {
            tracing::warn!(%error, "no sandbox, so commands need approval");
            return Self::None;
        }
        if let Err(error) = probe_namespaces().await {
            tracing::warn!(%error, "no namespaces, so the sandbox cannot guard the network");
            return Self::Landlock;
        }
        Self::Namespaces
    }
}

/// A network namespace that has nothing but a loopback interface. Further commands can join it.
#[derive(Debug)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) struct NetworkNamespace {
    /// The user namespace that owns the network namespace.
    user: OwnedFd,
    network: OwnedFd,
}

/// A command that has been started in a new network namespace.
pub(crate) struct NewNetwork {
    pub(crate) child: Child,
    pub(crate) namespace: NetworkNamespace,
    /// A socket that listens on the namespace's loopback.
    pub(crate) listener: TcpListener,
}

/// Tries out the strictest sandbox that needs no namespaces.
pub(crate) async fn probe() -> io::Result<()> {
    spawn_blocking(|| confined(&Grants::default(), || Ok(()))).await?
}

/// Tries out the sandbox with namespaces.
pub(crate) async fn probe_namespaces() -> io::Result<()> {
    // Nothing is granted, so the launcher ends when it fails to run the program.
    let launch = || launch_in_new_network(&Command::new("/bin/sh"), &Grants::default(), 0);
    spawn_blocking(launch).await??.child.wait().await.map(drop)
}

/// Starts `command` in a sandbox without namespaces, or not at all. It must run nothing untrusted
/// until this has returned. Blocks.
pub(crate) fn spawn(command: &mut Command, grants: &Grants) -> io::Result<Child> {
    let runtime = Handle::current();
    confined(grants, || {
        let _entered = runtime.enter();
        command.spawn()
    })
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use super::{Child, Command, Grants, NetworkNamespace, NewNetwork, io};

    fn needs_linux<T>() -> io::Result<T> {
        Err(io::Error::other("the sandbox needs Linux"))
    }

    pub(super) fn confined<T>(_: &Grants, _: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        needs_linux()
    }

    pub(crate) fn launch(
        _: &Command,
        _: &Grants,
        _: Option<&NetworkNamespace>,
    ) -> io::Result<Child> {
        needs_linux()
    }

    pub(crate) fn launch_in_new_network(_: &Command, _: &Grants, _: u16) -> io::Result<NewNetwork> {
        needs_linux()
    }
}
