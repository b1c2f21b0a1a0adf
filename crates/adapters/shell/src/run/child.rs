//! Starts a command's processes, and ends them.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use cheliped_plugin::{HOME_FOLDER, ToolContext, ToolError};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{self, ChildStdin, ChildStdout, Command};

use super::bridge::{self, Bridge};
use super::limits::{self, Excess};
use super::search_path::{SYSTEM_PATH, search_path};
use super::{Request, home, quote};
use crate::Limits;
use crate::network::{Network, Networks, Uplink};
use crate::sandbox::{self, CommandPaths, Grants, Isolation, Reach, Sandbox};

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
    limits: Option<(Pid, Limits)>,
    _network: Option<Arc<Network>>,
}

impl Group {
    /// Waits until the shell has exited, or the command has gone beyond a limit.
    pub(super) async fn wait(&mut self) -> Result<io::Result<ExitStatus>, Excess> {
        let Some((leader, limits)) = self.limits else { return Ok(self.shell.wait().await) };
        tokio::select! {
            biased;
            status = self.shell.wait() => Ok(status),
            excess = limits::excess(leader, limits) => Err(excess),
        }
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
    networks: &Networks,
    uplink: &Arc<Uplink>,
    context: &ToolContext,
) -> Result<Child, ToolError> {
    let Request { config, access, .. } = request;
    let folder = tempfile::Builder::new()
        .prefix(FOLDER_PREFIX)
        .rand_bytes(10)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(&config.temp_dir)?;
    let name = folder.path().file_name().unwrap_or_default().to_string_lossy();
    let id = name.trim_start_matches(FOLDER_PREFIX).to_owned();
    let temp = folder.path().join("tmp");
    fs::create_dir(&temp)?;
    let bridge = Bridge::create(folder.path(), &context.commands)?;

    let writable = [temp.clone(), folder.path().join(bridge::CALLS)];
    let paths = CommandPaths {
        own: folder.path(),
        own_writable: &writable,
        programs: &config.path_prepend,
        private: &config.private,
    };
    let grant = |sandbox| Grants::new(&paths, sandbox, context);
    let mut grants = access.sandbox.as_ref().map(grant).transpose()?;

    let base = context.workspace.as_ref().unwrap_or(&temp);
    let workdir = base.join(request.workdir.as_deref().unwrap_or("."));
    if !workdir.is_dir() || grants.as_ref().is_some_and(|grants| !grants.cover(&workdir)) {
        let why = format!("{} is not a folder that commands can work in", workdir.display());
        return Err(ToolError::new(why));
    }
    let home = match (&access.sandbox, access.env.get("HOME").map(Path::new)) {
        (None, Some(real)) => real.into(),
        (sandbox, real) => {
            let granted = sandbox.iter().flat_map(|it| it.readable.iter().chain(&it.writable));
            home::prepare(base, real, granted)
                .map_err(|error| ToolError::new(format!("cannot use {HOME_FOLDER}: {error}")))?
        }
    };

    let mut command = gated_shell(request);
    command.current_dir(workdir).envs(&access.env);
    if access.sandbox.is_some() {
        command.env("NPM_CONFIG_PREFIX", home.join(".local")).env("TMUX_TMPDIR", &home);
    }
    command.envs(context.secrets.variables().filter(|_| context.principal.is_owner()));
    let programs = bridge.as_ref().map(Bridge::programs);
    command.env("PATH", search_path(programs, &home, config, grants.as_mut(), context)?);
    command.env("HOME", &home).env("TMPDIR", &temp).env(MARK, &id);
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

    let limits =
        Pid::from_raw(leader.cast_signed()).zip(access.sandbox.as_ref().map(|it| it.limits));
    limits.map(|(leader, limits)| limits::impose(leader, limits)).transpose()?;
    // Opens the gate.
    rustix::io::write(&stdin, b"\n")?;
    Ok(Child {
        id,
        group: Group { shell, reaper, limits, _network: network },
        stdin,
        output,
        bridge,
    })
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
    let words = [shell.unwrap_or("/bin/sh"), "-c", "--", &request.command];
    let mut command = script(&format!("{GATE} {redirect}"));
    command.args(request.env.iter().map(|(name, value)| format!("{name}={value}")));
    if request.has_terminal {
        // Giving a process a terminal takes code between `fork` and `exec`, which `script` has.
        let line = format!("stty -onlcr cols 120 rows 40; exec {}", words.map(quote).join(" "));
        let args: &[&str] = match cfg!(target_os = "linux") {
            true => &["-qefc", &line, "/dev/null"],
            false => &["-q", "/dev/null", "/bin/sh", "-c", &line],
        };
        command.env("TERM", "xterm").args(["SHELL=/bin/sh", "script"]).args(args);
    } else {
        command.args(words);
    }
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
