//! Who may change each replica. A later stamp takes a block from an earlier one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use verbline_protocol::{BlockId, ErrorKind, FsResult, Stamp};

use crate::write::Write;

#[derive(Default)]
pub(crate) struct Turns {
    slots: Mutex<HashMap<BlockId, Arc<Slot>>>,
    /// Stops every write, now and later.
    pub stopping: CancellationToken,
}

pub(crate) struct Slot {
    stamp: Stamp,
    pub stop: CancellationToken,
    ended: CancellationToken,
    /// The user who has opened it, if they hold only a token.
    pub opener: OnceLock<String>,
    /// Set once it takes packets.
    pub write: OnceLock<Arc<Write>>,
}

/// The right to change one replica. It is held until the last I/O has returned, or is given up.
pub(crate) struct Turn {
    turns: Arc<Turns>,
    block: BlockId,
    pub slot: Arc<Slot>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.turns.slots.lock().remove(&self.block);
        self.slot.ended.cancel();
    }
}

impl Turns {
    pub fn find(&self, block: BlockId, stamp: Stamp) -> Option<Arc<Slot>> {
        self.slots.lock().get(&block).filter(|slot| slot.stamp == stamp).cloned()
    }

    /// Stops whoever has the block with an earlier stamp, and waits for their I/O.
    pub async fn take_turn(self: &Arc<Self>, block: BlockId, stamp: Stamp) -> FsResult<Turn> {
        loop {
            let earlier = match self.slots.lock().entry(block) {
                Entry::Occupied(taken) if taken.get().stamp < stamp => Arc::clone(taken.get()),
                Entry::Occupied(taken) => {
                    return Err(ErrorKind::AlreadyExists.because(format_args!(
                        "it is already writing {block}, with stamp {}",
                        taken.get().stamp
                    )));
                }
                Entry::Vacant(free) => {
                    let slot = Slot {
                        stamp,
                        stop: self.stopping.child_token(),
                        ended: CancellationToken::new(),
                        opener: OnceLock::new(),
                        write: OnceLock::new(),
                    };
                    return Ok(Turn {
                        turns: Arc::clone(self),
                        block,
                        slot: Arc::clone(free.insert(Arc::new(slot))),
                    });
                }
            };
            earlier.stop.cancel();
            earlier.ended.cancelled().await;
        }
    }
}
