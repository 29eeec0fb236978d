//! The file that a writer has open: its lease, the calls that need that, and the datanodes that
//! this writer avoids.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use verbline_protocol::{DatanodeId, Grant, Lease, OpenWrite, PipelineError, UserLease, WriteKind};
use verbline_transfer::{Leader, Pipeline};

use crate::context::{ClientContext, Reply};
use crate::{Error, ErrorKind, Result};

/// How long a writer avoids a datanode that has failed it.
const EXCLUSION_TIME: Duration = Duration::from_secs(30);

pub(crate) struct LeasedFile {
    pub client: Arc<ClientContext>,
    pub lease: UserLease,
    pub block_size: u64,
    pub replication: u16,
    /// New blocks avoid these datanodes.
    pub excluded: HashMap<DatanodeId, Exclusion>,
}

/// Since when, and why, a writer avoids a datanode.
pub(crate) struct Exclusion {
    since: Instant,
    pub failure: PipelineError,
}

impl LeasedFile {
    pub fn new(
        client: &Arc<ClientContext>,
        lease: Lease,
        block_size: u64,
        replication: u16,
    ) -> Self {
        Self {
            client: Arc::clone(client),
            lease: UserLease { stated_user: client.stated_user.clone(), lease },
            block_size: block_size.max(1),
            replication,
            excluded: HashMap::new(),
        }
    }

    /// Calls the namenode. An open file waits out safe mode, as after a restart.
    pub async fn ask<T, F>(&self, call: impl Fn(Arc<Leader>, UserLease) -> F) -> Result<T>
    where
        F: Future<Output = Reply<T>>,
    {
        let one_try = || self.client.namenodes.call(|leader| call(leader, self.lease.clone()));
        self.client.retry_budget().call(&[ErrorKind::SafeMode], one_try).await
    }

    /// Has new blocks avoid the datanode for a while. False if they did already.
    pub fn exclude(&mut self, failure: &PipelineError) -> bool {
        tracing::warn!("writing without {failure}");
        let exclusion = Exclusion { since: Instant::now(), failure: failure.clone() };
        self.excluded.insert(failure.node.id, exclusion).is_none()
    }

    pub fn expire_exclusions(&mut self) {
        self.excluded.retain(|_, exclusion| exclusion.since.elapsed() < EXCLUSION_TIME);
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
