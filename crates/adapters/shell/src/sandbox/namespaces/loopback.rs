//! Brings up the loopback interface, which is down in a new network namespace.

use std::io;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

/// The size of a `struct nlmsghdr`.
const HEADER_BYTES: usize = 16;
/// The size of a `struct ifinfomsg`.
const LINK_BYTES: usize = 16;
/// Loopback has this index in every namespace.
const LOOPBACK_INDEX: i32 = 1;

/// Sends the request that rtnetlink(7) describes, and waits for the kernel's answer.
pub(super) fn bring_up() -> io::Result<()> {
    let mut request = Vec::new();
    request.extend(((HEADER_BYTES + LINK_BYTES) as u32).to_ne_bytes());
    request.extend(libc::RTM_SETLINK.to_ne_bytes());
    request.extend(((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16).to_ne_bytes());
    // The sequence number, the sender, the address family and the device type may all be zero.
    request.extend([0; 12]);
    request.extend(LOOPBACK_INDEX.to_ne_bytes());
    // The new flags come first, and then the mask of the flags to change.
    request.extend(libc::IFF_UP.to_ne_bytes());
    request.extend(libc::IFF_UP.to_ne_bytes());

    let flags = SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, None)?;
    rustix::net::send(&socket, &request, SendFlags::empty())?;
    // A negated error number follows the header, and the rest of the answer is discarded.
    let mut answer = [0; HEADER_BYTES + size_of::<i32>()];
    rustix::net::recv(&socket, &mut answer, RecvFlags::empty())?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
