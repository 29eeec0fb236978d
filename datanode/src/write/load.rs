//! How much writing a datanode takes on. Nothing here waits, so pipelines that cross cannot
//! deadlock, and an idle write holds no memory.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use verbline_conf::keys;
use verbline_protocol::{ErrorKind, FsError, FsResult, PACKET_WINDOW};

pub(crate) struct Load {
    writes: Arc<Semaphore>,
    most_writes: usize,
    /// One permit for each byte of the packets that it has taken, and not yet acknowledged.
    bytes: Arc<Semaphore>,
    most_bytes: usize,
}

fn too_many_packets() -> FsError {
    ErrorKind::RetryLater
        .because("it has as many packets in hand as ipc.limits.buffered-bytes has room for")
}

impl Load {
    pub fn new(most_writes: usize, most_bytes: usize) -> Self {
        Self {
            writes: Arc::new(Semaphore::new(most_writes)),
            most_writes,
            bytes: Arc::new(Semaphore::new(most_bytes)),
            most_bytes,
        }
    }

    /// The last quarter of the memory is kept for the writes that are open.
    pub fn admit_write(&self) -> FsResult<OwnedSemaphorePermit> {
        if self.bytes.available_permits() < self.most_bytes / 4 {
            return Err(too_many_packets());
        }
        Arc::clone(&self.writes).try_acquire_owned().map_err(|_| {
            ErrorKind::RetryLater.because(format_args!(
                "it is writing {} blocks, as many as {} and its limit of open files allow",
                self.most_writes,
                keys::MOST_WRITES.name()
            ))
        })
    }

    /// How many packets each write may have in hand. Once half of the memory is taken, one.
    pub fn window(&self) -> u64 {
        if self.bytes.available_permits() > self.most_bytes / 2 { PACKET_WINDOW as u64 } else { 1 }
    }

    pub fn admit_packet(&self, length: u32) -> FsResult<OwnedSemaphorePermit> {
        Arc::clone(&self.bytes).try_acquire_many_owned(length).map_err(|_| too_many_packets())
    }
}

#[test]
fn windows_shrink_first_then_new_writes_are_refused_and_only_then_packets() {
    let load = Load::new(2, 100);
    let _open = [load.admit_write().unwrap(), load.admit_write().unwrap()];
    assert_eq!(load.admit_write().unwrap_err().kind(), ErrorKind::RetryLater);
    drop(_open);
    for (in_hand, expected) in [
        (49, (PACKET_WINDOW as u64, true, true)),
        (50, (1, true, true)),
        (76, (1, false, true)),
        (91, (1, false, false)),
    ] {
        let _packets = load.admit_packet(in_hand).unwrap();
        let takes_packet = load.admit_packet(10).is_ok();
        assert_eq!((load.window(), load.admit_write().is_ok(), takes_packet), expected);
    }
}
