//! Who may change each replica. A later stamp takes a block from an earlier one, so that a writer
//! which has been replaced changes nothing more.
//!
//! - A write, and each step of a lease's recovery, takes the block's [`Fence`] before it touches
//!   the replica. A block has at most one fence at a time.
//! - The holder must end its work soon once [`Fence::stop`] is cancelled, and must keep the fence
//!   until its last disk call has returned or is given up as hung. So once [`Fences::take`] has
//!   returned, no earlier write begins to store another packet.
//! - A disk call that hangs outlives the fence, but keeps its claim on the replica in the store.
//! - Nothing is remembered of a fence that is dropped. From then on, the stamp in the replica's
//!   name is what refuses an earlier writer.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use verbline_protocol::{BlockId, ErrorKind, FsResult, GenerationStamp};

#[derive(Default)]
pub(crate) struct Fences {
    holders: Mutex<HashMap<BlockId, Holder>>,
    /// Stops every holder, now and later.
    pub stopping: CancellationToken,
}

#[derive(Clone)]
struct Holder {
    stamp: GenerationStamp,
    stop: CancellationToken,
    /// A latch, which the drop of its fence cancels.
    has_let_go: CancellationToken,
}

/// The right to change one replica under one stamp, until this is dropped.
pub(crate) struct Fence {
    fences: Arc<Fences>,
    block: BlockId,
    stamp: GenerationStamp,
    /// Cancelled when a later stamp wants the block, the write fails, or the datanode stops.
    pub stop: CancellationToken,
}

impl Fence {
    pub fn is_for(&self, block: BlockId, stamp: GenerationStamp) -> bool {
        self.block == block && self.stamp == stamp
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        let holder = self.fences.holders.lock().remove(&self.block);
        debug_assert!(
            holder.as_ref().is_some_and(|holder| holder.stamp == self.stamp),
            "a block changed hands while its fence was held"
        );
        if let Some(holder) = holder {
            holder.has_let_go.cancel();
        }
    }
}

impl Fences {
    /// Stops whoever has the block with an earlier stamp, and waits for them to let go. It fails if
    /// the holder has this stamp or a later one.
    pub async fn take(self: &Arc<Self>, block: BlockId, stamp: GenerationStamp) -> FsResult<Fence> {
        loop {
            let holder = match self.holders.lock().entry(block) {
                Entry::Occupied(taken) => taken.get().clone(),
                Entry::Vacant(free) => {
                    let stop = self.stopping.child_token();
                    let has_let_go = CancellationToken::new();
                    free.insert(Holder { stamp, stop: stop.clone(), has_let_go });
                    return Ok(Fence { fences: Arc::clone(self), block, stamp, stop });
                }
            };
            if holder.stamp >= stamp {
                return Err(ErrorKind::AlreadyExists.because(format_args!(
                    "it is already writing {block}, with stamp {}",
                    holder.stamp
                )));
            }
            holder.stop.cancel();
            holder.has_let_go.cancelled().await;
        }
    }
}
