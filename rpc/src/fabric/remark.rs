//! What the operators at both ends should know about a path that is not simply the best.

use std::net::SocketAddr;
use std::time::Instant;

use super::ranking::Confidence;
use super::search::ChoiceState;
use super::{Candidate, DownPort, History, LinkLayer, Quality, Rate, Search, Side};
use crate::{Error, ErrorKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RemarkKind {
    /// The path is worse than the hosts could have, so the client keeps looking for a better one.
    Shortfall = 0,
    /// Another pair failed, but this one is as good.
    Detour = 1,
    /// The user's order has put it before a faster one.
    AsConfigured = 2,
}

impl RemarkKind {
    pub const ALL: [Self; 3] = [Self::Shortfall, Self::Detour, Self::AsConfigured];
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Remark {
    pub kind: RemarkKind,
    /// Its text is logged after "using RDMA from …, because".
    pub cause: Error,
}

const FIRST_CHOICE_FAILED: &str = "the first choice failed";

impl Search<'_> {
    /// Judges the choices in `used`, and has `history` remember the path to `server`. `down` has
    /// the client's and the server's ports that are down.
    pub fn judge_and_record(
        &self,
        used: &[usize],
        down: [&[DownPort]; 2],
        history: &mut History,
        server: SocketAddr,
        now: Instant,
    ) -> (Quality, Option<Remark>) {
        debug_assert!(used.iter().all(|&index| self.has_worked(index)), "a rail is unproven");
        let classes = used.iter().map(|&index| self.choices[index].class);
        let quality = Quality::new(self.choices[used[0]].class, classes);
        let earlier_path = history.miss_better_path(server, Some(quality), now).map(|path| {
            let text = format!("an earlier connection's better path is not to be had: {path}");
            Error::new(ErrorKind::PortUnusable, text)
        });
        let worse_rail = (0..used.len()).find_map(|number| {
            let earlier = &used[..number];
            let rail = used[number];
            self.better_pair(rail, earlier, now)
                .or_else(|| self.faster_port_that_is_down(rail, earlier, down))
        });
        let shortfall = worse_rail
            .or_else(|| self.network_that_is_down(used[0], down))
            .or_else(|| self.missing_rail(used, down, now))
            .or(earlier_path);
        let remark = if let Some(cause) = shortfall {
            Some(Remark { kind: RemarkKind::Shortfall, cause })
        } else if let Some(cause) = self.detour() {
            Some(Remark { kind: RemarkKind::Detour, cause })
        } else {
            let cause = self.faster_but_later(used[0]);
            cause.map(|cause| Remark { kind: RemarkKind::AsConfigured, cause })
        };
        let rails: Vec<_> = used.iter().map(|&index| self.pair(index).summary()).collect();
        history.record_path(server, quality, rails.join(" and "), now);
        (quality, remark)
    }

    /// Why a choice that would have been welcome is not in use. One that was unlikely from the
    /// start is no loss.
    fn why_unused(&self, index: usize, now: Instant) -> Option<Error> {
        let choice = &self.choices[index];
        if choice.confidence == Confidence::Unlikely {
            return choice.earlier_failure.clone().filter(|_| !self.has_worked(index));
        }
        self.failure(index, now).or_else(|| {
            let text = format!("there was no time to try {}", self.pair(index).summary());
            (!self.has_worked(index)).then(|| Error::new(ErrorKind::HandshakeTimedOut, text))
        })
    }

    /// Why a better pair is not in use, which could have stood in `rail`'s place, beside the
    /// `earlier` rails.
    fn better_pair(&self, rail: usize, earlier: &[usize], now: Instant) -> Option<Error> {
        let class = self.choices[rail].class;
        let mut better = (0..rail).filter(|&index| {
            self.choices[index].class < class && self.is_apart_from(index, earlier)
        });
        let (index, cause) =
            better.find_map(|index| Some((index, self.why_unused(index, now)?)))?;
        Some(match self.choices[index].class.rate() {
            rate if rate > class.rate() => cause.within(format_args!("a path of {rate} failed")),
            _ => cause.within(FIRST_CHOICE_FAILED),
        })
    }

    /// The candidates at one end on whose ports none of the `rails` is.
    fn unused_ports(&self, side: Side, rails: &[usize]) -> impl Iterator<Item = &Candidate> {
        let rails: Vec<_> = rails.iter().map(|&index| self.pair(index)).collect();
        let ports = if side == Side::Client { self.clients } else { self.servers };
        ports.iter().filter(move |end| rails.iter().all(|rail| !rail.at(side).is_on_port_of(end)))
    }

    /// A port that is down states no rate. It is likely to be the match for a fast one at the
    /// other end, if that has no other.
    fn faster_port_that_is_down(
        &self,
        rail: usize,
        earlier: &[usize],
        down: [&[DownPort]; 2],
    ) -> Option<Error> {
        let rate = self.choices[rail].class.rate();
        down_ports(down).find_map(|(side, port)| {
            let alike = |side| {
                self.unused_ports(side, earlier).filter(|end| end.link_layer() == port.link_layer)
            };
            // Many InfiniBand cards have a port with no cable, so another fabric is no sign of a
            // fault.
            let is_on_another_fabric = |peer: &&Candidate| {
                alike(side).next().is_some()
                    && alike(side).all(|own| own.manager_lid != peer.manager_lid)
            };
            let peers = alike(side.other()).filter(|peer| !is_on_another_fabric(peer));
            let unmatched = peers.map(|peer| peer.rate).max()?;
            let is_matched = unmatched <= rate || alike(side).any(|own| own.rate >= unmatched);
            (!is_matched).then(|| {
                let lead = format_args!("the {}'s port of {unmatched} has no match", side.other());
                is_down(side, port).within(lead)
            })
        })
    }

    /// With like ports down at both ends, nothing tells their rate. On InfiniBand they count only
    /// if no other of that kind is in use.
    fn network_that_is_down(
        &self,
        first: usize,
        [client, server]: [&[DownPort]; 2],
    ) -> Option<Error> {
        let uses_ethernet = self.pair(first).client.link_layer() == LinkLayer::Ethernet;
        let counts = |port: &&DownPort| uses_ethernet || port.link_layer == LinkLayer::Ethernet;
        client.iter().filter(counts).find_map(|own| {
            let peer = server.iter().find(|peer| peer.link_layer == own.link_layer)?;
            let lead =
                format_args!("a faster path may be down, to the server's port {}", peer.name);
            Some(is_down(Side::Client, own).within(lead))
        })
    }

    fn missing_rail(&self, used: &[usize], down: [&[DownPort]; 2], now: Instant) -> Option<Error> {
        if used.len() == self.rails() {
            return None;
        }
        let has_another_port = |side: Side| {
            self.unused_ports(side, used).next().is_some()
                || down_ports(down).any(|(own, _)| own == side)
        };
        let mut down = down_ports(down).filter(|(side, _)| has_another_port(side.other()));
        let mut unused = (0..self.choices.len()).filter(|&index| self.is_apart_from(index, used));
        let cause = (down.next().map(|(side, port)| is_down(side, port)))
            .or_else(|| unused.find_map(|index| self.why_unused(index, now)))?;
        Some(cause.within(format_args!("only {} of {} rails can be had", used.len(), self.rails())))
    }

    fn detour(&self) -> Option<Error> {
        let ChoiceState::Failed(cause) = &self.states[*self.started.first()?] else { return None };
        Some(cause.clone().within(FIRST_CHOICE_FAILED))
    }

    fn faster_but_later(&self, first: usize) -> Option<Error> {
        let class = self.choices[first].class;
        let later = self.choices.iter().filter(|choice| {
            choice.class.order > class.order && choice.confidence > Confidence::Unlikely
        });
        let fastest: Rate = later.map(|choice| choice.class.rate()).max()?;
        let text = format!("ipc.rdma.device puts it before a path of {fastest}");
        (fastest > class.rate()).then(|| Error::new(ErrorKind::InvalidSetting, text))
    }
}

fn down_ports(down: [&[DownPort]; 2]) -> impl Iterator<Item = (Side, &DownPort)> {
    let of_side = |(side, ports): (Side, _)| <[_]>::iter(ports).map(move |port| (side, port));
    [Side::Client, Side::Server].into_iter().zip(down).flat_map(of_side)
}

fn is_down(side: Side, DownPort { name, .. }: &DownPort) -> Error {
    Error::new(ErrorKind::PortDown, format_args!("the {side}'s port {name} is not ACTIVE")).advice(
        format_args!("check its cable; if it is not meant to be used, set ipc.rdma.device=^{name}"),
    )
}
