//! Checks replicas against their checksums: suspects and those that the namenode asks about at
//! once, and all of them slowly.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use verbline_protocol::{
    Block, BlockId, ErrorKind, FsError, FsResult, GenerationStamp, PACKET_SIZE, Replica,
    ReplicaState,
};
use verbline_rpc::Endpoint;

use crate::block_queue::BlockQueue;
use crate::store::{ReplicaReader, Store};

/// Further suspects are left to the next reader that meets them, or to the slow scan.
const MAX_SUSPECTS: usize = 1000;

/// Replicas that have failed someone's check.
#[derive(Default)]
pub(crate) struct Suspects(BlockQueue<GenerationStamp>);

impl Suspects {
    pub fn add(&self, block: BlockId, stamp: GenerationStamp) {
        if self.0.len() < MAX_SUSPECTS {
            self.0.add(block, stamp);
        }
    }

    /// Adds a replica that could not be read, unless the `error` says nothing about it.
    pub fn add_if_implicated(&self, block: BlockId, stamp: GenerationStamp, error: &FsError) {
        if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unavailable) {
            self.add(block, stamp);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Scanner {
    pub store: Arc<Store>,
    pub endpoint: Endpoint,
    pub suspects: Arc<Suspects>,
}

impl Scanner {
    /// Reads a replica through. True if it is finalised, is exactly this block, and is sound.
    pub async fn verify(&self, block: Block) -> bool {
        let outcome = self.read_through(block, Duration::ZERO).await;
        if let Err(error) = &outcome {
            self.suspects.add_if_implicated(block.id, block.stamp, error);
        }
        let whole = Replica { block, state: ReplicaState::Finalized };
        outcome.is_ok() && self.store.replica(block.id, block.stamp) == Some(whole)
    }

    /// One at a time, so that a replica is not replaced while it is being judged.
    pub async fn check_suspects(self) -> Infallible {
        loop {
            let (id, stamp) = self.suspects.0.next().await;
            if let Some(replica) = self.store.replica(id, stamp)
                && let Some(cause) = self.find_damage(replica, Duration::ZERO).await
            {
                tracing::error!(
                    "a replica is corrupt, and will be replaced if a good one exists: {cause}"
                );
                self.store.mark_corrupt(replica.block).await;
            }
        }
    }

    /// Reads one volume's replicas, at most once in each `period`.
    pub async fn scan_for_ever(
        self,
        volume: usize,
        bytes_per_second: u64,
        period: Duration,
    ) -> Infallible {
        let pause = Duration::from_secs_f64(PACKET_SIZE as f64 / bytes_per_second as f64);
        // From a random place, so that a datanode that restarts often still gets to every replica.
        let mut after = self.store.random_block();
        let mut is_whole_pass = after.is_none();
        loop {
            let pass_start = Instant::now();
            while let (page, Some(last)) = self.store.page_of_volume(volume, after) {
                after = Some(last);
                tokio::task::yield_now().await;
                for replica in page {
                    if self.find_damage(replica, pause).await.is_some() {
                        self.suspects.add(replica.block.id, replica.block.stamp);
                    }
                }
            }
            after = None;
            if is_whole_pass {
                sleep(period.saturating_sub(pass_start.elapsed())).await;
            }
            is_whole_pass = true;
        }
    }

    /// What is wrong with a finalised replica's bytes; not that they merely cannot be read just
    /// now.
    async fn find_damage(&self, replica: Replica, pause_per_packet: Duration) -> Option<FsError> {
        if replica.state != ReplicaState::Finalized {
            return None;
        }
        let block = replica.block;
        let cause = self.read_through(block, pause_per_packet).await.err()?;
        // A deletion or an append may be all that happened.
        let is_damaged = cause.kind() == ErrorKind::Corrupt
            && self.store.replica(block.id, block.stamp) == Some(replica);
        is_damaged.then_some(cause)
    }

    async fn read_through(&self, block: Block, pause_per_packet: Duration) -> FsResult<()> {
        let reader = ReplicaReader::open_for_upkeep(&self.store, block.id, block.stamp).await?;
        for offset in (0..reader.block().length).step_by(PACKET_SIZE) {
            let length = reader.read_checked(&self.endpoint, offset).await?.data.len();
            if !pause_per_packet.is_zero() {
                sleep(pause_per_packet.mul_f64(length as f64 / PACKET_SIZE as f64)).await;
            }
        }
        Ok(())
    }
}
