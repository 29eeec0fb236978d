//! Matches a client's candidates with a server's, and describes the path between a pair.

use std::fmt;

use super::select::PARTITION_BITS;
use super::{Candidate, GidKind, LinkLayer};
use crate::verbs::{Destination, GlobalRoute};
use crate::{Error, ErrorKind};

/// Pairs of ports tried for one connection, time allowing.
pub(crate) const MAX_ATTEMPTS: usize = 4;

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

/// The indexes of the candidates to try, best first and never empty; or the diagnosis.
pub(crate) fn pairs(
    client: &[Candidate],
    server: &[Candidate],
) -> Result<Vec<(usize, usize)>, Error> {
    let all =
        || (0..client.len()).flat_map(|left| (0..server.len()).map(move |right| (left, right)));
    let mut found: Vec<_> =
        all().filter(|&(left, right)| mismatch(&client[left], &server[right]).is_none()).collect();
    // Among equals, a later try avoids the ports that have failed: there is time for few.
    for next in 0..found.len().min(MAX_ATTEMPTS) {
        let (tried, rest) = found.split_at_mut(next);
        let cost = |&(left, right): &(usize, usize)| {
            let (left, right) = (&client[left], &server[right]);
            let reuse = |&(old_left, old_right): &(usize, usize)| {
                usize::from(left.is_on_port_of(&client[old_left]))
                    + usize::from(right.is_on_port_of(&server[old_right]))
            };
            (
                left.gid.is_last_resort(),
                !left.gid.shares_subnet_with(&right.gid),
                tried.iter().map(reuse).sum::<usize>(),
            )
        };
        let best = (0..rest.len()).min_by_key(|&index| cost(&rest[index])).unwrap_or(0);
        rest[..=best].rotate_right(1);
    }
    found.truncate(MAX_ATTEMPTS);
    if !found.is_empty() {
        return Ok(found);
    }
    let nearest = all().rev().max_by_key(|&(left, right)| mismatch(&client[left], &server[right]));
    let Some((left, right)) = nearest else {
        return Err(Error::violation("it offered RDMA without a port"));
    };
    Pair::new(client[left].clone(), server[right].clone()).map(|_| found)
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

    /// How `side` addresses the other end. RoCE always needs a global route; InfiniBand only
    /// where a port demands one.
    pub fn destination(&self, side: Side, service_level: u8, traffic_class: u8) -> Destination {
        let (own, peer) = (self.at(side), self.at(side.other()));
        let global = own.link_layer() == LinkLayer::Ethernet
            || own.needs_global_route
            || peer.needs_global_route;
        Destination {
            local_port: own.port,
            lid: peer.lid,
            service_level,
            global_route: global.then_some(GlobalRoute {
                local_gid_index: own.gid.index,
                gid: peer.gid.value,
                traffic_class,
            }),
            mtu: self.mtu(),
        }
    }

    /// Adds both ends to a diagnosis.
    pub fn describe(&self, error: Error) -> Error {
        error
            .fact(format_args!("client port: {}", self.client))
            .fact(format_args!("server port: {}", self.server))
    }

    /// The move to RTR failed at `side`.
    pub fn no_route(&self, side: Side, cause: impl fmt::Display) -> Error {
        let (own, peer) = (&self.at(side).gid, &self.at(side.other()).gid);
        let (from, to) = (own.address(), peer.address());
        let error = Error::new(
            ErrorKind::NoRoute,
            format_args!("the {side} has no RDMA route from {from} to {to}: {cause}"),
        );
        let error = self.describe(error);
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
        self.describe(error.fact(cause)).advice(match self.client.gid.kind {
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
