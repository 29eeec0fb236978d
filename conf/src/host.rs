//! Facts about this host and user that defaults depend on.

use std::net::{IpAddr, UdpSocket};

/// This host's name, as the kernel has it.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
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
