//! This network namespace's IP addresses and routes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use if_addrs::IfAddr;

use crate::fabric::Standing;

#[derive(Debug, Clone, PartialEq, Eq)]
struct Address {
    interface: String,
    value: IpAddr,
    /// Counted within the 128 bits of a GID.
    prefix_length: u8,
}

impl Address {
    fn is_in_subnet_of(&self, other: &Self) -> bool {
        let IpAddr::V4(own) = self.value else { return false };
        let IpAddr::V4(others) = other.value else { return false };
        96 + (own.to_bits() ^ others.to_bits()).leading_zeros() >= other.prefix_length.into()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Addresses(Vec<Address>);

impl Addresses {
    /// They only order the pairs of ports, so a failure to list them is no error.
    pub fn of_this_host() -> Self {
        let address = |interface: if_addrs::Interface| Address {
            value: interface.ip(),
            prefix_length: match interface.addr {
                IfAddr::V4(address) => 96 + address.prefixlen,
                IfAddr::V6(address) => address.prefixlen,
            },
            interface: interface.name,
        };
        Self(if_addrs::get_if_addrs().unwrap_or_default().into_iter().map(address).collect())
    }

    fn find(&self, value: IpAddr) -> Option<&Address> {
        self.0.iter().find(|address| address.value == value)
    }

    pub fn prefix_length(&self, value: IpAddr) -> Option<u8> {
        self.find(value).map(|address| address.prefix_length)
    }

    pub fn standing(&self, value: IpAddr) -> Standing {
        let Some(own) = self.find(value) else {
            return if self.0.is_empty() { Standing::Own } else { Standing::Foreign };
        };
        // An alias, such as `eth0:1`, is on the same interface.
        let interface = |address: &Address| address.interface.split(':').next().map(str::to_owned);
        let is_rival =
            |other: &Address| own.is_in_subnet_of(other) && interface(other) != interface(own);
        if self.0.iter().any(is_rival) { Standing::OnSharedSubnet } else { Standing::Own }
    }

    pub fn on(&self, interfaces: &[String]) -> Vec<IpAddr> {
        let on_them = self.0.iter().filter(|address| interfaces.contains(&address.interface));
        on_them.map(|address| address.value).collect()
    }
}

/// The address that the kernel's routes would send from, to reach `peer`. No packet is sent.
pub(crate) fn route_source(peer: IpAddr) -> Option<IpAddr> {
    const ROCE_PORT: u16 = 4791;
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((peer, ROCE_PORT)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

#[test]
fn an_address_is_this_hosts_or_not_and_may_have_a_rival_in_its_subnet() {
    let address = |(interface, value): (&str, &str)| Address {
        interface: interface.into(),
        value: value.parse().unwrap(),
        prefix_length: 120,
    };
    let all =
        [("a", "192.0.2.1"), ("b", "192.0.2.2"), ("c", "203.0.113.1"), ("c:1", "203.0.113.2")];
    let addresses = Addresses(all.map(address).into());
    assert_eq!(
        ["192.0.2.2", "203.0.113.1", "192.0.2.3"]
            .map(|own| addresses.standing(own.parse().unwrap())),
        [Standing::OnSharedSubnet, Standing::Own, Standing::Foreign]
    );
}
