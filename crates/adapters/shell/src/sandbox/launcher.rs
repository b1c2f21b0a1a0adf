//! The program that puts a command into namespaces.

use std::io;
use std::path::{Path, PathBuf};

/// A program that the shell runs in front of each command, to give the command mount and network
/// namespaces. Usually it is the gateway's own program.
///
/// Only a process with one thread can enter a user namespace, so a running gateway cannot do this
/// itself. Without a launcher, the sandbox uses Landlock and seccomp alone.
///
/// ```no_run
/// use cheliped_shell::{Launcher, Shell, ShellConfig};
///
/// fn main() -> std::io::Result<()> {
///     let launcher = Launcher::init();
///
///     let runtime = tokio::runtime::Runtime::new()?;
///     let mut config = ShellConfig::default();
///     config.launcher = Some(launcher);
///     let shell = Shell::new(config);
///     // Start a gateway with `shell` on `runtime`.
///     Ok(())
/// }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Launcher {
    program: PathBuf,
}

impl Launcher {
    /// Makes this program a launcher. Call it first in `main`, before a thread starts or anything
    /// is printed, since all that comes before it is repeated for each command.
    ///
    /// In a process that a shell has started as its launcher, it becomes the command and does not
    /// return. In any other process it has no effect, however often it is called.
    #[must_use = "a shell uses a launcher only if `ShellConfig::launcher` names it"]
    pub fn init() -> Self {
        #[cfg(target_os = "linux")]
        super::enter_if_launcher();
        // This names the running program even after an upgrade has replaced its file.
        Self::at("/proc/self/exe")
    }

    /// The launcher at the absolute path `program`, whose `main` calls [`init`](Self::init) of the
    /// same version of this crate. It runs unconfined, so commands must be unable to change it.
    pub fn at(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into() }
    }

    /// Checks that this launcher can give commands namespaces on this machine.
    ///
    /// # Errors
    ///
    /// Fails if the launcher cannot be run, prints anything, or may not create namespaces.
    pub async fn try_namespaces(&self) -> io::Result<()> {
        super::probe_namespaces(self.clone()).await
    }

    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(crate) fn program(&self) -> &Path {
        &self.program
    }
}
