//! A device that carries connections: its protection domain, its pool, and the task that reads
//! its events.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::RdmaHost;
use crate::memory::{Pool, Registrar};
use crate::verbs::{
    DeviceContext, DeviceEvent, EventStream, ListedDevice, ProtectionDomain, VerbError,
};
use crate::{Error, ErrorKind, PortState};

/// Some drivers, Soft-RoCE among them, raise no event when a device is removed: they take away
/// its entry in sysfs and wait for every program to close it. So that entry is looked at this often.
const PRESENCE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct DeviceInUse {
    /// As it was last seen.
    name: Arc<Mutex<String>>,
    pub domain: Arc<ProtectionDomain>,
    pub pool: Arc<Pool>,
    pub registrar: Arc<Registrar>,
    /// Cancelled when the device fails or is removed. A card then reports no completions at all.
    pub lost: CancellationToken,
    pub(super) context: Arc<DeviceContext>,
    turns: AtomicU16,
    _watcher: AbortOnDropHandle<()>,
}

impl DeviceInUse {
    pub(super) fn start(
        host: &Arc<RdmaHost>,
        name: &str,
        listed: &ListedDevice<'_>,
    ) -> Result<Arc<Self>, VerbError> {
        let name = Arc::new(Mutex::new(name.to_owned()));
        let context = listed.open()?;
        let lost = CancellationToken::new();
        let domain = ProtectionDomain::new(Arc::clone(&context))?;
        let watcher = Watcher {
            name: Arc::clone(&name),
            file: listed.file(),
            entry: listed.sysfs_entry(),
            events: EventStream::new(Arc::clone(&context))?,
            lost: lost.clone(),
            host: Arc::downgrade(host),
        };
        let pool = Pool::new(Arc::clone(&domain), &host.budget);
        Ok(Arc::new(Self {
            name,
            registrar: Registrar::new(&domain, &host.budget),
            // Processes with one connection each must not all start at the same.
            turns: fastrand::u16(..).into(),
            domain,
            pool,
            lost,
            context,
            _watcher: AbortOnDropHandle::new(tokio::spawn(watcher.run())),
        }))
    }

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

struct Watcher {
    name: Arc<Mutex<String>>,
    file: String,
    entry: PathBuf,
    events: EventStream,
    lost: CancellationToken,
    host: Weak<RdmaHost>,
}

impl Watcher {
    async fn run(self) {
        tokio::select! {
            () = self.log_events() => {}
            () = self.wait_for_removal() => {}
        }
        tracing::warn!(
            "RDMA device {} failed or was removed; new connections use other ports until it returns",
            self.name.lock()
        );
        self.note_change();
        self.lost.cancel();
        let device = self.host.upgrade().and_then(|host| host.remove_if_lost(&self.file));
        tokio::task::spawn_blocking(move || drop(device));
    }

    fn note_change(&self) {
        self.host.upgrade().inspect(|host| host.note_change());
    }

    async fn wait_for_removal(&self) {
        let was_present = self.entry.exists();
        while !was_present || self.entry.try_exists().unwrap_or(true) {
            tokio::time::sleep(PRESENCE_INTERVAL).await;
        }
    }

    /// Returns when the device fails. A port's events concern only new connections: those that
    /// exist ride out a short flap, or fail by their own sends.
    async fn log_events(&self) {
        loop {
            let event = self.events.next().await;
            self.note_change();
            let device = self.name.lock().clone();
            match event {
                Ok(DeviceEvent::PortUp(port)) => {
                    tracing::info!("RDMA port {device}:{port} is ACTIVE")
                }
                Ok(DeviceEvent::PortDown(port)) => tracing::warn!(
                    "RDMA port {device}:{port} went DOWN; it takes no new connections until it returns"
                ),
                Ok(DeviceEvent::PortReconfigured(port)) => {
                    tracing::debug!("the addresses of RDMA port {device}:{port} changed")
                }
                Ok(DeviceEvent::QueuePairFailed { number }) => {
                    tracing::debug!("RDMA device {device} stopped queue pair {number}")
                }
                Ok(DeviceEvent::CompletionQueueOverrun) => {
                    tracing::error!("a completion queue of RDMA device {device} overran")
                }
                Ok(DeviceEvent::Other(code)) => {
                    tracing::trace!("RDMA device {device} raised event {code}")
                }
                Ok(DeviceEvent::DeviceFailed) => return,
                // The runtime is shutting down, which says nothing about the device.
                Err(error) if error.raw_os_error().is_none() => std::future::pending().await,
                Err(_) => return,
            }
        }
    }
}
