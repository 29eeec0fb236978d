//! A device that carries connections: its protection domain, its pool, and the task that reads
//! its events.

use std::sync::{Arc, Weak};

use tokio_util::task::AbortOnDropHandle;

use super::RdmaHost;
use crate::memory::Pool;
use crate::verbs::{Context, DeviceEvent, EventStream, ProtectionDomain, VerbError};
use crate::{Error, ErrorKind, PortState};

pub(crate) struct DeviceInUse {
    pub name: String,
    pub domain: Arc<ProtectionDomain>,
    pub pool: Arc<Pool>,
    context: Arc<Context>,
    _events: AbortOnDropHandle<()>,
}

impl DeviceInUse {
    pub(super) fn start(
        host: &Arc<RdmaHost>,
        name: &str,
        context: &Arc<Context>,
    ) -> Result<Arc<Self>, Error> {
        let failed = |error| device_error(name, &error);
        let domain = ProtectionDomain::new(Arc::clone(context)).map_err(failed)?;
        let events = EventStream::new(Arc::clone(context)).map_err(failed)?;
        let task =
            tokio::spawn(watch(events, name.to_owned(), Arc::clone(context), Arc::downgrade(host)));
        Ok(Arc::new(Self {
            name: name.to_owned(),
            pool: Pool::new(Arc::clone(&domain), &host.budget),
            domain,
            context: Arc::clone(context),
            _events: AbortOnDropHandle::new(task),
        }))
    }

    /// The port's state at this moment, or `None` if the device no longer answers.
    pub fn port_state(&self, port: u8) -> Option<PortState> {
        self.context.port(port).ok().map(|port| port.state)
    }
}

pub(crate) fn device_error(device: &str, error: &VerbError) -> Error {
    Error::new(
        ErrorKind::DeviceFailed,
        format_args!("RDMA device {device} refused an operation: {error}"),
    )
    .advice("look for the driver's reason in dmesg")
}

/// Logs events until the device goes. Connections need no telling: new ones look at the ports
/// themselves, and those that exist learn of a failure from their own completions.
async fn watch(events: EventStream, device: String, context: Arc<Context>, host: Weak<RdmaHost>) {
    loop {
        match events.next().await {
            Ok(DeviceEvent::PortUp(port)) => tracing::info!("RDMA port {device}:{port} is ACTIVE"),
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
            Ok(DeviceEvent::DeviceFailed) | Err(_) => break,
        }
    }
    tracing::warn!(
        "RDMA device {device} failed or was removed; new connections use other ports until it returns"
    );
    if let Some(host) = host.upgrade() {
        host.close_unless(|_, other| !Arc::ptr_eq(other, &context));
    }
}
