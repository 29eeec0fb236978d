//! Which of a client's candidates can talk to which of a server's, and why a path between two
//! fails.

use std::fmt;

use super::usability::PARTITION_BITS;
use super::{Candidate, GidKind, LinkLayer, Rate, Standing};
use crate::{Error, ErrorKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Server,
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Client { Self::Server } else { Self::Client }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Client { "client" } else { "server" })
    }
}

/// The two ends of an RDMA path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pair {
    pub client: Candidate,
    pub server: Candidate,
}

/// Why two candidates cannot talk. A later variant is nearer to a match.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mismatch {
    LinkLayer,
    RoceVersion,
    Family,
    Subnet,
    Partition,
    LimitedMembers,
}

fn mismatch(client: &Candidate, server: &Candidate) -> Option<Mismatch> {
    if client.link_layer() != server.link_layer() {
        Some(Mismatch::LinkLayer)
    } else if client.gid.kind != server.gid.kind {
        Some(Mismatch::RoceVersion)
    } else if client.link_layer() == LinkLayer::Ethernet {
        (client.gid.family() != server.gid.family()).then_some(Mismatch::Family)
    } else if !client.gid.shares_subnet_with(&server.gid) {
        // The first hop would be a router, whose LID only the subnet administrator knows.
        Some(Mismatch::Subnet)
    } else if (client.partition_key ^ server.partition_key) & PARTITION_BITS != 0 {
        Some(Mismatch::Partition)
    } else {
        ((client.partition_key | server.partition_key) <= PARTITION_BITS)
            .then_some(Mismatch::LimitedMembers)
    }
}

pub(super) fn can_talk(client: &Candidate, server: &Candidate) -> bool {
    mismatch(client, server).is_none()
}

/// The diagnosis of the pair that comes nearest.
pub(super) fn why_none_can_talk(
    clients: &[Candidate],
    servers: &[Candidate],
    is_wanted: impl Fn(&Candidate, &Candidate) -> bool,
) -> Error {
    let all = clients.iter().flat_map(|client| servers.iter().map(move |server| (client, server)));
    let nearest = all
        .filter(|(client, server)| is_wanted(client, server))
        .rev()
        .max_by_key(|(client, server)| mismatch(client, server));
    nearest
        .and_then(|(client, server)| Pair::new(client.clone(), server.clone()).err())
        .unwrap_or_else(|| Error::new(ErrorKind::NoSuchPort, "those RDMA ports are not offered"))
}

impl fmt::Display for Pair {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} to {}", self.client, self.server)
    }
}

impl Pair {
    /// Fails, showing both values, if the two cannot talk.
    pub fn new(client: Candidate, server: Candidate) -> Result<Self, Error> {
        let differ = |left: &dyn fmt::Display, right: &dyn fmt::Display| {
            format!("the client has {left} and the server has {right}")
        };
        let (cause, advice) = match mismatch(&client, &server) {
            None => return Ok(Self { client, server }),
            Some(Mismatch::LinkLayer) => (
                differ(&client.link_layer(), &server.link_layer()),
                "set ipc.rdma.device at both ends to ports on the same fabric",
            ),
            Some(Mismatch::RoceVersion) => (
                differ(&client.gid.kind, &server.gid.kind),
                "leave ipc.rdma.gid-index unset, and enable RoCE v2 at both ends",
            ),
            Some(Mismatch::Family) => (
                format!(
                    "the address families differ: {}",
                    differ(&client.gid.address(), &server.gid.address())
                ),
                "give both interfaces an IPv4 address, or both an IPv6 one, and leave \
                 ipc.rdma.gid-index unset",
            ),
            Some(Mismatch::Subnet) => (
                format!(
                    "InfiniBand routers are not supported, and the subnet prefixes differ: {}",
                    differ(&client.gid.value, &server.gid.value)
                ),
                "set ipc.rdma.device at both ends to ports under one subnet manager",
            ),
            Some(Mismatch::Partition) => (
                format!(
                    "the partition keys differ: the client has {:#06x} and the server has {:#06x}",
                    client.partition_key, server.partition_key
                ),
                "set ipc.rdma.pkey to the same partition at both ends",
            ),
            Some(Mismatch::LimitedMembers) => (
                format!("both are limited members of partition {:#06x}", client.partition_key),
                "make one of them a full member in the subnet manager, or set ipc.rdma.pkey to \
                 another partition",
            ),
        };
        let error =
            Error::new(ErrorKind::FabricMismatch, format_args!("no RDMA ports match: {cause}"));
        Err(Self { client, server }.describe(error).advice(advice))
    }

