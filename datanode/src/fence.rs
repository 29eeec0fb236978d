//! Who may change each replica. A later stamp takes a block from an earlier one, so that a writer
//! which has been replaced changes nothing more.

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
    has_let_go: CancellationToken,
}

/// Keeps earlier stamps from one replica. It is held until the last I/O has returned, or is given up.
pub(crate) struct Fence {
    fences: Arc<Fences>,
    block: BlockId,
    /// Asks its holder to let go.
    pub stop: CancellationToken,
}

impl Drop for Fence {
    fn drop(&mut self) {
        if let Some(holder) = self.fences.holders.lock().remove(&self.block) {
            holder.has_let_go.cancel();
        }
    }
}

impl Fences {
    /// Stops whoever has the block with an earlier stamp, and waits for their I/O.
    pub async fn take(self: &Arc<Self>, block: BlockId, stamp: GenerationStamp) -> FsResult<Fence> {
        loop {
            let holder = match self.holders.lock().entry(block) {
                Entry::Occupied(taken) => taken.get().clone(),
                Entry::Vacant(free) => {
                    let stop = self.stopping.child_token();
                    let has_let_go = CancellationToken::new();
                    free.insert(Holder { stamp, stop: stop.clone(), has_let_go });
                    return Ok(Fence { fences: Arc::clone(self), block, stop });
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
