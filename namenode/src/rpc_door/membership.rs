//! Calls from datanodes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use verbline_protocol::{
    ErrorKind, FsResult, Heartbeat, Introduction, Membership, Orders, Registration, Report, RunId,
    Welcome,
};
use verbline_rpc::{Context, Endpoint};
use verbline_transfer::{Pause, Peers};

use super::RpcDoor;
use crate::cluster::Contact;
use crate::core::{Core, between_slices};

/// How long a registration waits to hear who has an address.
const PROBE_TIME: Duration = Duration::from_secs(5);

pub(super) struct Datanodes {
    door: RpcDoor,
    core: Arc<Core>,
    peers: Peers,
}

impl Datanodes {
    pub fn new(door: RpcDoor, core: &Arc<Core>, endpoint: &Endpoint) -> Self {
        Self {
            door,
            core: Arc::clone(core),
            peers: Peers::new(endpoint.clone(), core.clock.clone()),
        }
    }

    async fn who_answers(&self, address: &str) -> Option<RunId> {
        let datanode = self.peers.datanode(address);
        loop {
            let probe = tokio::time::timeout(PROBE_TIME, datanode.identify());
            match self.core.clock.watch(probe).await {
                (Ok(Ok(run)), _) => return Some(run),
                (_, Pause::None) => return None,
                (_, Pause::Long) => {}
            }
        }
    }

    async fn check_admissible(&self, datanode: &Introduction) -> FsResult<()> {
        let own = self.core.storage.cluster_id;
        if let Some(other) = datanode.cluster.filter(|&cluster| cluster != own) {
            return Err(ErrorKind::WrongCluster.because(format_args!(
                "the datanode's folder belongs to cluster {other}, but the namenode's is {own}; \
                 nothing was deleted\n  try: check fs.defaultFS; if the namenode was formatted on \
                 purpose, empty the datanode's folder"
            )));
        }
        for rival in self.core.peek(|state| state.cluster.rivals(datanode, self.core.now())) {
            rival.check_ended(datanode, self.who_answers(&rival.address.address).await)?;
        }
        Ok(())
    }

    /// As when the datanode's settings lack the namenode's `dfs.namenode.rpc-bind-host`.
    fn warn_of_loopback(&self, announced: &str) {
        if self.core.settings.address.is_wildcard()
            && let Ok(announced) = announced.parse::<SocketAddr>()
            && announced.ip().is_loopback()
        {
            tracing::warn!(
                "datanode {announced} is on loopback, so no other host can use it\n  try: set its \
                 dfs.datanode.address to an address that they reach"
            );
        }
    }
}

impl Membership for Datanodes {
    async fn register(&self, context: &Context, datanode: Introduction) -> FsResult<Welcome> {
        self.door.require_secret(context, "registerDatanode")?;
        self.check_admissible(&datanode).await.inspect_err(|error| {
            tracing::warn!("refused the datanode at {}: {error}", context.peer().peer_addr.ip());
        })?;
        self.warn_of_loopback(&datanode.address);
        while !self.core.update_cluster(|cluster, _| cluster.make_way_for(&datanode)) {
            between_slices().await;
        }
        let welcome = self.core.update_cluster(|cluster, namespace| {
            let contact = Contact::new(context.peer(), self.core.now());
            Ok(Welcome {
                cluster: self.core.storage.cluster_id,
                registration: cluster.register(&datanode, contact, namespace.history())?,
                last_block: namespace.last_block(),
                revocations: cluster.revocations.clone(),
            })
        });
        self.core.settle().await.and(welcome)
    }

    async fn announce_stop(&self, context: &Context, registration: Registration) -> FsResult<()> {
        self.door.require_secret(context, "stopDatanode")?;
        self.core.update_cluster(|cluster, _| cluster.note_stop(registration))
    }

    async fn heartbeat(
        &self,
        context: &Context,
        registration: Registration,
        heartbeat: Heartbeat,
    ) -> FsResult<Orders> {
        self.door.require_secret(context, "sendHeartbeat")?;
        let orders = self.core.update_cluster(|cluster, namespace| {
            let contact = Contact::new(context.peer(), self.core.now());
            cluster.heartbeat(registration, heartbeat, contact, namespace)
        })?;
        self.core.revocations_followed.notify_waiters();
        // A slow journal must not keep the next heartbeat back until its datanode looks stale.
        let limit = self.core.settings.cluster.stale_after / 3;
        let late = |_| ErrorKind::RetryLater.because("the namenode's journal is slow to sync");
        tokio::time::timeout(limit, self.core.settle()).await.map_err(late)??;
        Ok(orders)
    }

    async fn report(
        &self,
        context: &Context,
        registration: Registration,
        report: Report,
    ) -> FsResult<()> {
        self.door.require_secret(context, "blockReport")?;
        let core = &self.core;
        core.update_cluster(|cluster, namespace| {
            cluster.take_report(registration, &report, namespace)
        })?;
        while report.ends_full_report
            && !core.update_cluster(|cluster, namespace| {
                cluster.finish_report(registration, namespace)
            })?
        {
            between_slices().await;
        }
        core.reported.notify_waiters();
        Ok(())
    }
}
