//! Finished blocks that their datanodes did not sync, and that an `hsync` must make durable.

use futures_util::future::join_all;
use verbline_protocol::{Block, BlockToken, DatanodeAddress, Failure, PipelineError};

use super::leased_file::LeasedFile;
use crate::{Error, Result};

pub(super) struct UnsyncedBlock {
    pub block: Block,
    pub pipeline: Vec<DatanodeAddress>,
    pub min_replicas: u16,
    pub token: Option<BlockToken>,
}

impl UnsyncedBlock {
    /// Has every datanode of the pipeline sync its replica, and waits for those that are away. As
    /// in a pipeline, the writer goes on without one that fails, but only down to the minimum
    /// replication.
    pub async fn sync(self, file: &mut LeasedFile) -> Result<()> {
        let outcomes = join_all(self.pipeline.iter().map(|node| self.sync_on(file, node))).await;
        let mut synced = self.pipeline.len();
        for (node, outcome) in self.pipeline.iter().zip(outcomes) {
            let Err(cause) = outcome else { continue };
            let failure = PipelineError::new(node, cause);
            synced -= 1;
            if synced < self.min_replicas.max(1).into() {
                return Err(Error::from(failure).within(format!("cannot sync {}", self.block.id)));
            }
            file.exclude(&failure);
        }
        Ok(())
    }

    async fn sync_on(&self, file: &LeasedFile, node: &DatanodeAddress) -> Result<()> {
        let datanode = file.client.datanode(node);
        let Block { id, stamp, .. } = self.block;
        let sync = || async {
            let synced = datanode.sync_replica(node.addressee(), self.token.clone(), id, stamp);
            synced.await.map_err(Failure::from)
        };
        // One that has failed this writer already is not waited for again.
        if file.excluded.contains_key(&node.id) {
            return sync().await.map_err(|failure| failure.cause);
        }
        file.client.retry_budget().call(&[], sync).await
    }
}
