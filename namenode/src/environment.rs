//! What a namenode takes from the machine that it runs on, and what a simulation replaces.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::SystemTime;

use verbline_disk::Disk;

use crate::audit::AuditLog;

/// A disk, the time of day, and perhaps a place for the audit log.
#[derive(Clone)]
pub struct Host {
    pub(crate) disk: Disk,
    pub(crate) audit_log: Option<Arc<AuditLog>>,
    wall_clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

impl Host {
    /// The one that this process runs on.
    pub fn local() -> Self {
        Self::new(Disk::local(), SystemTime::now)
    }

    /// A simulated one.
    pub fn new(disk: Disk, wall_clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { disk, audit_log: None, wall_clock: Arc::new(wall_clock) }
    }

    /// The same, with an audit log in `file`. That gets whole lines, from a thread of its own.
    pub fn auditing_to(self, file: impl Write + Send + 'static) -> io::Result<Self> {
        Ok(Self { audit_log: Some(Arc::new(AuditLog::start(file)?)), ..self })
    }

    /// Milliseconds since 1970, or 0 before.
    pub(crate) fn now_ms(&self) -> u64 {
        let since = (self.wall_clock)().duration_since(SystemTime::UNIX_EPOCH);
        since.map_or(0, |time| time.as_millis() as u64)
    }
}
