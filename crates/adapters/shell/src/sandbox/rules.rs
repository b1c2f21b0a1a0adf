//! The Landlock ruleset and the seccomp filter that enforce a command's grants.

use cheliped_worker::BoxError;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Grants;

/// Before this version, any file could be truncated.
const OLDEST: ABI = ABI::V3;
/// The first version that governs connections to sockets in the file system.
const NEWEST: ABI = ABI::V9;

/// The Landlock ruleset. Blocks.
pub(super) fn files(grants: &Grants) -> Result<RulesetCreated, RulesetError> {
    let change = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    requiring(OLDEST)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(&grants.readable, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(&grants.writable, change))
}

/// Fails unless the kernel enforces every file right of `abi`.
fn requiring(abi: ABI) -> Result<Ruleset, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))
}

/// The seccomp filter. Landlock's own network rules cover only some protocols, so the filter
/// refuses the socket itself.
pub(super) fn system_calls(grants: &Grants) -> Result<BpfProgram, BoxError> {
    // A local socket, such as Docker's or systemd's, is a way out where Landlock cannot guard it.
    let allows_local = requiring(NEWEST).is_ok();
    let local = allows_local.then_some([libc::AF_UNIX]);
    let network = grants.network.then_some([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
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
    Ok(filter.try_into()?)
}