    pub fn at(&self, side: Side) -> &Candidate {
        if side == Side::Client { &self.client } else { &self.server }
    }

    pub fn mtu(&self) -> u16 {
        self.client.mtu.min(self.server.mtu)
    }

    pub fn rate(&self) -> Rate {
        self.client.rate.min(self.server.rate)
    }

    /// Such as `mlx5_0:1 to mlx5_1:1 at 200 Gbit/s`.
    pub fn summary(&self) -> String {
        format!("{} to {} at {}", self.client.port_name(), self.server.port_name(), self.rate())
    }

    /// Adds both ends to a diagnosis.
    pub fn describe(&self, error: Error) -> Error {
        error
            .fact(format_args!("client port: {}", self.client))
            .fact(format_args!("server port: {}", self.server))
    }

    /// The move to RTR failed at `side`.
    pub fn no_route(&self, side: Side, cause: impl fmt::Display) -> Error {
        let own = &self.at(side).gid;
        let from = own.address();
        let to = self.at(side.other()).gid.address();
        let error = Error::new(
            ErrorKind::NoRoute,
            format_args!("the {side} has no RDMA route from {from} to {to}: {cause}"),
        );
        let error = self.suspect_arp(self.describe(error));
        match (own.kind, &own.interface) {
            (GidKind::InfiniBand, _) => {
                error.advice("check with ibping that the two ports reach each other")
            }
            (_, interface) => error.advice(format_args!(
                "on the {side}, `ip route get {to} from {from}` must go through {}, and {to} must \
                 answer there; add that route, or set ipc.rdma.device to ports on one network",
                interface.as_deref().unwrap_or("the port's interface")
            )),
        }
    }

    /// The smallest message from `side` was not acknowledged.
    pub fn blocked(&self, side: Side, cause: impl fmt::Display) -> Error {
        let error = Error::new(
            ErrorKind::PathBlocked,
            format_args!(
                "TCP works but RDMA does not: a small message from the {side} did not get through"
            ),
        );
        self.suspect_arp(self.describe(error.fact(cause))).advice(match self.client.gid.kind {
            GidKind::RoceV2 => {
                "let UDP port 4791 through the firewalls of both hosts and the switches between \
                 them"
            }
            GidKind::RoceV1 => {
                "RoCE v1 cannot cross a router: put both ports on one Ethernet segment, or enable \
                 RoCE v2"
            }
            GidKind::InfiniBand => {
                "check with ibping that both ports are on one fabric, and that \
                 ipc.rdma.service-level is allowed there"
            }
        })
    }

    /// Linux answers ARP for an address on every interface in its subnet, and routes by the first.
    fn suspect_arp(&self, error: Error) -> Error {
        let is_shared = |&side: &Side| self.at(side).gid.standing == Standing::OnSharedSubnet;
        let Some(side) = [Side::Client, Side::Server].into_iter().find(is_shared) else {
            return error;
        };
        let address = self.at(side).gid.address();
        error
            .fact(format_args!(
                "the {side} has another interface in the subnet of {address}, which can answer ARP \
                 for it and take its packets"
            ))
            .advice(format_args!(
                "on the {side}, `sysctl net.ipv4.conf.all.arp_ignore=1 \
                 net.ipv4.conf.all.arp_announce=2 net.ipv4.conf.all.rp_filter=2`, and source \
                 routing: `ip rule add from {address} table N`, with that interface's routes in N"
            ))
    }

    /// The attempt had got nowhere when another was chosen.
    pub fn stalled(&self) -> Error {
        let text =
            format!("nothing got through from {}, while another pair worked", self.summary());
        self.suspect_arp(self.describe(Error::new(ErrorKind::PathBlocked, text)))
            .advice("run `verbline doctor HOST:PORT`, which tries every pair to its end")
    }

    /// A small message passed, but a full packet from `side` did not.
    pub fn drops_large_packets(&self, side: Side, cause: impl fmt::Display) -> Error {
        let mtu = self.mtu();
        let error = Error::new(
            ErrorKind::LargePacketsDropped,
            format_args!(
                "small RDMA packets get through, but one of the full MTU of {mtu} bytes from the \
                 {side} does not"
            ),
        );
        self.describe(error.fact(cause)).advice(format_args!(
            "raise the MTU of the switches between the hosts, or set ipc.rdma.mtu={} at either end",
            (mtu / 2).max(256)
        ))
    }
}
