//! Starts a command's processes, and ends them.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::{env, io};

use cheliped_plugin::{ToolContext, ToolError};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{self, ChildStdin, ChildStdout, Command};

use super::Request;
use super::bridge::{self, Bridge};
use crate::ShellConfig;
use crate::network::{Network, Networks, Uplink};
use crate::sandbox::{self, CommandPaths, Grants, Isolation, Reach, Sandbox};

pub(super) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";
const FOLDER_PREFIX: &str = "cheliped-";
/// The variable by which the reaper knows a command's processes.
const MARK: &str = "CHELIPED_COMMAND";
/// Holds back all that the model chose, its variables too, until the sandbox is sealed and the
/// reaper stands by.
const GATE: &str = r#"read -r _ && exec /usr/bin/env "$@" 2>&1"#;

pub(super) struct Child {
    pub(super) id: String,
    pub(super) group: Group,
    pub(super) stdin: ChildStdin,
    /// Standard output and standard error, in the order of writing.
    pub(super) output: ChildStdout,
    pub(super) bridge: Option<Bridge>,
}

/// A shell and its descendants. Dropping it sets off the reaper.
pub(super) struct Group {
    shell: process::Child,
    reaper: process::Child,
    _network: Option<Arc<Network>>,
}

impl Group {
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.shell.wait().await
    }

    /// Kills whatever is left, and removes the private folder.
    pub(super) async fn kill(mut self) {
        // Not left to the reaper alone, which a command without a sandbox can kill.
        if let Some(leader) = self.shell.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
        let _ = self.shell.kill().await;
        drop(self.reaper.stdin.take());
        let _ = self.reaper.wait().await;
    }
}

/// Blocks.
pub(super) fn spawn(
    request: &Request,
    config: &ShellConfig,
    networks: &Networks,
    uplink: &Arc<Uplink>,
    context: &ToolContext,
) -> Result<Child, ToolError> {
    let folder = tempfile::Builder::new()
        .prefix(FOLDER_PREFIX)
        .rand_bytes(10)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(&config.temp_dir)?;
    let name = folder.path().file_name().unwrap_or_default().to_string_lossy();
    let id = name.trim_start_matches(FOLDER_PREFIX).to_owned();
    let home = folder.path().join("home");
    fs::create_dir(&home)?;
    let bridge = Bridge::create(folder.path(), &context.commands)?;
    let writable = [home.clone(), folder.path().join(bridge::CALLS)];
    let paths = CommandPaths {
        own: folder.path(),
        own_writable: &writable,
        programs: &config.path_prepend,
        private: &config.private,
    };
    let access = &request.access;
    let grant = |sandbox| Grants::new(&paths, sandbox, context);
    let grants = access.sandbox.as_ref().map(grant).transpose()?;
    let is_reachable = |path: &Path| grants.as_ref().is_none_or(|grants| grants.cover(path));

    let mut workdir = context.workspace.as_ref().unwrap_or(&home).clone();
    workdir.extend(&request.workdir);
    if !workdir.is_dir() || !is_reachable(&workdir) {
        let why = format!("{} is not a folder that commands can work in", workdir.display());
        return Err(ToolError::new(why));
    }

    let mut command = gated_shell(request);
    command.current_dir(workdir).envs(&access.env);
    command.env("PATH", search_path(bridge.as_ref(), config, is_reachable)?);
    command.env("HOME", &home).env("TMPDIR", &home).env(MARK, &id);
    let mut network = None;
    let mut shell = match access.sandbox.as_ref().zip(grants) {
        None => command.spawn()?,
        Some((Sandbox { reach, isolation, .. }, grants)) => {
            if let Reach::Guarded(guard) = reach {
                network = Some(networks.of(context, guard, uplink));
            }
            confine(&mut command, grants, isolation, network.as_deref())?
        }
    };
    let (Some(leader), Some(stdin), Some(output)) =
        (shell.id(), shell.stdin.take(), shell.stdout.take())
    else {
        return Err(ToolError::new("the shell did not start"));
    };

    let mut reaper = script(include_str!("reaper.sh"));
    reaper.arg(leader.to_string()).arg(format!("{MARK}={id}")).arg(folder.path());
    let reaper = reaper.current_dir("/").env("PATH", SYSTEM_PATH).spawn()?;
    let _ = folder.keep();

    // Opens the gate.
    rustix::io::write(&stdin, b"\n")?;
    Ok(Child { id, group: Group { shell, reaper, _network: network }, stdin, output, bridge })
}

/// Starts `command` in the sandbox, and in the guarded `network` if there is one. Blocks.
fn confine(
    command: &mut Command,
    grants: Grants,
    isolation: &Isolation,
    network: Option<&Network>,
) -> io::Result<process::Child> {
    match (isolation, network) {
        (Isolation::Namespaces(launcher), Some(network)) => {
            network.launch(launcher, command, &grants)
        }
        (Isolation::Namespaces(launcher), None) => {
            sandbox::launch(launcher, command, &grants, None)
        }
        (Isolation::Thread(_), Some(network)) => network.spawn(command, grants),
        (Isolation::Thread(_), None) => sandbox::spawn(command, &grants),
    }
}

fn gated_shell(request: &Request) -> Command {
    let redirect = if request.keeps_stdin { "" } else { "</dev/null" };
    let shell = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|path| Path::new(path).exists());
    let mut command = script(&format!("{GATE} {redirect}"));
    command.args(request.env.iter().map(|(name, value)| format!("{name}={value}")));
    command.args([shell.unwrap_or("/bin/sh"), "-c", "--", &request.command]);
    command.stdout(Stdio::piped());
    command
}

/// A script in a process group of its own, with no environment.
fn script(text: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", text, "cheliped"]).env_clear().process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Leaves out the folders whose programs the shell would find but could not run.
fn search_path(
    bridge: Option<&Bridge>,
    config: &ShellConfig,
    is_reachable: impl Fn(&Path) -> bool,
) -> Result<OsString, env::JoinPathsError> {
    let base = env::split_paths(config.env.get("PATH").map_or(SYSTEM_PATH, String::as_str));
    let first = bridge.map(Bridge::programs).into_iter().chain(&config.path_prepend).cloned();
    let is_usable = |folder: &PathBuf| folder.is_absolute() && is_reachable(folder);
    let folders: Vec<_> = first.chain(base).filter(is_usable).collect();
    // An empty PATH would mean the working folder.
    if folders.is_empty() { Ok(SYSTEM_PATH.into()) } else { env::join_paths(folders) }
}
