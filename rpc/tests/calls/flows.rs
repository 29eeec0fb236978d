//! A service with streams in every position, and sources that count what happens to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use verbline_rpc::{Bulk, Streaming};

/// How a source goes on after its items.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Then {
    End,
    Wait,
    Fail,
    Panic,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Halves {
    pub even: Streaming<u64>,
    pub odd: Option<Streaming<u64>>,
}

#[verbline_rpc::service(name = "flows")]
pub trait Flows {
    async fn count(&self, end: u64, then: Then) -> Streaming<u64>;
    /// Never ends.
    async fn repeat(&self, size: usize) -> Streaming<Bulk>;
    /// The sum, or the error that ended the stream.
    async fn sum(&self, numbers: Streaming<u64>) -> Result<u64, String>;
    async fn mirror(&self, values: Streaming<(u32, Bulk)>) -> Streaming<(u32, Bulk)>;
    #[rpc(inline)]
    async fn swap(&self, halves: Halves) -> Result<Halves, String>;
    /// Reads this many items, and then keeps the stream unread.
    async fn stall(&self, values: Streaming<Bulk>, after: usize);
    async fn nest(&self) -> Streaming<Streaming<u8>>;
}

/// Counts for all the sources that it has wrapped.
#[derive(Default)]
pub struct Meter {
    items: AtomicUsize,
    alive: AtomicUsize,
}

struct Alive(Arc<Meter>);

impl Drop for Alive {
    fn drop(&mut self) {
        self.0.alive.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Meter {
    pub fn items(&self) -> usize {
        self.items.load(Ordering::SeqCst)
    }

    pub fn alive(&self) -> usize {
        self.alive.load(Ordering::SeqCst)
    }

    fn watch<S: Stream>(self: &Arc<Self>, source: S) -> impl Stream<Item = S::Item> + use<S> {
        self.alive.fetch_add(1, Ordering::SeqCst);
        let alive = Alive(Arc::clone(self));
        source.inspect(move |_| {
            let Alive(meter) = &alive;
            meter.items.fetch_add(1, Ordering::SeqCst);
        })
    }

    pub fn count(self: &Arc<Self>, end: u64, then: Then) -> Streaming<u64> {
        let last = stream::once(async move {
            match then {
                Then::End => None,
                Then::Wait => std::future::pending().await,
                Then::Fail => Some(Err("the disk is gone")),
                Then::Panic => panic!("as the test asked"),
            }
        });
        let numbers = stream::iter(0..end).map(Ok).chain(last.filter_map(std::future::ready));
        Streaming::try_new(self.watch(numbers))
    }

    pub fn repeat(self: &Arc<Self>, size: usize) -> Streaming<Bulk> {
        Streaming::new(self.watch(stream::repeat(Bulk::from(vec![5; size]))))
    }
}

#[derive(Default)]
pub struct Plumber {
    pub meter: Arc<Meter>,
    pub stalled: Mutex<Vec<Streaming<Bulk>>>,
    /// The errors that `sum` has read.
    pub errors: Mutex<Vec<verbline_rpc::Error>>,
    pub summed: AtomicUsize,
}

impl Flows for Plumber {
    async fn count(&self, end: u64, then: Then) -> Streaming<u64> {
        self.meter.count(end, then)
    }

    async fn repeat(&self, size: usize) -> Streaming<Bulk> {
        self.meter.repeat(size)
    }

    async fn sum(&self, numbers: Streaming<u64>) -> Result<u64, String> {
        let add = |sum, number| {
            self.summed.fetch_add(1, Ordering::SeqCst);
            std::future::ready(Ok(sum + number))
        };
        let sum = numbers.try_fold(0, add).await;
        sum.inspect_err(|error| self.errors.lock().push(error.clone()))
            .map_err(|error| error.to_string())
    }

    async fn mirror(&self, values: Streaming<(u32, Bulk)>) -> Streaming<(u32, Bulk)> {
        values
    }

    async fn swap(&self, Halves { even, odd }: Halves) -> Result<Halves, String> {
        Ok(Halves { even: odd.ok_or("a half is missing")?, odd: Some(even) })
    }

    async fn stall(&self, mut values: Streaming<Bulk>, after: usize) {
        assert_eq!(values.by_ref().take(after).count().await, after);
        self.stalled.lock().push(values);
    }

    async fn nest(&self) -> Streaming<Streaming<u8>> {
        Streaming::new(stream::iter([Streaming::new(stream::empty())]))
    }
}
