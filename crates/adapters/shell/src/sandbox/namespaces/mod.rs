//! The sandbox on Linux with namespaces. This file is the gateway's side, and `enter` is the side
//! of the [`Launcher`].
//!
//! The launcher's standard error is a socket. The gateway sends a [`Plan`] on it, with any
//! namespaces to join. The answer is [`READY`], with any new network, or the reason for a failure.

mod channel;
mod devices;
mod enter;
mod loopback;
mod mounts;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use cheliped_types::text;
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

pub(crate) use self::enter::enter_if_launcher;
use super::Launcher;
use super::{Grants, NetworkNamespace, NewNetwork};

/// The first argument of a launcher. The command's program and arguments follow it.
const LAUNCHER_FLAG: &str = "--cheliped-sandbox-launcher";
const READY: &str = "ready";
const TIMEOUT: Duration = Duration::from_secs(30);

/// What a launcher sets up. The command's variables are here, since the loader would heed them in
/// the environment of a launcher that is not yet confined.
#[derive(Serialize, Deserialize)]
struct Plan {
    grants: Grants,
    network: NetworkPlan,
    workdir: PathBuf,
    env: Vec<(OsString, OsString)>,
}

#[derive(Serialize, Deserialize)]
enum NetworkPlan {
    /// The command stays in the gateway's network.
    Host,
    /// The command joins the user namespace and the network namespace that come with the plan.
    Join,
    /// The command gets a new network, in which the gateway listens on `port`.
    Create { port: u16 },
}

/// Starts `command` in a sandbox with read-only mounts, or not at all. It joins `network` if there
/// is one, and otherwise stays in the gateway's. It gets a session of its own, only the
/// variables that were set on it, and pipes for its input and output. Blocks.
pub(crate) fn launch(
    launcher: &Launcher,
    command: &Command,
    grants: &Grants,
    network: Option<&NetworkNamespace>,
) -> io::Result<Child> {
    let (child, _) = match network {
        Some(NetworkNamespace { user, network }) => {
            start(launcher, command, grants, NetworkPlan::Join, &[user.as_fd(), network.as_fd()])?
        }
        None => start(launcher, command, grants, NetworkPlan::Host, &[])?,
    };
    Ok(child)
}

/// Like [`launch`], but in a new network namespace in which the gateway listens on `port`. Blocks.
pub(crate) fn launch_in_new_network(
    launcher: &Launcher,
    command: &Command,
    grants: &Grants,
    port: u16,
) -> io::Result<NewNetwork> {
    let (child, descriptors) = start(launcher, command, grants, NetworkPlan::Create { port }, &[])?;
    let Ok([listener, user, network]) = <[OwnedFd; 3]>::try_from(descriptors) else {
        return Err(io::Error::other("the sandbox's launcher sent no network"));
    };
    let namespace = NetworkNamespace { user, network };
    Ok(NewNetwork { child, namespace, listener: listener.into() })
}

/// Returns once the launcher is confined, with the descriptors that it sent.
fn start(
    launcher: &Launcher,
    command: &Command,
    grants: &Grants,
    network: NetworkPlan,
    namespaces: &[BorrowedFd<'_>],
) -> io::Result<(Child, Vec<OwnedFd>)> {
    let command = command.as_std();
    let env = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
    let plan = serde_json::to_vec(&Plan {
        grants: grants.clone(),
        network,
        workdir: command.get_current_dir().unwrap_or(Path::new("/")).into(),
        env: env.collect(),
    })?;

    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(TIMEOUT))?;
    ours.set_write_timeout(Some(TIMEOUT))?;
    let mut child = Command::new(launcher.program())
        .arg(LAUNCHER_FLAG)
        .arg(command.get_program())
        .args(command.get_args())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(OwnedFd::from(theirs))
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot run the sandbox's launcher: {error}")))?;
    match exchange(&ours, &plan, namespaces) {
        Ok(descriptors) => Ok((child, descriptors)),
        Err(error) => {
            let _ = child.start_kill();
            Err(io::Error::other(format!("cannot set up the sandbox: {error}")))
        }
    }
}

fn exchange(
    socket: &UnixStream,
    plan: &[u8],
    namespaces: &[BorrowedFd<'_>],
) -> io::Result<Vec<OwnedFd>> {
    channel::send(socket, plan, namespaces)?;
    let answer = channel::receive(socket)?;
    match String::from_utf8_lossy(&answer.bytes).trim() {
        READY => Ok(answer.descriptors),
        "" => Err(io::Error::other("its launcher ended without an answer")),
        reason => Err(io::Error::other(text::preview(reason, 500))),
    }
}
