//! The front door: the handle from which an application makes clients, servers and buffers.

use std::fmt::{self, Display};
use std::sync::Arc;

use crate::blocking::blocking;
use crate::endpoint_core::EndpointCore;
use crate::{
    BulkMut, ClientBuilder, Connection, Error, Limits, PortReport, Region, Sealing, ServerBuilder,
    Stats, Transport, fabric,
};

/// Makes and accepts connections. Clones share everything, so a process usually has one.
///
/// An endpoint runs on the caller's tokio runtime, of either flavour, which needs I/O and time
/// enabled. It installs nothing global.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) core: Arc<EndpointCore>,
}

impl Endpoint {
    /// The identity that was given to [`client_key`](crate::EndpointBuilder::client_key).
    pub fn client_identity(&self) -> Option<&[u8]> {
        self.core.settings.client_key.as_ref().map(|own| &own.identity[..])
    }

    /// Starts describing a server.
    pub fn server(&self) -> ServerBuilder {
        ServerBuilder::new(Arc::clone(&self.core))
    }

    /// Connects to `address`, a host and a port, and proves the path. Cancel-safe.
    ///
    /// # Errors
    /// A diagnosis of the step that failed. Resolving the name, looking at this host's devices,
    /// and then the handshake, may each take [`Limits::handshake_time`].
    pub async fn connect(&self, address: impl Display) -> Result<Connection, Error> {
        self.client([address]).connect().await
    }

    /// A connection that is made at its first call.
    pub fn connect_lazy(&self, address: impl Display) -> Connection {
        self.client([address]).connect_lazy()
    }

    /// Starts describing a connection to several servers that can each take any call.
    pub fn client(&self, addresses: impl IntoIterator<Item: Display>) -> ClientBuilder {
        let addresses = addresses.into_iter().map(|address| address.to_string());
        ClientBuilder::new(Arc::clone(&self.core), addresses.collect())
    }

    /// An empty buffer with room for `capacity` bytes, to fill and send with no copy.
    ///
    /// It never waits for memory to come free. It is on the heap instead of in registered memory if
    /// `capacity` is under 32 KiB or over 1 MiB, if no RDMA connection has been made yet, or if the
    /// application already holds half of the pool. For larger values, see [`Region`].
    pub fn buffer(&self, capacity: usize) -> BulkMut {
        BulkMut::with_capacity(capacity, self.core.host.likeliest_pool())
    }

    /// Registers the whole of `region`'s buffer now, so that no call waits for that and a refusal
    /// is seen. It goes to the devices that have connections, or else to the first choice. Where
    /// RDMA cannot be used, this does nothing. Cancel-safe.
    ///
    /// Any other device registers it at first use. One that cannot copies the bytes, with a
    /// warning.
    ///
    /// # Errors
    /// [`LockedMemory`](crate::ErrorKind::LockedMemory), naming the limits, or a card's refusal.
    /// The region still works after that, with copies.
    pub async fn register(&self, region: &Region) -> Result<(), Error> {
        let mut devices = self.core.host.devices_in_use();
        devices.retain(|device| device.domain.queue_pair_count() > 0);
        let first_choice =
            if devices.is_empty() { self.core.first_choice_of_device().await } else { None };
        let host = Arc::clone(&self.core.host);
        let memory = Arc::clone(region.memory());
        blocking(move || {
            if let Some(name) = first_choice {
                devices.push(host.use_device(&name)?);
            }
            for device in &devices {
                let failed =
                    |error: Error| error.within(format_args!("at RDMA device {}", device.name()));
                device.registrar.register(&memory).map_err(failed)?;
            }
            Ok(())
        })
        .await
    }

    /// The transport that this endpoint is set to.
    pub fn transport(&self) -> Transport {
        self.core.settings.transport()
    }

    /// The least that this endpoint's connections seal.
    pub fn sealing(&self) -> Sealing {
        self.core.settings.sealing()
    }

    /// The limits that this endpoint is set to.
    pub fn limits(&self) -> &Limits {
        &self.core.settings.limits
    }

    /// Every RDMA port of this host, with why it is chosen or skipped. Cancel-safe.
    ///
    /// # Errors
    /// If no device can be listed, with the reason.
    pub async fn ports(&self) -> Result<Vec<PortReport>, Error> {
        Ok(fabric::report(&self.core.query_all_devices_in_time().await?, &self.core.settings.ports))
    }

    /// The endpoint's counters, and those of each open connection.
    pub fn stats(&self) -> Stats {
        let (traffic, connections) = self.core.registry.lock().snapshot();
        let budget = &self.core.host.budget;
        let devices = self.core.host.devices_in_use();
        let (paths_degraded, paths_restored) = self.core.notices.shortfalls();
        Stats {
            paths_degraded,
            paths_restored,
            traffic,
            connections,
            fallbacks: self.core.notices.fallbacks(),
            registered_bytes: budget.used(),
            pool_bytes: budget.used_by_pools(),
            registered_limit: budget.limit(),
            queue_pairs: devices.iter().map(|device| device.domain.queue_pair_count()).sum(),
            regions: devices.iter().map(|device| device.domain.region_count()).sum(),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(out)
    }
}
