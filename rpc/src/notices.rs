//! What an endpoint tells its operator about the choice of transport, each thing once.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;

use crate::fabric::{Candidate, Pair};
use crate::{Error, ErrorKind};

/// With this many notices remembered, the memory starts afresh.
const MAX_REMEMBERED: usize = 4096;

#[derive(PartialEq, Eq, Hash)]
enum Notice {
    Port(String),
    /// About this host, or about one peer.
    Fallback(Option<IpAddr>, ErrorKind),
    PassedOver(IpAddr, IpAddr, ErrorKind),
}

#[derive(Default)]
pub(crate) struct Notices {
    given: Mutex<HashSet<Notice>>,
    fallbacks: Mutex<HashMap<ErrorKind, u64>>,
}

impl Notices {
    fn is_new(&self, notice: Notice) -> bool {
        let mut given = self.given.lock();
        if given.len() >= MAX_REMEMBERED {
            given.clear();
        }
        given.insert(notice)
    }

    pub fn port_in_use(&self, port: &Candidate) {
        if self.is_new(Notice::Port(port.port_name())) {
            tracing::info!("using RDMA port {port}");
        }
    }

    /// This host cannot use RDMA with anyone. That is routine only if it has no device at all.
    pub fn host_lacks_rdma(&self, cause: &Error) {
        if !self.is_new(Notice::Fallback(None, cause.kind())) {
        } else if cause.kind() == ErrorKind::NoDevice {
            tracing::info!("using TCP: {}", cause.headline());
        } else {
            tracing::warn!("using TCP until RDMA works on this host: {cause}");
        }
    }

    pub fn fell_back(&self, peer: SocketAddr, cause: &Error, is_this_hosts_lack: bool) {
        *self.fallbacks.lock().entry(cause.kind()).or_default() += 1;
        if is_this_hosts_lack {
            self.host_lacks_rdma(cause);
        } else if self.is_new(Notice::Fallback(Some(peer.ip()), cause.kind())) {
            tracing::warn!("using TCP instead of RDMA with {peer}: {cause}");
        }
    }

    /// A better pair of ports failed with `cause` before `used` worked.
    pub fn passed_over(&self, used: &Pair, cause: &Error) {
        if self.is_new(Notice::PassedOver(
            used.client.gid.address(),
            used.server.gid.address(),
            cause.kind(),
        )) {
            tracing::warn!(
                "using RDMA from {} to {}, because the first choice failed: {cause}",
                used.client,
                used.server
            );
        }
    }

    pub fn fallbacks(&self) -> HashMap<ErrorKind, u64> {
        self.fallbacks.lock().clone()
    }
}
