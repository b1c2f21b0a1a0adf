//! The seccomp filter, which refuses what Landlock does not govern.

use std::collections::BTreeMap;

use cheliped_plugin::BoxError;
use libc::{c_int, c_long};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::{Attributes, Grants, Sockets, rules};

/// io_uring does the work of other calls out of the filter's sight, and keyrings are not files.
const ALWAYS_REFUSED: [c_long; 4] =
    [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];

// The crate libc lacks these on some architectures. Each has one number on all of ours.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

const ATTRIBUTE_CALLS: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SYS_SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SYS_REMOVEXATTRAT,
    SYS_FILE_SETATTR,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];
/// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`, which work on a file that is open only for reading.
const ATTRIBUTE_IOCTLS: [c_int; 2] = [0x4008_6602, 0x401c_5820];

/// The bits of a socket's type, without flags such as `SOCK_CLOEXEC`.
const SOCKET_TYPE_MASK: c_int = 0xf;
/// On x86-64, the x32 interface offers the calls again under numbers with this bit.
const X32_BIT: c_long = 1 << 30;
/// The x32 calls that have no 64-bit number, among them `sendmsg`, `setsockopt` and `ioctl`.
const X32_ONLY: std::ops::RangeInclusive<c_long> = 512..=547;

/// A test of one argument of a system call.
#[derive(Clone)]
struct Argument(u8, SeccompCmpOp, c_int);

/// For each refused call, the cases in which it is refused. A call without cases always is.
#[derive(Default)]
struct Refusals(BTreeMap<c_long, Vec<SeccompRule>>);

pub(super) fn build(grants: &Grants) -> Result<BpfProgram, BoxError> {
    let mut refusals = Refusals::default();
    refusals.always(ALWAYS_REFUSED);
    refusals.other_families(grants.sockets)?;
    if let Sockets::TcpPort(_) = grants.sockets {
        refusals.ways_around_port_rules()?;
    }
    if grants.attributes == Attributes::Frozen {
        refusals.always(ATTRIBUTE_CALLS.iter().copied());
        for request in ATTRIBUTE_IOCTLS {
            refusals.when(libc::SYS_ioctl, [Argument(1, Eq, request)])?;
        }
    }
    let x32 = Vec::from_iter(refusals.0.keys().copied().chain(X32_ONLY));
    refusals.always(x32.into_iter().map(|call| call | X32_BIT));

    let filter = SeccompFilter::new(
        refusals.0.into_iter().map(|(call, cases)| (call as _, cases)).collect(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EACCES.cast_unsigned()),
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(filter.try_into()?)
}

impl Refusals {
    fn other_families(&mut self, sockets: Sockets) -> Result<(), BackendError> {
        let mut families = Vec::new();
        if sockets != Sockets::None {
            families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
        }
        self.when(libc::SYS_socketpair, [Argument(0, Ne, libc::AF_UNIX)])?;
        // A local socket, such as Docker's or systemd's, is a way out where Landlock cannot guard it.
        if rules::governs_unix_sockets() {
            families.push(libc::AF_UNIX);
        } else {
            // One end of a datagram pair can send to any other socket.
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
                self.when(libc::SYS_socketpair, [has_type(kind)])?;
            }
        }
        if families.is_empty() {
            self.always([libc::SYS_socket]);
            return Ok(());
        }
        self.when(libc::SYS_socket, families.into_iter().map(|family| Argument(0, Ne, family)))
    }

    /// Landlock's port rules see only `bind` and `connect`, and only on plain TCP sockets.
    fn ways_around_port_rules(&mut self) -> Result<(), BackendError> {
        for family in [libc::AF_INET, libc::AF_INET6].map(|family| Argument(0, Eq, family)) {
            for kind in (0..=SOCKET_TYPE_MASK).filter(|kind| *kind != libc::SOCK_STREAM) {
                self.when(libc::SYS_socket, [family.clone(), has_type(kind)])?;
            }
            // MPTCP, SCTP and SMC are streams too.
            let is_not_tcp = [Argument(2, Ne, 0), Argument(2, Ne, libc::IPPROTO_TCP)];
            self.when(libc::SYS_socket, is_not_tcp.into_iter().chain([family]))?;
        }
        // Programs list the interfaces with this protocol. Others can reach local processes.
        let is_not_route = Argument(2, Ne, libc::NETLINK_ROUTE);
        self.when(libc::SYS_socket, [Argument(0, Eq, libc::AF_NETLINK), is_not_route])?;
        // On some kernels, this option turns a TCP socket into an SMC one.
        let is_upper_layer = [Argument(1, Eq, libc::IPPROTO_TCP), Argument(2, Eq, libc::TCP_ULP)];
        self.when(libc::SYS_setsockopt, is_upper_layer)?;
        // Fast Open connects without `connect`.
        let fast_open = MaskedEq(libc::MSG_FASTOPEN.cast_unsigned().into());
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            self.when(call, [Argument(flags, fast_open.clone(), libc::MSG_FASTOPEN)])?;
        }
        // `listen` takes a port without `bind`.
        self.always([libc::SYS_listen, libc::SYS_accept, libc::SYS_accept4]);
        Ok(())
    }

    fn always(&mut self, calls: impl IntoIterator<Item = c_long>) {
        self.0.extend(calls.into_iter().map(|call| (call, Vec::new())));
    }

    /// Refuses `call` if all of `arguments` match. It must not be one that is always refused.
    fn when(
        &mut self,
        call: c_long,
        arguments: impl IntoIterator<Item = Argument>,
    ) -> Result<(), BackendError> {
        let conditions = arguments.into_iter().map(|Argument(index, test, value)| {
            let value = value.cast_unsigned().into();
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value)
        });
        let case = SeccompRule::new(conditions.collect::<Result<_, _>>()?)?;
        self.0.entry(call).or_default().push(case);
        Ok(())
    }
}

fn has_type(kind: c_int) -> Argument {
    Argument(1, MaskedEq(SOCKET_TYPE_MASK.cast_unsigned().into()), kind)
}
