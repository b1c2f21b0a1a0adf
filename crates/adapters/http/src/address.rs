//! Which addresses belong to the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Returns true if `address` is one host on the public internet.
///
/// An IPv6 address that wraps an IPv4 one (mapped, NAT64 or 6to4) is judged by what it wraps.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation()
        || is_benchmarking(address);
    !special
        && !matches!(
            address.octets(),
            [0, ..] // this network
                | [100, 64..=127, ..] // carrier-grade NAT
                | [192, 0, 0, _] // protocol assignments
                | [192, 88, 99, _] // 6to4 relays
                | [224..=255, ..] // multicast, reserved and broadcast
        )
}

pub(crate) fn is_benchmarking(address: Ipv4Addr) -> bool {
    matches!(address.octets(), [198, 18 | 19, ..])
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] // mapped
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low] // NAT64
        | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        }
        [0x2001, ..=0x1ff, ..] => false, // protocol assignments, Teredo among them
        [0x2001, 0xdb8, ..] | [0x3fff, ..=0xfff, ..] => false, // documentation
        [_, _, _, _, 0 | 0x200, 0x5efe, ..] => false, // ISATAP tunnels
        // No other block is given out for global unicast.
        [first, ..] => matches!(first, 0x2000..=0x3fff),
    }
}
