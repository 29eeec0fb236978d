//! What a datanode knows of its own data folders.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::Space;

/// One data folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VolumeReport {
    /// As in `dfs.datanode.data.dir`.
    pub path: PathBuf,
    /// `None` while it works.
    pub fault: Option<VolumeFault>,
    /// Its replicas.
    pub replicas: u64,
    /// Its capacity and remaining space are those of its file system, and 0 while it is sick.
    pub space: Space,
    /// For how long the oldest call to its disk has been waiting.
    pub longest_wait: Duration,
}

/// Why a volume is passed over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum VolumeFault {
    /// A call to its disk has not returned.
    Hung,
    /// Its disk has given this error.
    Failed(String),
}

impl fmt::Display for VolumeReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the volume {} ", self.path.display())?;
        match &self.fault {
            None => write!(out, "works"),
            Some(VolumeFault::Hung) => write!(out, "does not answer"),
            Some(VolumeFault::Failed(cause)) => write!(out, "has failed: {cause}"),
        }
    }
}
