//! The open HTTP connections. When there are too many, the newest takes the place of the least
//! deserving, so that no crowd keeps `/health` from answering.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const MOST_CONNECTIONS: u64 = 1024;

pub(crate) struct Crowd {
    seats: Arc<Semaphore>,
    arrivals: AtomicU64,
    /// By their order of arrival.
    guests: Mutex<BTreeMap<u64, Arc<Guest>>>,
}

/// One connection.
pub(crate) struct Guest {
    /// When its last request began or ended.
    active: Mutex<Instant>,
    /// From a request's head until the last of its answer is handed over.
    is_served: AtomicBool,
    /// Whether its last answer is made as it is sent, as a download or a listing is.
    is_streaming: AtomicBool,
    pub evicted: CancellationToken,
}

/// A connection's place, until this is dropped.
pub(crate) struct Seat {
    crowd: Arc<Crowd>,
    number: u64,
    pub guest: Arc<Guest>,
    _permit: OwnedSemaphorePermit,
}

/// A request is under way until this is dropped.
pub(crate) struct Serving(Arc<Guest>);

impl Crowd {
    /// It leaves half of the process's descriptors to the disks and to RPC.
    pub fn within_descriptor_limit() -> Arc<Self> {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self::of(MOST_CONNECTIONS.min(descriptors / 2) as usize)
    }

    pub fn of(seats: usize) -> Arc<Self> {
        Arc::new(Self {
            seats: Arc::new(Semaphore::new(seats)),
            arrivals: 0.into(),
            guests: Mutex::default(),
        })
    }

    pub async fn seat(self: &Arc<Self>) -> Option<Seat> {
        if self.seats.available_permits() == 0 {
            self.evict_one();
        }
        let permit = Arc::clone(&self.seats).acquire_owned().await.ok()?;
        let guest = Arc::new(Guest {
            active: Mutex::new(Instant::now()),
            is_served: false.into(),
            is_streaming: false.into(),
            evicted: CancellationToken::new(),
        });
        let number = self.arrivals.fetch_add(1, Ordering::Relaxed);
        self.guests.lock().insert(number, Arc::clone(&guest));
        Some(Seat { crowd: Arc::clone(self), number, guest, _permit: permit })
    }

    /// The one that has been idle longest. If all are being served, the latest request, so that a
    /// long transfer is not lost.
    fn evict_one(&self) {
        let guests = self.guests.lock();
        let idle = guests.values().filter(|guest| !guest.is_served());
        let idlest = idle.min_by_key(|guest| *guest.active.lock());
        let latest = || guests.values().max_by_key(|guest| *guest.active.lock());
        if let Some(guest) = idlest.or_else(latest) {
            guest.evicted.cancel();
        }
    }
}

impl Guest {
    pub fn is_streaming(&self) -> bool {
        self.is_streaming.load(Ordering::Relaxed)
    }

    pub fn set_streaming(&self, is_streaming: bool) {
        self.is_streaming.store(is_streaming, Ordering::Relaxed);
    }

    fn is_served(&self) -> bool {
        self.is_served.load(Ordering::Relaxed)
    }

    pub fn begin_request(self: &Arc<Self>) -> Serving {
        self.set_served(true);
        Serving(Arc::clone(self))
    }

    fn set_served(&self, is_served: bool) {
        *self.active.lock() = Instant::now();
        self.is_served.store(is_served, Ordering::Relaxed);
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.set_served(false);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.crowd.guests.lock().remove(&self.number);
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_newcomer_evicts_the_idlest_connection_and_a_long_transfer_last() {
    let crowd = Crowd::of(3);
    let mut seats = Vec::new();
    for _ in 0..3 {
        seats.push(crowd.seat().await.unwrap());
        tokio::time::advance(std::time::Duration::from_secs(1)).await;
    }
    let evicted = |seats: &[Seat]| -> Vec<bool> {
        seats.iter().map(|seat| seat.guest.evicted.is_cancelled()).collect()
    };
    let _transfer = seats[0].guest.begin_request();
    crowd.evict_one();
    assert_eq!(evicted(&seats), [false, true, false]);

    seats.remove(1);
    tokio::time::advance(std::time::Duration::from_secs(1)).await;
    let _later = seats[1].guest.begin_request();
    crowd.evict_one();
    assert_eq!(evicted(&seats), [false, true]);
}
