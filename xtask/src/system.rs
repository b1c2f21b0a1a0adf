//! What the throwaway servers need of the machine.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use uuid::Uuid;

const START_TIMEOUT: Duration = Duration::from_mins(2);

/// A server's process. Dropping it stops the server.
#[derive(Debug)]
pub(crate) struct Daemon {
    child: Child,
    /// Asks it to stop, if it has processes of its own that a kill would leave behind.
    stop: Option<Command>,
}

impl Daemon {
    /// Starts `command` with its output in `log`, and returns once `port` takes connections.
    pub(crate) fn start(
        command: &mut Command,
        stop: Option<Command>,
        log: &Path,
        port: u16,
    ) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?;
        let (mut daemon, began) = (Self { child, stop }, Instant::now());
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            if daemon.child.try_wait()?.is_some() || began.elapsed() > START_TIMEOUT {
                bail!("{command:?} did not start:\n{}", fs::read_to_string(log)?);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.stop.as_mut().is_none_or(|stop| output(stop).is_err()) {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}

/// Installs Debian's `packages`, which needs root.
pub(crate) fn apt_install(packages: &[&str]) -> Result<()> {
    let apt = |args: &[&str]| {
        output(Command::new("apt-get").args(args).env("DEBIAN_FRONTEND", "noninteractive"))
    };
    apt(&["update"])?;
    apt(&[&["install", "-y", "--no-install-recommends"], packages].concat()).map(drop)
}

/// Below the ports that the system hands out, so that nobody is given it during a restart.
pub(crate) fn free_port() -> Result<u16> {
    let mut ports = (0..100).map(|_| 20_000 + Uuid::new_v4().as_fields().1 % 12_000);
    ports
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("no free port")
}

pub(crate) fn is_root() -> Result<bool> {
    Ok(id(&["-u"])? == 0)
}

pub(crate) fn id(args: &[&str]) -> Result<u32> {
    Ok(output(Command::new("id").args(args))?.trim().parse()?)
}

pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {complaint}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
