//! The launcher's side: enters the sandbox and then becomes the command.

use std::convert::Infallible;
use std::fmt::Display;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::{env, io};

use cheliped_plugin::BoxError;
use nix::sched::{CloneFlags, setns, unshare};
use rustix::process::{getegid, geteuid, setsid};
use rustix::thread::{CapabilitySet, capabilities};

use super::{LAUNCHER_FLAG, NetworkPlan, Plan, READY, channel, devices, loopback, mounts};
use crate::sandbox::rules;

/// The exit code with which a shell reports a command that it found and could not run.
const CANNOT_RUN: i32 = 126;

/// Returns only if this process was not started as a launcher.
pub(crate) fn enter_if_launcher() {
    let mut args = env::args_os().skip(1);
    if args.next().is_none_or(|flag| flag != LAUNCHER_FLAG) {
        return;
    }
    let mut command = Command::new(args.next().unwrap_or_default());
    command.args(args);
    let Err(error) = become_command(command);
    let _ = io::Write::write_all(&mut io::stderr(), error.to_string().as_bytes());
    process::exit(CANNOT_RUN);
}

fn become_command(mut command: Command) -> Result<Infallible, BoxError> {
    close_inherited().map_err(during("closing descriptors"))?;
    // Otherwise `/dev/tty` would be the terminal that the gateway runs in.
    setsid().map_err(during("starting a session"))?;
    let gateway = UnixStream::from(io::stderr().as_fd().try_clone_to_owned()?);
    let message = channel::receive(&gateway)?;
    let mut plan: Plan = serde_json::from_slice(&message.bytes)?;

    let created = enter_network(&plan.network, &message.descriptors)?;
    unshare(CloneFlags::CLONE_NEWNS).map_err(during("creating a mount namespace"))?;
    mounts::protect(&plan.grants.writable).map_err(during("making mounts read-only"))?;
    devices::mount_own(&mut plan.grants);
    // Both come after the mounts, or they would lead back to the writable originals.
    env::set_current_dir(&plan.workdir).map_err(during("entering the working folder"))?;
    let null = File::options().write(true).open("/dev/null")?;
    rules::confine(&plan.grants)?;

    channel::send(&gateway, READY.as_bytes(), &Vec::from_iter(created.iter().map(AsFd::as_fd)))?;
    Err(command.env_clear().envs(plan.env).stderr(Stdio::from(null)).exec().into())
}

/// A descriptor that the gateway inherited would lead out of the namespaces. Nothing in this
/// process owns one yet.
fn close_inherited() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name()));
    let names = names.collect::<io::Result<Vec<_>>>()?;
    let numbers = names.iter().filter_map(|name| name.to_str()?.parse::<RawFd>().ok());
    for number in numbers.filter(|number| *number > 2) {
        // The listing's own descriptor is among them, and is closed already.
        let _ = nix::unistd::close(number);
    }
    Ok(())
}

/// For a new network, returns its listening socket, its user namespace and its network namespace.
fn enter_network(plan: &NetworkPlan, namespaces: &[OwnedFd]) -> Result<Vec<OwnedFd>, BoxError> {
    // With both of these, no user namespace is needed to create the other two kinds.
    let admin = CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN;
    let needs_user_namespace = !capabilities(None)?.effective.contains(admin);
    if let NetworkPlan::Join = plan {
        let [user, network] = namespaces else { return Err("there is no network to join".into()) };
        if needs_user_namespace {
            setns(user, CloneFlags::CLONE_NEWUSER).map_err(during("joining a user namespace"))?;
        }
        setns(network, CloneFlags::CLONE_NEWNET).map_err(during("joining a network namespace"))?;
    } else if needs_user_namespace {
        create_user_namespace().map_err(during("creating a user namespace"))?;
    }
    match *plan {
        NetworkPlan::Create { port } => {
            create_network(port).map_err(during("creating a network namespace"))
        }
        NetworkPlan::Host | NetworkPlan::Join => Ok(Vec::new()),
    }
}

/// The user and the group keep their numbers, so that programs see the workspace as their own.
fn create_user_namespace() -> io::Result<()> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn create_network(port: u16) -> io::Result<Vec<OwnedFd>> {
    unshare(CloneFlags::CLONE_NEWNET)?;
    loopback::bring_up()?;
    Ok(vec![
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.into(),
        File::open("/proc/thread-self/ns/user")?.into(),
        File::open("/proc/thread-self/ns/net")?.into(),
    ])
}

fn during<E: Display>(step: &str) -> impl FnOnce(E) -> BoxError {
    move |error| format!("{step} failed: {error}").into()
}
