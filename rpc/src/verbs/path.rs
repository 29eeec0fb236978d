//! The attributes of the path between two ports, as a queue pair needs them at its move to RTR.

use std::net::Ipv6Addr;

/// How to reach the peer's queue pairs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PathAttributes {
    pub local_port: u8,
    pub lid: u16,
    pub service_level: u8,
    pub global_route: Option<GlobalRoute>,
    pub mtu: u16,
}

/// The global route header, which RoCE always needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct GlobalRoute {
    pub local_gid_index: u8,
    pub gid: Ipv6Addr,
    pub traffic_class: u8,
}
