//! What a host's RDMA devices look like at one moment.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use serde::Serialize;

use super::Rate;

/// The packet sizes that RDMA knows.
pub(crate) const MTUS: [u16; 5] = [256, 512, 1024, 2048, 4096];

#[derive(Debug, Clone)]
pub(crate) struct Device {
    pub name: String,
    pub family: DeviceFamily,
    /// The ports, or why the device cannot be opened or queried.
    pub ports: Result<Vec<Port>, String>,
    /// The numbers of other ports, each with why it cannot be queried.
    pub failed_ports: Vec<(u8, String)>,
    pub numa_node: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeviceFamily {
    InfiniBandOrRoce,
    IWarp,
    Efa,
    Other,
}

#[derive(Debug, Clone)]
pub(crate) struct Port {
    pub number: u8,
    pub state: PortState,
    pub link_layer: LinkLayer,
    pub interface: Option<String>,
    /// Those of IP over InfiniBand. On Ethernet, the GIDs are the addresses.
    pub addresses: Vec<IpAddr>,
    pub rate: Rate,
    pub mtu: u16,
    /// Some RoCE cards report one too, so it says nothing about the link layer.
    pub lid: u16,
    /// The LID of the subnet manager.
    pub manager_lid: u16,
    pub needs_global_route: bool,
    /// By index; InfiniBand only.
    pub partition_keys: Vec<u16>,
    /// Without the table's holes.
    pub gids: Vec<Gid>,
}

/// A port's logical state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum PortState {
    /// There is no link.
    Down,
    /// There is a link, but no subnet manager has configured it.
    Init,
    /// The subnet manager is configuring it.
    Armed,
    /// It can carry traffic.
    Active,
}

impl fmt::Display for PortState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Down => "DOWN",
            Self::Init => "INIT",
            Self::Armed => "ARMED",
            Self::Active => "ACTIVE",
        })
    }
}

/// The kind of network on a port.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum LinkLayer {
    /// InfiniBand.
    InfiniBand,
    /// Ethernet, with RoCE.
    Ethernet,
}

impl fmt::Display for LinkLayer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::InfiniBand => "InfiniBand",
            Self::Ethernet => "Ethernet",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Gid {
    pub index: u8,
    pub value: Ipv6Addr,
    pub kind: GidKind,
    /// Differs from the port's for a VLAN.
    pub interface: Option<String>,
    /// The length of the subnet's prefix within the 128 bits, if it is known.
    pub prefix_length: Option<u8>,
    pub standing: Standing,
}

/// Whether a GID's address belongs to this network namespace, and to one interface alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Own = 0,
    /// Another interface has an address in the same subnet, and may answer ARP for this one.
    OnSharedSubnet = 1,
    /// It is another namespace's, on a card that several share.
    Foreign = 2,
}

impl Standing {
    pub const ALL: [Self; 3] = [Self::Own, Self::OnSharedSubnet, Self::Foreign];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum GidKind {
    InfiniBand,
    RoceV1,
    RoceV2,
}

impl fmt::Display for GidKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::InfiniBand => "InfiniBand",
            Self::RoceV1 => "RoCE v1",
            Self::RoceV2 => "RoCE v2",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum AddressFamily {
    Ipv4,
    Ipv6,
    LinkLocal,
}

impl Gid {
    pub fn address(&self) -> IpAddr {
        self.value.to_canonical()
    }

    pub(super) fn family(&self) -> AddressFamily {
        match self.address() {
            IpAddr::V4(_) => AddressFamily::Ipv4,
            IpAddr::V6(address) if address.is_unicast_link_local() => AddressFamily::LinkLocal,
            IpAddr::V6(_) => AddressFamily::Ipv6,
        }
    }

    pub fn is_link_local(&self) -> bool {
        self.family() == AddressFamily::LinkLocal
    }

    pub fn can_be_routed(&self) -> bool {
        self.kind == GidKind::RoceV2 && !self.is_link_local()
    }

    /// Link-local and v1 GIDs cannot cross a router, and often miss the fabric's lossless class.
    pub(super) fn is_last_resort(&self) -> bool {
        match self.kind {
            GidKind::InfiniBand => false,
            GidKind::RoceV2 => self.is_link_local(),
            GidKind::RoceV1 => true,
        }
    }

    pub(super) fn shares_subnet_with(&self, other: &Self) -> bool {
        let common_bits = (self.value.to_bits() ^ other.value.to_bits()).leading_zeros();
        let length = if self.kind == GidKind::InfiniBand {
            Some(64)
        } else {
            self.prefix_length.max(other.prefix_length)
        };
        length.is_some_and(|length| common_bits >= length.into())
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, GID {} {}", self.kind, self.index, self.address())
    }
}
