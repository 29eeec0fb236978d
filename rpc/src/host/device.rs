//! A device that carries connections: its protection domain and its pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::memory::{Pool, Registrar};
use crate::verbs::{DeviceContext, ProtectionDomain, VerbError};
use crate::{Error, ErrorKind, PortState};

pub(crate) struct DeviceInUse {
    /// The name that it had when last seen. An operator can rename a device that is open.
    pub(super) name: Arc<Mutex<String>>,
    pub domain: Arc<ProtectionDomain>,
    pub pool: Arc<Pool>,
    pub registrar: Arc<Registrar>,
    /// Cancelled when the device fails or is removed. A card then reports no completions at all.
    pub lost: CancellationToken,
    pub(super) context: Arc<DeviceContext>,
    pub(super) turns: AtomicU16,
    pub(super) _watcher: AbortOnDropHandle<()>,
}

impl DeviceInUse {
    pub fn name(&self) -> String {
        self.name.lock().clone()
    }

    pub(super) fn rename(&self, name: &str) {
        name.clone_into(&mut self.name.lock());
    }

    /// Counts up with each connection, to spread them within the device.
    pub fn next_turn(&self) -> u16 {
        self.turns.fetch_add(1, Ordering::Relaxed)
    }

    /// The port's state at this moment, or `None` if the device is gone.
    pub fn port_state(&self, port: u8) -> Option<PortState> {
        self.context.port(port).ok().filter(|_| !self.lost.is_cancelled()).map(|port| port.state)
    }
}

pub(crate) fn device_error(device: &str, error: &VerbError) -> Error {
    Error::new(
        ErrorKind::DeviceFailed,
        format_args!("RDMA device {device} refused an operation: {error}"),
    )
    .advice("look for the driver's reason in dmesg")
}
