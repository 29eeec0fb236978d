//! What an endpoint tells its operator about the choice of transport, each thing once.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;

use crate::fabric::{Candidate, DownPort, Pair, Rate, Remark, RemarkKind, Side};
use crate::{Error, ErrorKind};

/// With this many notices remembered, the memory starts afresh.
const MAX_REMEMBERED: usize = 4096;

#[derive(PartialEq, Eq, Hash)]
enum Notice {
    Port(String),
    PortDown(String),
    /// About this host, or about one peer.
    Fallback(Option<IpAddr>, ErrorKind),
    Remark(IpAddr, IpAddr, ErrorKind),
}

/// Connections with the same route should get equally good paths.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    pub peer: IpAddr,
    pub server_port: u16,
    pub rails_wanted: u8,
}

/// The routes whose last connection had a worse path than it could have had.
#[derive(Default)]
struct Shortfalls {
    /// With the rates of that connection's rails.
    lasting: HashMap<Route, Vec<Rate>>,
    begun: u64,
    ended: u64,
}

#[derive(Default)]
pub(crate) struct Notices {
    given: Mutex<HashSet<Notice>>,
    fallbacks: Mutex<HashMap<ErrorKind, u64>>,
    shortfalls: Mutex<Shortfalls>,
}

impl Notices {
    /// True if it has not been given before.
    fn remember(&self, notice: Notice) -> bool {
        let mut given = self.given.lock();
        if given.len() >= MAX_REMEMBERED {
            given.clear();
        }
        given.insert(notice)
    }

    pub fn port_in_use(&self, port: &Candidate) {
        if self.remember(Notice::Port(port.port_name())) {
            tracing::info!("using RDMA port {port}");
        }
    }

    /// This host cannot use RDMA with anyone. That is routine only if it has no device at all.
    pub fn host_lacks_rdma(&self, cause: &Error) {
        if !self.remember(Notice::Fallback(None, cause.kind())) {
            return;
        }
        if cause.kind() == ErrorKind::NoDevice {
            tracing::info!("using TCP: {}", cause.headline());
        } else {
            tracing::warn!("using TCP until RDMA works on this host: {cause}");
        }
    }

    /// A connection uses TCP, because this host has no port to offer.
    pub fn fell_back_for_own_lack(&self, cause: &Error) {
        self.count_fallback(cause);
        self.host_lacks_rdma(cause);
    }

    /// A connection uses TCP, because of `peer` or the network.
    pub fn fell_back_with(&self, peer: SocketAddr, cause: &Error) {
        self.count_fallback(cause);
        if self.remember(Notice::Fallback(Some(peer.ip()), cause.kind())) {
            tracing::warn!("using TCP instead of RDMA with {peer}: {cause}");
        }
    }

    fn count_fallback(&self, cause: &Error) {
        *self.fallbacks.lock().entry(cause.kind()).or_default() += 1;
    }

    pub fn ports_are_down(&self, ports: &[DownPort]) {
        for DownPort { name, .. } in ports {
            if self.remember(Notice::PortDown(name.clone())) {
                tracing::info!("RDMA port {name} is not ACTIVE, so other ports are used");
            }
        }
    }

    /// A connection uses these one or more `rails`.
    pub fn path_in_use(&self, route: Route, rails: &[&Pair], side: Side, remark: Option<&Remark>) {
        rails.iter().for_each(|rail| self.port_in_use(rail.at(side)));
        let first = rails[0];
        let Some(Remark { kind, cause }) = remark else {
            self.end_shortfall(route, rails);
            return;
        };
        let is_news = if *kind == RemarkKind::Shortfall {
            self.begin_shortfall(route, rails)
        } else {
            self.end_shortfall(route, rails);
            let [client, server] = [&first.client, &first.server].map(|end| end.gid.address());
            self.remember(Notice::Remark(client, server, cause.kind()))
        };
        if !is_news {
            return;
        }
        if *kind == RemarkKind::AsConfigured {
            tracing::info!("using RDMA from {first}, because {cause}");
        } else {
            tracing::warn!("using RDMA from {first}, because {cause}");
        }
    }

    /// False if the route has had just this shortfall before.
    fn begin_shortfall(&self, route: Route, rails: &[&Pair]) -> bool {
        let rates: Vec<_> = rails.iter().map(|rail| rail.rate()).collect();
        let mut shortfalls = self.shortfalls.lock();
        if shortfalls.lasting.len() >= MAX_REMEMBERED {
            shortfalls.lasting.clear();
        }
        let earlier = shortfalls.lasting.insert(route, rates.clone());
        shortfalls.begun += u64::from(earlier.is_none());
        earlier != Some(rates)
    }

    fn end_shortfall(&self, route: Route, rails: &[&Pair]) {
        let mut shortfalls = self.shortfalls.lock();
        if shortfalls.lasting.remove(&route).is_none() {
            return;
        }
        shortfalls.ended += 1;
        drop(shortfalls);
        let rails: Vec<_> = rails.iter().map(|rail| rail.summary()).collect();
        tracing::info!("the full RDMA path with {} is back: {}", route.peer, rails.join(" and "));
    }

    /// How many shortfalls have begun, and how many have ended.
    pub fn shortfalls(&self) -> (u64, u64) {
        let shortfalls = self.shortfalls.lock();
        (shortfalls.begun, shortfalls.ended)
    }

    pub fn fallbacks(&self) -> HashMap<ErrorKind, u64> {
        self.fallbacks.lock().clone()
    }
}
