//! Opens a device for connections, with a task that logs its events and notices its loss.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::device::DeviceInUse;
use super::in_use::DevicesInUse;
use crate::memory::{Budget, Pool, Registrar};
use crate::verbs::{DeviceEvent, EventStream, ListedDevice, ProtectionDomain, VerbError};

/// Some drivers, Soft-RoCE among them, raise no event when a device is removed: they take away
/// its entry in sysfs and wait for every program to close it. So that entry is looked at this
/// often.
const PRESENCE_INTERVAL: Duration = Duration::from_secs(1);

/// The task ends with the device's state. If the device is lost, it takes that out of `in_use`.
pub(super) fn open_and_watch(
    name: &str,
    listed: &ListedDevice<'_>,
    budget: &Arc<Budget>,
    in_use: &Arc<DevicesInUse>,
) -> Result<Arc<DeviceInUse>, VerbError> {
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
        in_use: Arc::downgrade(in_use),
    };
    let pool = Pool::new(Arc::clone(&domain), budget);
    Ok(Arc::new(DeviceInUse {
        name,
        registrar: Registrar::new(&domain, budget),
        // Processes with one connection each must not all start at the same number.
        turns: fastrand::u16(..).into(),
        domain,
        pool,
        lost,
        context,
        _watcher: AbortOnDropHandle::new(tokio::spawn(watcher.run())),
    }))
}

struct Watcher {
    name: Arc<Mutex<String>>,
    file: String,
    entry: PathBuf,
    events: EventStream,
    lost: CancellationToken,
    in_use: Weak<DevicesInUse>,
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
        let device = self.in_use.upgrade().and_then(|in_use| in_use.remove_if_lost(&self.file));
        tokio::task::spawn_blocking(move || drop(device));
    }

    fn note_change(&self) {
        if let Some(in_use) = self.in_use.upgrade() {
            in_use.note_change();
        }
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
