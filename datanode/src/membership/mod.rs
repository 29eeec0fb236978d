//! The datanode's side of membership. It keeps a link to each namenode of the group, so that any
//! can take over with all replicas known, and one that is away delays no other.

mod link;
mod member;
mod namenodes;
mod retries;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::{AbortHandle, JoinSet};
use verbline_protocol::{ErrorKind, FsError};

use self::link::Link;
pub(crate) use self::member::Member;
pub(crate) use self::namenodes::KnownNamenodes;

/// How long a stop waits for the namenodes to hear of it.
const FAREWELL_TIME: Duration = Duration::from_secs(2);

impl Member {
    /// Returns only if every namenode refuses it for good, or too many volumes have failed.
    pub async fn run(self: Arc<Self>) -> FsError {
        let store = &self.store;
        let refusal = store.broken.run_until_cancelled(self.keep_links()).await;
        if let Some(refusal) = refusal {
            return refusal;
        }
        // A volume may have come back since the store gave up.
        let failure = store.check_enough_volumes().err();
        failure.unwrap_or_else(|| ErrorKind::Other.because("the volumes have failed"))
    }

    /// Keeps one link running for each known address, until a link says that all refuse for good.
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
        let registered = self.namenodes.take_registrations();
        let farewells = registered.iter().map(|at| at.namenode.announce_stop(at.registration));
        // A namenode that does not hear this finds out by the silence.
        let _ = tokio::time::timeout(FAREWELL_TIME, join_all(farewells)).await;
    }
}
