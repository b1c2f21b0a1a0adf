//! The sandbox on Linux with namespaces, which the script `launcher.pl` sets up.
//!
//! Only a process with one thread can enter a user namespace, and it must mount before Landlock
//! binds it. Rust runs code between `fork` and `exec` only with `unsafe`, and a library cannot
//! count on a helper program of its own, so a Perl script makes those system calls.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};
use seccompiler::BpfProgram;
use tokio::process::{Child, Command};

use super::{Grants, NetworkNamespace, NewNetwork, rules};

const PERL: &str = "/usr/bin/perl";
const TIMEOUT: Duration = Duration::from_secs(30);
/// The most descriptors that one message carries, in either direction.
const MAX_DESCRIPTORS: usize = 3;
/// The numbers differ between architectures, so the script is told them.
const SYSTEM_CALLS: [(&str, libc::c_long); 12] = [
    ("capget", libc::SYS_capget),
    ("capset", libc::SYS_capset),
    ("close_range", libc::SYS_close_range),
    ("landlock_restrict_self", libc::SYS_landlock_restrict_self),
    ("mount_setattr", libc::SYS_mount_setattr),
    ("move_mount", libc::SYS_move_mount),
    ("open_tree", libc::SYS_open_tree),
    ("prctl", libc::SYS_prctl),
    ("recvmsg", libc::SYS_recvmsg),
    ("sendmsg", libc::SYS_sendmsg),
    ("setns", libc::SYS_setns),
    ("unshare", libc::SYS_unshare),
];

/// Starts `command` in a sandbox with read-only mounts, or not at all. It joins `network` if there
/// is one, and otherwise stays in the gateway's. It gets a process group of its own, only the
/// variables that were set on it, and pipes for its input and output. Blocks.
pub(crate) fn launch(
    command: &Command,
    grants: &Grants,
    network: Option<&NetworkNamespace>,
) -> io::Result<Child> {
    let (child, _) = match network {
        Some(it) => start(command, grants, "join", &[it.user.as_fd(), it.network.as_fd()])?,
        None => start(command, grants, "host", &[])?,
    };
    Ok(child)
}

/// Like [`launch`], but in a new network namespace in which the gateway listens on `port`. Blocks.
pub(crate) fn launch_in_new_network(
    command: &Command,
    grants: &Grants,
    port: u16,
) -> io::Result<NewNetwork> {
    let (child, descriptors) = start(command, grants, &port.to_string(), &[])?;
    let Ok([listener, user, network]) = <[OwnedFd; 3]>::try_from(descriptors) else {
        return Err(io::Error::other("the sandbox's launcher sent no network"));
    };
    let namespace = NetworkNamespace { user, network };
    Ok(NewNetwork { child, namespace, listener: listener.into() })
}

/// Returns once the launcher is confined, with the descriptors that it sent.
fn start(
    command: &Command,
    grants: &Grants,
    network: &str,
    namespaces: &[BorrowedFd<'_>],
) -> io::Result<(Child, Vec<OwnedFd>)> {
    let ruleset: Option<OwnedFd> = rules::files(grants).map_err(io::Error::other)?.into();
    let ruleset = ruleset.ok_or_else(|| io::Error::other("Landlock is not enforced"))?;
    let filter = rules::system_calls(grants).map_err(io::Error::other)?;

    let (ours, theirs) =
        socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    set_socket_timeout(&ours, Timeout::Recv, Some(TIMEOUT))?;
    send(&ours, &encode(&filter), &[&[ruleset.as_fd()], namespaces].concat())?;
    let child = launcher(command, grants, network).stderr(theirs).spawn();
    let child = child.map_err(|error| io::Error::other(format!("cannot run {PERL}: {error}")))?;

    let (answer, descriptors) = receive(&ours)?;
    match answer.trim() {
        "ready" => Ok((child, descriptors)),
        "" => Err(io::Error::other("the sandbox's launcher ended without an answer")),
        reason => Err(io::Error::other(format!("cannot set up the sandbox: {reason}"))),
    }
}

fn launcher(command: &Command, grants: &Grants, network: &str) -> Command {
    let command = command.as_std();
    let numbers = SYSTEM_CALLS.map(|(name, number)| format!("{name}={number}")).join(",");
    // A device or a socket can be written to on a read-only mount.
    let writable = grants.writable.iter().filter(|path| path.is_dir() || path.is_file());
    let writable = Vec::from_iter(writable);

    let mut launcher = Command::new(PERL);
    launcher.args(["-e", include_str!("launcher.pl"), "--", &numbers, network]);
    launcher.arg(command.get_current_dir().unwrap_or(Path::new("/")));
    launcher.arg(writable.len().to_string()).args(writable);
    launcher.arg(command.get_program()).args(command.get_args());
    // The launcher is not yet confined, so a prefix keeps Perl and the loader from heeding these.
    launcher.env_clear();
    for (name, value) in command.get_envs().filter_map(|(name, value)| Some((name, value?))) {
        launcher.env(OsString::from_iter(["_".as_ref(), name]), value);
    }
    launcher.current_dir("/").process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    launcher
}

/// The filter as an array of the kernel's `struct sock_filter`.
fn encode(filter: &BpfProgram) -> Vec<u8> {
    let mut bytes = Vec::new();
    for instruction in filter {
        bytes.extend(instruction.code.to_ne_bytes());
        bytes.extend([instruction.jt, instruction.jf]);
        bytes.extend(instruction.k.to_ne_bytes());
    }
    bytes
}

fn send(socket: &OwnedFd, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for the sandbox's launcher"));
    }
    sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

fn receive(socket: &OwnedFd) -> io::Result<(String, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut bytes = vec![0; 1024];
    let received = retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    bytes.truncate(received.bytes);
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(sent) = message {
            descriptors.extend(sent);
        }
    }
    Ok((String::from_utf8_lossy(&bytes).into_owned(), descriptors))
}
