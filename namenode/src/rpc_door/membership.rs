//! Calls from datanodes.

use std::net::SocketAddr;
use std::time::Duration;

use verbline_protocol::{
    BlockReport, ErrorKind, FsResult, Heartbeat, Introduction, LeaderInfo, Membership, Orders,
    Registration, RunId, Welcome,
};
use verbline_rpc::Context;
use verbline_transfer::Pause;

use super::RpcDoor;
use crate::cluster::LastContact;
use crate::core::{NamenodeState, between_slices};

/// How long a registration waits to hear who has an address.
const PROBE_TIME: Duration = Duration::from_secs(5);

impl RpcDoor {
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
        let own = self.core.cluster_id();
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

    /// `None` from a standby, which may lag. The revocations are left out if they are `known`.
    fn leaders_word(&self, state: &NamenodeState, known: Option<u64>) -> Option<LeaderInfo> {
        let members = state.applied.roster.members.iter().filter(|_| !state.is_alone());
        let revocations = &state.cluster.revocations;
        state.is_leading().then(|| LeaderInfo {
            epoch: state.namespace.history().last().epoch,
            last_block: state.namespace.last_block(),
            namenodes: members
                .map(|member| self.core.settings.group.with_configured_address(member).address)
                .collect(),
            revocations: (known != Some(revocations.version)).then(|| revocations.clone()),
        })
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

impl Membership for RpcDoor {
    async fn register(&self, context: &Context, datanode: Introduction) -> FsResult<Welcome> {
        self.require_secret(context, "registerDatanode")?;
        self.check_admissible(&datanode).await.inspect_err(|error| {
            tracing::warn!("refused the datanode at {}: {error}", context.peer().peer_addr.ip());
        })?;
        self.warn_of_loopback(&datanode.address);
        self.core.await_position(datanode.position).await?;
        while !self.core.update_cluster(|cluster, _| cluster.make_way_for(&datanode)) {
            between_slices().await;
        }
        let welcome = |state: &mut NamenodeState| {
            let contact = LastContact::new(context.peer(), self.core.now());
            Ok(Welcome {
                cluster: self.core.cluster_id(),
                registration: state.cluster.register(&datanode, contact, &state.namespace)?,
                leader: self.leaders_word(state, None),
            })
        };
        self.core.answer_datanode(welcome).await
    }

    async fn announce_stop(&self, context: &Context, registration: Registration) -> FsResult<()> {
        self.require_secret(context, "stopDatanode")?;
        self.core.update_cluster(|cluster, _| cluster.note_stop(registration))
    }

    async fn heartbeat(
        &self,
        context: &Context,
        registration: Registration,
        heartbeat: Heartbeat,
    ) -> FsResult<Orders> {
        self.require_secret(context, "sendHeartbeat")?;
        let answer = |state: &mut NamenodeState| {
            let contact = LastContact::new(context.peer(), self.core.now());
            let orders =
                state.cluster.heartbeat(registration, heartbeat, contact, &state.namespace)?;
            self.core.revocations_followed.notify_waiters();
            Ok(Orders { leader: self.leaders_word(state, Some(heartbeat.revocations)), ..orders })
        };
        // A slow journal must not keep the next heartbeat back until its datanode looks stale.
        let limit = self.core.settings.cluster.stale_after / 3;
        let late = |_| ErrorKind::RetryLater.because("the namenode's journal is slow to sync");
        tokio::time::timeout(limit, self.core.answer_datanode(answer)).await.map_err(late)?
    }

    async fn report(
        &self,
        context: &Context,
        registration: Registration,
        report: BlockReport,
    ) -> FsResult<()> {
        self.require_secret(context, "blockReport")?;
        let core = &self.core;
        core.await_position(report.position).await?;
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
