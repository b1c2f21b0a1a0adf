//! Holding a sandboxed command to its [`Limits`]. The kernel bounds single processes, and lets root
//! start any number, so all of a command's processes are also counted from time to time.

use std::collections::HashMap;
use std::time::Duration;
use std::{fmt, fs, io};

use rustix::process::Pid;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::Limits;

const FIRST_COUNT: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The limit that a command has gone beyond.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Excess {
    Processes(u64),
    MemoryMb(u64),
}

/// Binds `process` and all that it starts. Blocks.
#[cfg(target_os = "linux")]
pub(super) fn impose(process: Pid, limits: Limits) -> io::Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    /// The kernel counts threads, and those of the user's other programs too.
    const THREADS_EACH: u64 = 8;
    let load = fs::read_to_string("/proc/loadavg")?;
    let running = load.split([' ', '/']).nth(4).and_then(|it| it.parse().ok()).unwrap_or(u64::MAX);
    let threads = limits.processes.saturating_mul(THREADS_EACH).saturating_add(running);
    for (resource, limit, value) in [
        (Resource::Nproc, limits.processes, threads),
        (Resource::Data, limits.memory_mb, limits.memory_mb.saturating_mul(1 << 20)),
        (Resource::Fsize, limits.file_mb, limits.file_mb.saturating_mul(1 << 20)),
    ] {
        if limit > 0 {
            let most = Some(value.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
            prlimit(Some(process), resource, Rlimit { current: most, maximum: most })?;
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn impose(_: Pid, _: Limits) -> io::Result<()> {
    Ok(())
}

/// Returns once the group of `leader` and its descendants are too many or too large.
pub(super) async fn excess(leader: Pid, limits: Limits) -> Excess {
    let mut pause = FIRST_COUNT;
    loop {
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
        if let Ok(Some(excess)) = spawn_blocking(move || count(leader, limits)).await {
            return excess;
        }
    }
}

fn count(leader: Pid, limits: Limits) -> Option<Excess> {
    let members = members(leader.as_raw_nonzero().get());
    if (1..members.len() as u64).contains(&limits.processes) {
        return Some(Excess::Processes(limits.processes));
    }
    let pages: u64 = members.into_iter().filter_map(own_pages).sum();
    let megabytes = (pages * rustix::param::page_size() as u64) >> 20;
    (1..megabytes).contains(&limits.memory_mb).then_some(Excess::MemoryMb(limits.memory_mb))
}

fn members(leader: i32) -> Vec<i32> {
    let (mut members, mut children) = (Vec::new(), HashMap::<i32, Vec<i32>>::new());
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|it| it.file_name());
    for id in names.filter_map(|name| name.to_str()?.parse().ok()) {
        match parent_and_group(id) {
            Some((_, group)) if group == leader => members.push(id),
            Some((parent, _)) => children.entry(parent).or_default().push(id),
            None => {}
        }
    }
    let mut next = 0;
    while let Some(&parent) = members.get(next) {
        members.extend(children.remove(&parent).unwrap_or_default());
        next += 1;
    }
    members
}

/// From the line that proc_pid_stat(5) describes, in which the program's name may hold anything.
fn parent_and_group(id: i32) -> Option<(i32, i32)> {
    let line = fs::read(format!("/proc/{id}/stat")).ok()?;
    let fields = str::from_utf8(line.rsplit(|byte| *byte == b')').next()?).ok()?;
    let mut numbers = fields.split_whitespace().skip(1).map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}

/// The resident pages, without those of files.
fn own_pages(id: i32) -> Option<u64> {
    let line = fs::read_to_string(format!("/proc/{id}/statm")).ok()?;
    let mut numbers = line.split(' ').skip(1).map(str::parse::<u64>);
    numbers.next()?.ok()?.checked_sub(numbers.next()?.ok()?)
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Processes(most) => write!(f, "{most} processes"),
            Self::MemoryMb(most) => write!(f, "{most} MiB of memory"),
        }
    }
}
