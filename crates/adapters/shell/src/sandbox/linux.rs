//! The sandbox on Linux. Landlock, capabilities and seccomp all bind one thread and what it
//! starts, so a thread that is made for the purpose stands in for a launcher program.

use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use cheliped_worker::BoxError;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, LandlockStatus, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, gettid, set_capabilities};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Grants;

/// Before this version, any file could be truncated.
const OLDEST: ABI = ABI::V3;
/// The first version that governs connections to sockets in the file system.
const NEWEST: ABI = ABI::V9;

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
    let abi = restrict_files(grants)?;
    drop_capabilities()?;
    // A local socket, such as Docker's or systemd's, is a way out where Landlock cannot guard it.
    restrict_sockets(abi >= NEWEST, grants.network)
}

fn restrict_files(grants: &Grants) -> Result<ABI, BoxError> {
    let change = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let status = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(&grants.readable, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(&grants.writable, change))?
        .restrict_self()?;
    let is_enforced = status.ruleset != RulesetStatus::NotEnforced && status.no_new_privs;
    match status.landlock {
        LandlockStatus::Available { effective_abi, .. } if is_enforced => Ok(effective_abi),
        _ => Err("Landlock is not enforced".into()),
    }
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

/// Landlock's own network rules cover only some protocols, so this refuses the socket itself.
fn restrict_sockets(allows_local: bool, allows_network: bool) -> Result<(), BoxError> {
    let local = allows_local.then_some([libc::AF_UNIX]);
    let network = allows_network.then_some([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    let is_not = |family: i32| {
        let family = family.cast_unsigned().into();
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family)
    };
    let allowed = local.into_iter().flatten().chain(network.into_iter().flatten());
    let conditions = allowed.map(is_not).collect::<Result<Vec<_>, _>>()?;
    // A call with no rules is always refused.
    let sockets = if conditions.is_empty() { vec![] } else { vec![SeccompRule::new(conditions)?] };

    // io_uring makes sockets without that call, and the user's keyrings are not files.
    let always =
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
    let calls = always.map(|call| (call, vec![])).into_iter().chain([(libc::SYS_socket, sockets)]);
    // The x32 interface offers each call under a second number.
    let calls = calls.flat_map(|(call, rules)| [(call | 1 << 30, rules.clone()), (call, rules)]);
    let filter = SeccompFilter::new(
        calls.map(|(call, rules)| (call as _, rules)).collect(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EACCES.cast_unsigned()),
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
