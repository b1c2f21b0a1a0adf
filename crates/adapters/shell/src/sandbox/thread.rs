//! The sandbox on Linux without namespaces. Landlock, capabilities and seccomp all bind one thread
//! and what it starts, so a thread that is made for the purpose stands in for a launcher program.

use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use rustix::thread::gettid;

use super::{Grants, rules};

/// Runs `work` on a confined thread, and returns once that thread is gone.
pub(super) fn confined<T: Send>(
    grants: &Grants,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let (id, result) = thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, || {
            (gettid(), rules::confine(grants).map_err(io::Error::other).and_then(|()| work()))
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
