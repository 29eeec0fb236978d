//! The datanode's side of membership. It keeps a link to each namenode of the group, so that any can
//! take over with all replicas known, and one that is away delays no other.

mod link;
mod retries;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;
use verbline_access::Authority;
use verbline_protocol::{ErrorKind, FsError, MembershipClient, Registration, RunId, Usage};
use verbline_rpc::Endpoint;

use self::link::Link;
use crate::address::Announcer;
use crate::copier::Copier;
use crate::scanner::Scanner;
use crate::store::Store;

/// How long a stop waits for the namenodes to hear of it.
const FAREWELL_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Member {
    pub run: RunId,
    /// Signals the first registration.
    pub registered: CancellationToken,
    pub store: Arc<Store>,
    pub copier: Arc<Copier>,
    pub scanner: Scanner,
    pub endpoint: Endpoint,
    pub announcer: Announcer,
    pub authority: Option<Arc<Authority>>,
    pub interval: Duration,
    pub namenodes: Namenodes,
}

/// What the links have in common.
pub(crate) struct Namenodes {
    /// The addresses in the settings.
    given: Vec<String>,
    /// Those that the leader has named.
    learnt: watch::Sender<Vec<String>>,
    /// The latest epoch that orders have come from. It is locked while orders are taken.
    epoch: Mutex<u64>,
    /// By the namenodes' ids, since two addresses may lead to one. Each has its registration until it
    /// is told of the stop.
    linked: Mutex<BTreeMap<u64, Option<(MembershipClient, Registration)>>>,
    /// The addresses whose last word was a refusal for good.
    refusing: Mutex<BTreeSet<String>>,
}

impl Namenodes {
    pub fn new(given: Vec<String>) -> Self {
        Self {
            given,
            learnt: watch::Sender::default(),
            epoch: Mutex::new(0),
            linked: Mutex::default(),
            refusing: Mutex::default(),
        }
    }

    fn addresses(&self) -> BTreeSet<String> {
        self.given.iter().chain(&*self.learnt.borrow()).cloned().collect()
    }

    /// Notes whether the one at `address` refuses this datanode for good. Returns whether all do.
    fn note_refusal(&self, address: &str, refuses: bool) -> bool {
        let mut refusing = self.refusing.lock();
        if refuses {
            refusing.insert(address.to_owned());
        } else {
            refusing.remove(address);
        }
        self.addresses().is_subset(&refusing)
    }
}

impl Member {
    /// Returns only if every namenode refuses it for good, or too many volumes have failed.
    pub async fn run(self: Arc<Self>) -> FsError {
        let store = &self.store;
        let refusal = store.broken.run_until_cancelled(self.keep_links()).await;
        refusal
            .or_else(|| store.check_enough_volumes().err())
            .unwrap_or_else(|| ErrorKind::Other.because("the volumes have failed"))
    }

    async fn keep_links(self: &Arc<Self>) -> FsError {
        let mut learnt = self.namenodes.learnt.subscribe();
        let mut links = JoinSet::new();
        let mut running = BTreeMap::<String, AbortHandle>::new();
        loop {
            let wanted = self.namenodes.addresses();
            for (_, needless) in running.iter().filter(|(address, _)| !wanted.contains(*address)) {
                needless.abort();
            }
            running.retain(|address, _| wanted.contains(address));
            for address in wanted {
                running
                    .entry(address)
                    .or_insert_with_key(|address| links.spawn(Link::new(self, address).run()));
            }
            tokio::select! {
                _ = learnt.changed() => {}
                Some(ended) = links.join_next() => match ended {
                    Ok(refusal) => return refusal,
                    Err(end) if end.is_panic() => std::panic::resume_unwind(end.into_panic()),
                    Err(_) => {}
                },
            }
        }
    }

    pub async fn announce_stop(&self) {
        let registered: Vec<_> =
            self.namenodes.linked.lock().values_mut().filter_map(Option::take).collect();
        let farewells =
            registered.iter().map(|(namenode, registration)| namenode.announce_stop(*registration));
        // A namenode that does not hear this finds out by the silence.
        let _ = tokio::time::timeout(FAREWELL_TIME, join_all(farewells)).await;
    }

    fn usage(&self) -> Usage {
        let traffic = self.endpoint.stats().traffic;
        Usage {
            bulk_bytes_received: traffic.bulk_bytes_received,
            bulk_bytes_sent: traffic.bulk_bytes_sent,
            bulk_bytes_copied: traffic.bulk_bytes_copied,
            frame_bytes_received: traffic.frame_bytes_received,
            frame_bytes_sent: traffic.frame_bytes_sent,
            ..self.store.usage()
        }
    }
}
