//! Calls from datanodes.

use verbline_protocol::{
    ClusterId, ErrorKind, FsResult, Introduction, Membership, Orders, Registration, Report, Usage,
};
use verbline_rpc::Context;

use crate::cluster::Contact;
use crate::core::{Core, State};

impl Membership for Core {
    async fn register(
        &self,
        context: &Context,
        datanode: Introduction,
    ) -> FsResult<(ClusterId, Registration)> {
        if let Some(other) = datanode.cluster.filter(|&cluster| cluster != self.storage.cluster_id)
        {
            let error = ErrorKind::WrongCluster.because(format_args!(
                "the datanode's folder belongs to cluster {other}, but the namenode's is {}; \
                 nothing was deleted\n  try: check fs.defaultFS; if the namenode was formatted on \
                 purpose, empty the datanode's folder",
                self.storage.cluster_id
            ));
            tracing::warn!("refused the datanode at {}: {error}", context.peer().peer_addr.ip());
            return Err(error);
        }
        self.write(|transaction| {
            let State { namespace, cluster } = transaction.state;
            Ok((
                self.storage.cluster_id,
                cluster.register(&datanode, Contact::now(context.peer()), namespace.history())?,
            ))
        })
        .await
    }

    async fn heartbeat(
        &self,
        context: &Context,
        registration: Registration,
        usage: Usage,
    ) -> FsResult<Orders> {
        self.write(|transaction| {
            let State { namespace, cluster } = transaction.state;
            cluster.heartbeat(registration, usage, Contact::now(context.peer()), namespace)
        })
        .await
    }

    async fn report(&self, registration: Registration, report: Report) -> FsResult<()> {
        self.write(|transaction| {
            let State { namespace, cluster } = transaction.state;
            cluster
                .take_report(registration, &report, namespace)
                .inspect(|()| self.reported.notify_waiters())
        })
        .await
    }
}
