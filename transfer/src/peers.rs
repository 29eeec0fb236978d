//! Connections to datanodes, shared by all reads and writes of one process.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use verbline_protocol::{BlocksClient, ErrorKind, Failure, FsResult, PACKET_WINDOW, WINDOW_BYTES};
use verbline_rpc::{ConnectionInfo, Endpoint};

use crate::RunningClock;

/// Connections to one datanode, before further writes count as busy.
const MAX_LANES: usize = 64;
/// Unused connections are closed, at a later look-up, after this long.
const IDLE_LIMIT: Duration = Duration::from_secs(300);

struct Lane {
    client: BlocksClient,
    writes: AtomicUsize,
}

/// A datanode's connections, and when one was last asked for.
type Peer = (Vec<Arc<Lane>>, Instant);

/// Connections by address.
pub struct Peers {
    endpoint: Endpoint,
    clock: RunningClock,
    lanes: Mutex<HashMap<String, Peer>>,
}

/// Room for one write's whole window on a connection. A packet may wait at a datanode for an
/// earlier one, so that one must never wait for the connection.
pub(crate) struct WriteLane(Arc<Lane>);

impl WriteLane {
    /// The datanode.
    pub fn client(&self) -> &BlocksClient {
        &self.0.client
    }
}

impl Drop for WriteLane {
    fn drop(&mut self) {
        self.0.writes.fetch_sub(1, Ordering::Relaxed);
    }
}

fn writes_that_fit(info: &ConnectionInfo) -> FsResult<usize> {
    // Half of the calls stay free for reads and for opening writes.
    let calls = 2 * PACKET_WINDOW;
    match (info.message_size / WINDOW_BYTES).min(info.calls_in_flight / calls) {
        0 => Err(ErrorKind::InvalidArgument.because(format_args!(
            "writing needs ipc.limits.message-size of at least {WINDOW_BYTES} and \
             ipc.limits.calls-in-flight of at least {calls}, at both ends"
        ))),
        writes => Ok(writes),
    }
}

impl Peers {
    /// No connection is made until it is needed.
    pub fn new(endpoint: Endpoint, clock: RunningClock) -> Self {
        Self { endpoint, clock, lanes: Mutex::default() }
    }

    /// The clock by which their silence is judged.
    pub fn clock(&self) -> &RunningClock {
        &self.clock
    }

    fn lane(&self, address: &str, index: usize) -> Arc<Lane> {
        let mut all = self.lanes.lock();
        if !all.contains_key(address) {
            all.retain(|_, (lanes, used)| {
                used.elapsed() < IDLE_LIMIT || lanes.iter().any(|lane| Arc::strong_count(lane) > 1)
            });
        }
        let (lanes, used) =
            all.entry(address.to_owned()).or_insert_with(|| (Vec::new(), Instant::now()));
        *used = Instant::now();
        while lanes.len() <= index {
            lanes.push(Arc::new(Lane {
                client: BlocksClient::new(self.endpoint.connect_lazy(address)),
                writes: 0.into(),
            }));
        }
        Arc::clone(&lanes[index])
    }

    /// The datanode at `address`, for reading.
    pub fn reader(&self, address: &str) -> BlocksClient {
        self.lane(address, 0).client.clone()
    }

    /// Reserves a write's window on a connection to `address`, making another if all are full.
    ///
    /// # Errors
    /// If the datanode cannot be reached, or its limits leave no room for a window.
    pub(crate) async fn writer(&self, address: &str) -> Result<WriteLane, Failure> {
        for index in 0..MAX_LANES {
            let lane = self.lane(address, index);
            let limit = writes_that_fit(&lane.client.connection().info().await?)?;
            if lane
                .writes
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |writes| {
                    (writes < limit).then_some(writes + 1)
                })
                .is_ok()
            {
                return Ok(WriteLane(lane));
            }
        }
        let text = format!("all {MAX_LANES} connections to it are full of writes");
        Err(ErrorKind::RetryLater.because(text).into())
    }
}
