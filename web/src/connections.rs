//! The limit on open HTTP connections. A connection beyond it evicts another, so that no flood of
//! them keeps `/health` from answering.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const MOST_CONNECTIONS: u64 = 1024;

/// The open connections of all of a daemon's HTTP ports.
pub(crate) struct Connections {
    free_slots: Arc<Semaphore>,
    next_number: AtomicU64,
    /// By their order of arrival.
    open: Mutex<BTreeMap<u64, Arc<Connection>>>,
}

/// What one connection is doing.
pub(crate) struct Connection {
    /// When its last request began or ended.
    last_active: Mutex<Instant>,
    /// From a request's head until the last of its answer is handed over.
    is_busy: AtomicBool,
    /// Whether its last answer is made as it is sent, as a download or a listing is.
    is_streaming: AtomicBool,
    /// The connection's task must then end, and drop its [`ConnectionSlot`].
    pub evicted: CancellationToken,
}

/// Counts a connection against the limit, until this is dropped.
pub(crate) struct ConnectionSlot {
    all: Arc<Connections>,
    number: u64,
    pub connection: Arc<Connection>,
    _permit: OwnedSemaphorePermit,
}

/// Marks a connection as busy, until this is dropped.
pub(crate) struct RequestGuard(Arc<Connection>);

impl Connections {
    /// Leaves half of the process's descriptors to the disks and to RPC.
    pub fn within_descriptor_limit() -> Arc<Self> {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self::with_limit(MOST_CONNECTIONS.min(descriptors / 2) as usize)
    }

    pub fn with_limit(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            free_slots: Arc::new(Semaphore::new(limit)),
            next_number: 0.into(),
            open: Mutex::default(),
        })
    }

    /// Takes a slot for a new connection. If none is free, this evicts a connection and waits for
    /// that to close.
    pub async fn admit(self: &Arc<Self>) -> ConnectionSlot {
        if self.free_slots.available_permits() == 0 {
            self.evict_one();
        }
        let permit = Arc::clone(&self.free_slots).acquire_owned().await;
        let permit = permit.expect("the semaphore is never closed");
        let connection = Arc::new(Connection {
            last_active: Mutex::new(Instant::now()),
            is_busy: false.into(),
            is_streaming: false.into(),
            evicted: CancellationToken::new(),
        });
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        self.open.lock().insert(number, Arc::clone(&connection));
        ConnectionSlot { all: Arc::clone(self), number, connection, _permit: permit }
    }

    /// Evicts the one that has been idle longest. If all are busy, it is the one with the latest
    /// request, so that a long transfer is not lost.
    fn evict_one(&self) {
        let open = self.open.lock();
        let idle = open.values().filter(|connection| !connection.is_busy());
        let idlest = idle.min_by_key(|connection| *connection.last_active.lock());
        let latest = || open.values().max_by_key(|connection| *connection.last_active.lock());
        if let Some(connection) = idlest.or_else(latest) {
            connection.evicted.cancel();
        }
    }
}

impl Connection {
    pub fn is_streaming(&self) -> bool {
        self.is_streaming.load(Ordering::Relaxed)
    }

    pub fn set_streaming(&self, is_streaming: bool) {
        self.is_streaming.store(is_streaming, Ordering::Relaxed);
    }

    fn is_busy(&self) -> bool {
        self.is_busy.load(Ordering::Relaxed)
    }

    pub fn begin_request(self: &Arc<Self>) -> RequestGuard {
        self.set_busy(true);
        RequestGuard(Arc::clone(self))
    }

    fn set_busy(&self, is_busy: bool) {
        *self.last_active.lock() = Instant::now();
        self.is_busy.store(is_busy, Ordering::Relaxed);
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.0.set_busy(false);
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let removed = self.all.open.lock().remove(&self.number);
        debug_assert!(removed.is_some(), "a connection is listed for as long as it has its slot");
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_newcomer_evicts_the_idlest_connection_and_a_long_transfer_last() {
    let connections = Connections::with_limit(3);
    let mut slots = Vec::new();
    for _ in 0..3 {
        slots.push(connections.admit().await);
        tokio::time::advance(std::time::Duration::from_secs(1)).await;
    }
    let evicted = |slots: &[ConnectionSlot]| -> Vec<bool> {
        slots.iter().map(|slot| slot.connection.evicted.is_cancelled()).collect()
    };
    let _transfer = slots[0].connection.begin_request();
    connections.evict_one();
    assert_eq!(evicted(&slots), [false, true, false]);

    slots.remove(1);
    tokio::time::advance(std::time::Duration::from_secs(1)).await;
    let _later = slots[1].connection.begin_request();
    connections.evict_one();
    assert_eq!(evicted(&slots), [false, true]);
}
