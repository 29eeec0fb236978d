//! Facts about this host and user that defaults depend on, and the comparison of host names.

use std::net::{IpAddr, UdpSocket};

/// This host's name, as the kernel has it.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Whether two names are one host's. Two full names must be equal; a short name also matches the
/// first label of a full one.
pub fn is_same_host(one: &str, other: &str) -> bool {
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    one.eq_ignore_ascii_case(other)
        || one.eq_ignore_ascii_case(&short(other))
        || other.eq_ignore_ascii_case(&short(one))
}

/// The name of the user who runs this process, or the user id if it has no name.
pub fn login_name() -> String {
    let id = nix::unistd::geteuid();
    nix::unistd::User::from_uid(id).ok().flatten().map_or_else(|| id.to_string(), |user| user.name)
}

/// Whether `address` is one of this host's. This only asks the routing table; it sends nothing.
pub fn is_own_address(address: IpAddr) -> bool {
    let source = || {
        let socket = UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
        socket.connect((address, 1))?;
        socket.local_addr()
    };
    // Only an address of this host's own is its own source.
    address.is_loopback()
        || address.is_unspecified()
        || source().is_ok_and(|own| own.ip() == address)
}

#[test]
fn hosts_match_on_the_short_or_the_full_name() {
    for (one, other, expected) in [
        ("n1", "N1.example", true),
        ("n1.example", "n1", true),
        ("n1.a", "n1.b", false),
        ("n1", "n10", false),
    ] {
        assert_eq!(is_same_host(one, other), expected, "{one} {other}");
    }
}
