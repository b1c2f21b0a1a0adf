//! Confines a command to the files that it is granted.

mod grants;
#[cfg(target_os = "linux")]
mod linux;

use std::io;

use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

pub(crate) use self::grants::Grants;
#[cfg(target_os = "linux")]
use self::linux::confined;

/// Tries out the strictest sandbox.
pub(crate) async fn probe() -> io::Result<()> {
    spawn_blocking(|| confined(&Grants::default(), || Ok(()))).await?
}

pub(crate) async fn is_available() -> bool {
    probe()
        .await
        .inspect_err(|error| tracing::warn!(%error, "no sandbox, so commands need approval"))
        .is_ok()
}

/// Starts `command` in a sandbox, or not at all. It must run nothing untrusted until this has
/// returned. Blocks.
pub(crate) fn spawn(command: &mut Command, grants: &Grants) -> io::Result<Child> {
    let runtime = Handle::current();
    confined(grants, || {
        let _entered = runtime.enter();
        command.spawn()
    })
}

#[cfg(not(target_os = "linux"))]
fn confined<T>(_: &Grants, _: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    Err(io::Error::other("the sandbox needs Linux"))
}
