//! Confines a command to the files and the network that it is granted.

#[cfg(target_os = "linux")]
mod filter;
mod grants;
mod launcher;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod rules;
mod spec;
#[cfg(target_os = "linux")]
mod thread;

use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;

use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

pub(crate) use self::grants::{Attributes, CommandPaths, Grants, Sockets};
pub use self::launcher::Launcher;
#[cfg(target_os = "linux")]
pub(crate) use self::namespaces::{enter_if_launcher, launch, launch_in_new_network};
pub(crate) use self::spec::{Isolation, Reach, Sandbox};
#[cfg(target_os = "linux")]
use self::thread::confined;
#[cfg(not(target_os = "linux"))]
use self::unsupported::confined;
#[cfg(not(target_os = "linux"))]
pub(crate) use self::unsupported::{launch, launch_in_new_network};

/// How much of the sandbox this machine can enforce.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Support {
    None,
    /// Seccomp and Landlock's file rules work.
    Files,
    /// Landlock's rules for TCP ports work too.
    Ports,
    /// Seccomp and Landlock's file rules work, and this launcher can create namespaces.
    Namespaces(Launcher),
}

impl Support {
    pub(crate) async fn detect(launcher: Option<&Launcher>) -> Self {
        if let Err(error) = probe(Sockets::None).await {
            tracing::warn!(%error, "no sandbox, so commands need approval");
            return Self::None;
        }
        if let Some(launcher) = launcher {
            match launcher.try_namespaces().await {
                Ok(()) => return Self::Namespaces(launcher.clone()),
                Err(error) => tracing::info!(%error, "the sandbox runs without namespaces"),
            }
        }
        if let Err(error) = probe(Sockets::TcpPort(0)).await {
            tracing::warn!(%error, "the sandbox cannot guard the network");
            return Self::Files;
        }
        Self::Ports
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

/// Tries out a sandbox that needs no namespaces, and that grants nothing but `sockets`.
pub(crate) async fn probe(sockets: Sockets) -> io::Result<()> {
    spawn_blocking(move || confined(&Grants { sockets, ..Grants::default() }, || Ok(()))).await?
}

/// Tries out the sandbox with namespaces.
pub(crate) async fn probe_namespaces(launcher: Launcher) -> io::Result<()> {
    // Nothing is granted, so the launcher ends when it fails to run the program.
    let command = Command::new("/bin/sh");
    let launch = move || launch_in_new_network(&launcher, &command, &Grants::default(), 0);
    let output = spawn_blocking(launch).await??.child.wait_with_output().await?;
    if !output.stdout.is_empty() {
        return Err(io::Error::other(
            "the launcher prints text that would join a command's output",
        ));
    }
    Ok(())
}

/// Starts `command` in a sandbox without namespaces, or not at all. It must run nothing that a
/// model chose until this has returned. Blocks.
pub(crate) fn spawn(command: &mut Command, grants: &Grants) -> io::Result<Child> {
    let runtime = Handle::current();
    confined(grants, || {
        let _entered = runtime.enter();
        command.spawn()
    })
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use super::{Child, Command, Grants, Launcher, NetworkNamespace, NewNetwork, io};

    fn needs_linux<T>() -> io::Result<T> {
        Err(io::Error::other("the sandbox needs Linux"))
    }

    pub(super) fn confined<T>(_: &Grants, _: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        needs_linux()
    }

    pub(crate) fn launch(
        _: &Launcher,
        _: &Command,
        _: &Grants,
        _: Option<&NetworkNamespace>,
    ) -> io::Result<Child> {
        needs_linux()
    }

    pub(crate) fn launch_in_new_network(
        _: &Launcher,
        _: &Command,
        _: &Grants,
        _: u16,
    ) -> io::Result<NewNetwork> {
        needs_linux()
    }
}
