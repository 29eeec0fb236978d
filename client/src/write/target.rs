//! The file that a writer has open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use verbline_protocol::{
    DatanodeId, Grant, Lease, LeaseClaim, OpenWrite, PipelineError, WriteKind,
};
use verbline_transfer::{Leader, Pipeline};

use crate::shared::{Reply, Shared};
use crate::{Error, ErrorKind, Result};

/// How long a writer avoids a datanode that has failed it.
const EXCLUSION_TIME: Duration = Duration::from_secs(30);

pub(crate) struct Target {
    pub client: Arc<Shared>,
    pub lease: LeaseClaim,
    pub block_size: u64,
    pub replication: u16,
    pub failed: HashMap<DatanodeId, (Instant, PipelineError)>,
}

impl Target {
    pub fn new(client: &Arc<Shared>, lease: Lease, block_size: u64, replication: u16) -> Self {
        Self {
            client: Arc::clone(client),
            lease: LeaseClaim { claim: client.claim.clone(), lease },
            block_size: block_size.max(1),
            replication,
            failed: HashMap::new(),
        }
    }

    /// Calls the namenode. An open file waits out safe mode, as after a restart.
    pub async fn ask<T, F>(&self, call: impl Fn(Arc<Leader>, LeaseClaim) -> F) -> Result<T>
    where
        F: Future<Output = Reply<T>>,
    {
        let one_try = || self.client.namenodes.call(|leader| call(leader, self.lease.clone()));
        self.client.patience().call(&[ErrorKind::SafeMode], one_try).await
    }

    /// False if the datanode was being avoided already.
    pub fn avoid(&mut self, failure: &PipelineError) -> bool {
        tracing::warn!("writing without {failure}");
        self.failed.insert(failure.node.id, (Instant::now(), failure.clone())).is_none()
    }

    pub fn forgive_old_failures(&mut self) {
        self.failed.retain(|_, (since, _)| since.elapsed() < EXCLUSION_TIME);
    }

    /// `None` if the grant names no datanode.
    pub async fn open_pipeline(
        &self,
        grant: &Grant,
        kind: WriteKind,
    ) -> std::result::Result<Option<Pipeline>, PipelineError> {
        let Grant { block, pipeline, position, token, .. } = grant.clone();
        let write = OpenWrite {
            block: block.id,
            stamp: block.stamp,
            block_size: self.block_size,
            kind,
            position,
            timeout: self.client.datanode_timeout,
            pipeline,
            token,
        };
        Pipeline::open(&self.client.datanodes, write).await
    }
}

pub(super) fn no_datanode() -> Error {
    ErrorKind::Unavailable.because("none of the block's datanodes is registered with the namenode")
}
