//! What a namenode takes from its host, and a test can replace.

use std::sync::Arc;
use std::time::SystemTime;

use verbline_disk::Disk;

/// A disk, and the time of day.
#[derive(Clone)]
pub struct Host {
    pub(crate) disk: Disk,
    wall_clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

impl Host {
    /// The one that this process runs on.
    pub fn local() -> Self {
        Self::new(Disk::local(), SystemTime::now)
    }

    /// A simulated one.
    pub fn new(disk: Disk, wall_clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { disk, wall_clock: Arc::new(wall_clock) }
    }

    /// Milliseconds since 1970, or 0 before.
    pub(crate) fn now_ms(&self) -> u64 {
        let since = (self.wall_clock)().duration_since(SystemTime::UNIX_EPOCH);
        since.map_or(0, |time| time.as_millis() as u64)
    }
}
