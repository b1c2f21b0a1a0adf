//! Binds the calling thread, and all that it starts, to a command's grants.

use std::io;

use cheliped_plugin::BoxError;
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::{Grants, Sockets, filter};

/// Before this version, any file could be truncated.
const OLDEST: ABI = ABI::V3;
/// The first version that governs TCP ports.
const PORTS: ABI = ABI::V4;
/// The first version that governs connections to sockets in the file system.
const NEWEST: ABI = ABI::V9;

/// Applies Landlock, drops capabilities and installs the seccomp filter. Blocks.
pub(super) fn confine(grants: &Grants) -> Result<(), BoxError> {
    let status = ruleset(grants)?.restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
        return Err("Landlock is not enforced".into());
    }
    drop_capabilities()?;
    Ok(seccompiler::apply_filter(&filter::build(grants)?)?)
}

/// Returns true if Landlock decides which Unix sockets a command can connect to.
pub(super) fn governs_unix_sockets() -> bool {
    requiring(NEWEST).is_ok()
}

fn ruleset(grants: &Grants) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = requiring(OLDEST)?;
    let mut port_rule = None;
    if let Sockets::TcpPort(port) = grants.sockets {
        ruleset = ruleset.handle_access(AccessNet::from_all(PORTS))?;
        port_rule = Some(Ok::<_, RulesetError>(NetPort::new(port, AccessNet::ConnectTcp)));
    }
    let change = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    ruleset
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(port_rule)?
        .add_rules(path_beneath_rules(&grants.readable, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(&grants.writable, change))
}

/// Fails unless the kernel enforces every file right of `abi`. So does any right that is added.
fn requiring(abi: ABI) -> Result<Ruleset, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))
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
