//! The sandbox on Linux without namespaces. Landlock, capabilities and seccomp all bind one thread
//! and what it starts, so a thread that is made for the purpose stands in for a launcher program.

use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use cheliped_worker::BoxError;
use landlock::RulesetStatus;
use rustix::thread::{CapabilitySet, capabilities, gettid, set_capabilities};

use super::{Grants, rules};

/// Runs `work` on a confined thread, and returns once that thread is gone.
pub(super) fn confined<T: Send>(
    grants: &Grants,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let (id, result) = thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, || {
            (gettid(), confine(grants).map_err(io::Error::other).and_then(|()| work()))
        })?;
        thread.join().map_err(|_| io::Error::other("the sandbox's thread panicked"))
    })?;
    // The thread is inside the sandbox and shares the gateway's memory, so a command could trace
    // or signal the gateway through it. A join returns slightly before the kernel has removed it.
    let entry = format!("/proc/self/task/{}", id.as_raw_nonzero());
    while Path::new(&entry).exists() {
        thread::sleep(Duration::from_micros(100));
    }
    result
}

fn confine(grants: &Grants) -> Result<(), BoxError> {
    let status = rules::files(grants)?.restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
        return Err("Landlock is not enforced".into());
    }
    drop_capabilities()?;
    Ok(seccompiler::apply_filter(&rules::system_calls(grants)?)?)
}

/// Root keeps only the right to ignore file modes, for a workspace that another user owns.
/// Landlock has set `no_new_privs`, so running a program does not bring the rest back.
fn drop_capabilities() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.effective &= CapabilitySet::DAC_OVERRIDE;
    sets.permitted &= CapabilitySet::DAC_OVERRIDE;
    sets.inheritable = CapabilitySet::empty();
    Ok(set_capabilities(None, sets)?)
}
