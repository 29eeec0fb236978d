//! Puts the pairs of a client's and a server's candidates in the order of preference.
//!
//! What a pair is worth if it works is its [`PairClass`]. Whether it is likely to work decides only
//! among equals, and how long it is waited for.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::time::Instant;

use super::history::Recollection;
use super::pairing::{can_talk, why_none_can_talk};
use super::quality::PairClass;
use super::{Candidate, GidKind, History};
use crate::Error;

/// No handshake has time to try more.
const MOST_CHOICES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Confidence {
    /// It is tried only while nothing else has worked.
    Unlikely,
    /// Nothing says that the two ports are on one network.
    Doubtful,
    Likely,
    /// It has worked before, or the handshake's socket runs between the two addresses.
    Known,
}

/// A pair of candidates that can talk, if the network lets them.
#[derive(Debug, Clone)]
pub(crate) struct Choice {
    /// The indexes in the two lists of candidates.
    pub(super) client: u8,
    pub(super) server: u8,
    /// For each end, the index of the first candidate on the same port.
    pub(super) ports: [u8; 2],
    pub(super) class: PairClass,
    pub(super) confidence: Confidence,
    pub(super) earlier_failure: Option<Error>,
    /// The choices are dealt into sweeps over the ports. No two of one sweep share a port.
    sweep: u32,
}

impl Choice {
    pub(super) fn shares_a_port_with(&self, other: &Self) -> bool {
        self.ports[0] == other.ports[0] || self.ports[1] == other.ports[1]
    }

    /// The order for finding any pair that works: each port gets a try before any gets another.
    pub(super) fn urgency(&self) -> impl Ord + use<> {
        let is_unlikely = self.confidence == Confidence::Unlikely;
        (is_unlikely, self.class.is_last_resort, Reverse(self.confidence), self.sweep)
    }
}

/// What the client knows beside the two lists.
pub(crate) struct Hints<'a> {
    pub history: &'a History,
    pub now: Instant,
    /// For each of the server's candidates, the address that the kernel's routes would send from.
    pub route_sources: &'a [Option<IpAddr>],
}

/// Best first and never empty; or the diagnosis.
pub(crate) fn rank(
    clients: &[Candidate],
    servers: &[Candidate],
    hints: &Hints<'_>,
    is_wanted: impl Fn(&Candidate, &Candidate) -> bool,
) -> Result<Vec<Choice>, Error> {
    let client_ports = first_on_each_port(clients);
    let server_ports = first_on_each_port(servers);
    let mut choices = Vec::new();
    for (left, client) in clients.iter().enumerate() {
        for (right, server) in servers.iter().enumerate() {
            if !can_talk(client, server) || !is_wanted(client, server) {
                continue;
            }
            let route_source = hints.route_sources.get(right).copied().flatten();
            let recollection = hints.history.recall(client, server, hints.now);
            let (confidence, earlier_failure) =
                match (guess(client, server, route_source), recollection) {
                    (guess, None) => (guess, None),
                    (_, Some(Recollection::Worked)) => (Confidence::Known, None),
                    (_, Some(Recollection::FailedLately(cause))) => {
                        (Confidence::Unlikely, Some(cause))
                    }
                    (Confidence::Unlikely, Some(Recollection::FailedEarlier(_))) => {
                        (Confidence::Unlikely, None)
                    }
                    (_, Some(Recollection::FailedEarlier(cause))) => {
                        (Confidence::Doubtful, Some(cause))
                    }
                };
            choices.push(Choice {
                client: left as u8,
                server: right as u8,
                ports: [client_ports[left], server_ports[right]],
                class: PairClass::of(client, server),
                confidence,
                earlier_failure,
                sweep: 0,
            });
        }
    }
    if choices.is_empty() {
        return Err(why_none_can_talk(clients, servers, is_wanted));
    }
    sort_by_preference(&mut choices, clients, servers);
    assign_sweeps(&mut choices);
    keep_the_most_urgent(&mut choices);
    Ok(choices)
}

fn first_on_each_port(candidates: &[Candidate]) -> Vec<u8> {
    let first = |one: &Candidate| candidates.iter().position(|other| other.is_on_port_of(one));
    candidates.iter().map(|one| first(one).unwrap_or(0) as u8).collect()
}

fn guess(client: &Candidate, server: &Candidate, route_source: Option<IpAddr>) -> Confidence {
    let is_infiniband = client.gid.kind == GidKind::InfiniBand;
    if PairClass::of(client, server).is_foreign {
        Confidence::Unlikely
    } else if client.has_socket_address && server.has_socket_address {
        Confidence::Known
    } else if is_infiniband && client.manager_lid != server.manager_lid {
        // A fabric has one master subnet manager.
        Confidence::Unlikely
    } else if is_infiniband || client.gid.value == server.gid.value {
        Confidence::Likely
    } else if client.gid.is_link_local() {
        Confidence::Doubtful
    } else if client.gid.shares_subnet_with(&server.gid)
        || route_source == Some(client.gid.address())
    {
        Confidence::Likely
    } else {
        Confidence::Doubtful
    }
}

/// Equal pairs go by how many connections their ports have. Once a guess about these two hosts has
/// proved wrong, only those that are known to work count as equal.
fn sort_by_preference(choices: &mut [Choice], clients: &[Candidate], servers: &[Candidate]) {
    let has_failed = choices.iter().any(|choice| choice.earlier_failure.is_some());
    let sure_enough = if has_failed { Confidence::Known } else { Confidence::Likely };
    choices.sort_by_cached_key(|choice| {
        let client = &clients[usize::from(choice.client)];
        let server = &servers[usize::from(choice.server)];
        (
            choice.class,
            Reverse(choice.confidence.min(sure_enough)),
            u32::from(client.connections) + u32::from(server.connections),
            Reverse(choice.confidence),
            Reverse(u8::from(client.has_socket_address) + u8::from(server.has_socket_address)),
            // Like hosts are cabled alike, so ports of one name are on one rail.
            !client.is_on_port_of(server),
        )
    });
}

fn assign_sweeps(choices: &mut [Choice]) {
    // For each end and port, a bit for each sweep that it is in.
    let mut taken = [[0_u128; 256]; 2];
    for choice in choices {
        let [client, server] = choice.ports.map(usize::from);
        choice.sweep = (taken[0][client] | taken[1][server]).trailing_ones();
        let bit = 1_u128.checked_shl(choice.sweep).unwrap_or(0);
        taken[0][client] |= bit;
        taken[1][server] |= bit;
    }
}

fn keep_the_most_urgent(choices: &mut Vec<Choice>) {
    if choices.len() <= MOST_CHOICES {
        return;
    }
    let mut indexes: Vec<_> = (0..choices.len()).collect();
    indexes.sort_by_key(|&index| choices[index].urgency());
    indexes.truncate(MOST_CHOICES);
    indexes.sort_unstable();
    *choices = indexes.into_iter().map(|index| choices[index].clone()).collect();
}
