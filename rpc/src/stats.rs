//! Counters, for one connection and for an endpoint.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::Serialize;

use crate::{ConnectionInfo, ErrorKind};

/// A counter that is written only under one of its connection's locks, so adding needs no locked
/// instruction.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: usize) {
        self.0.store(self.get() + amount as u64, Ordering::Relaxed);
    }

    /// For a counter that tasks other than the driver add to as well.
    pub fn add_without_lock(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

macro_rules! traffic {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What has passed through one connection, or through all of an endpoint's.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
        #[non_exhaustive]
        pub struct Traffic {
            $($(#[$doc])* pub $name: u64,)*
        }

        #[derive(Default)]
        pub(crate) struct Counters {
            $(pub $name: Counter,)*
            draining: AtomicBool,
        }

        impl Traffic {
            fn plus(self, counters: &Counters) -> Self {
                Self { $($name: self.$name + counters.$name.get(),)* }
            }
        }
    };
}

traffic! {
    /// Calls made or received.
    calls,
    /// Streams opened, in either direction.
    streams,
    /// Bytes sent as frames, headers included; not those on the bulk path.
    frame_bytes_sent,
    /// Bytes received as frames.
    frame_bytes_received,
    /// Bytes sent on the bulk queue pair.
    bulk_bytes_sent,
    /// Bytes received on the bulk queue pair.
    bulk_bytes_received,
    /// Bytes of large values that had to be copied into or out of registered memory.
    bulk_bytes_copied,
    /// Pieces of large values that went as frames, because one end had no pool buffer.
    bulk_declines,
    /// Send work requests posted, or writes to the socket.
    sends,
    /// Sends that carried nothing but credits.
    credit_messages,
    /// Times that sending had to wait for credits from the peer.
    credit_stalls,
    /// Times that polling found a message, and so saved a sleep.
    polled_receives,
}

impl Counters {
    pub fn start_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct RailCounters {
    pub sent: Counter,
    pub received: Counter,
}

/// The large values that one [`Rail`](crate::Rail) has carried.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RailTraffic {
    /// Its part of [`Traffic::bulk_bytes_sent`].
    pub bulk_bytes_sent: u64,
    /// Its part of [`Traffic::bulk_bytes_received`].
    pub bulk_bytes_received: u64,
}

/// Where a connection is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConnectionState {
    /// It takes new calls.
    Open,
    /// It is finishing its calls before it closes.
    Draining,
}

/// One connection at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ConnectionStats {
    /// Its ends, its transport and why.
    pub info: ConnectionInfo,
    /// Whether it takes new calls.
    pub state: ConnectionState,
    /// What it has carried.
    pub traffic: Traffic,
    /// In the order of [`RdmaPath::rails`](crate::RdmaPath::rails).
    pub rails: Vec<RailTraffic>,
    /// The memory that it keeps locked, with an estimate for the card's own queues.
    pub registered_bytes: usize,
}

/// An endpoint at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Stats {
    /// The sum over all connections, closed ones too.
    pub traffic: Traffic,
    /// The connections that are open, made and accepted, oldest first.
    pub connections: Vec<ConnectionStats>,
    /// How many connections have fallen back to TCP, by cause.
    pub fallbacks: HashMap<ErrorKind, u64>,
    /// How often the RDMA path to a peer has become worse than it could be, as by losing a rail.
    pub paths_degraded: u64,
    /// How often such a path has become whole again.
    pub paths_restored: u64,
    /// Memory locked for connections, for the pool and for [regions](crate::Region).
    pub registered_bytes: usize,
    /// The part of that in the pool of bulk buffers.
    pub pool_bytes: usize,
    /// The most that the endpoint may lock.
    pub registered_limit: usize,
    /// Queue pairs that exist.
    pub queue_pairs: usize,
    /// Memory regions that exist.
    pub regions: usize,
}

/// The live side of [`ConnectionStats`].
pub(crate) struct Monitor {
    pub info: ConnectionInfo,
    pub counters: Arc<Counters>,
    pub rails: Vec<Arc<RailCounters>>,
    pub registered_bytes: usize,
}

impl Monitor {
    pub fn snapshot(&self) -> ConnectionStats {
        let draining = self.counters.is_draining();
        let traffic_of = |rail: &Arc<RailCounters>| RailTraffic {
            bulk_bytes_sent: rail.sent.get(),
            bulk_bytes_received: rail.received.get(),
        };
        ConnectionStats {
            info: self.info.clone(),
            state: if draining { ConnectionState::Draining } else { ConnectionState::Open },
            traffic: Traffic::default().plus(&self.counters),
            rails: self.rails.iter().map(traffic_of).collect(),
            registered_bytes: self.registered_bytes,
        }
    }
}

/// An endpoint's open connections, and the sum of its closed ones.
#[derive(Default)]
pub(crate) struct Registry {
    open: BTreeMap<u64, Arc<Monitor>>,
    closed: Traffic,
    next_key: u64,
}

impl Registry {
    pub fn snapshot(&self) -> (Traffic, Vec<ConnectionStats>) {
        let total =
            self.open.values().fold(self.closed, |total, monitor| total.plus(&monitor.counters));
        (total, self.open.values().map(|monitor| monitor.snapshot()).collect())
    }
}

/// Keeps a connection in the registry until dropped.
pub(crate) struct Registration {
    registry: Arc<Mutex<Registry>>,
    key: u64,
}

impl Registration {
    pub fn new(registry: &Arc<Mutex<Registry>>, monitor: Arc<Monitor>) -> Self {
        let mut locked = registry.lock();
        let key = locked.next_key;
        locked.next_key += 1;
        locked.open.insert(key, monitor);
        Self { registry: Arc::clone(registry), key }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut registry = self.registry.lock();
        if let Some(monitor) = registry.open.remove(&self.key) {
            registry.closed = registry.closed.plus(&monitor.counters);
        }
    }
}
