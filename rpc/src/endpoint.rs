//! The entry point: one set of settings, devices and registered memory.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::fabric::{self, Device};
use crate::handshake::{Established, no_fallback};
use crate::host::RdmaHost;
use crate::notices::Notices;
use crate::settings::Settings;
use crate::stats::{Monitor, Registration, Registry};
use crate::{
    BulkMut, Connection, DeviceFilter, Error, ErrorKind, Limits, PortReport, Secret, ServerBuilder,
    Stats, Transport,
};

/// Makes and accepts connections. Clones share everything, so a process usually has one.
///
/// An endpoint runs on the caller's tokio runtime, of either flavour, which needs I/O and time
/// enabled. It installs nothing global.
#[derive(Clone)]
pub struct Endpoint(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub settings: Settings,
    pub host: Arc<RdmaHost>,
    pub notices: Notices,
    registry: Arc<Mutex<Registry>>,
}

impl Endpoint {
    /// Starts from the defaults: [`Transport::Auto`], every active port, and no secret.
    pub fn builder() -> EndpointBuilder {
        EndpointBuilder(Settings::default())
    }

    /// Starts describing a server.
    pub fn server(&self) -> ServerBuilder {
        ServerBuilder::new(self.clone())
    }

    /// Connects to `address`, a host and a port, and proves the path. Cancel-safe.
    ///
    /// # Errors
    /// A diagnosis of the step that failed, within [`Limits::handshake_time`].
    pub async fn connect(&self, address: impl Display) -> Result<Connection, Error> {
        let connection = self.connect_lazy(address);
        connection.info().await.map(|_| connection)
    }

    /// A connection that is made at its first call.
    pub fn connect_lazy(&self, address: impl Display) -> Connection {
        Connection::new(self.clone(), address.to_string())
    }

    /// An empty buffer with room for `capacity` bytes, to fill and send with no copy.
    ///
    /// It never waits. It is on the heap instead of in registered memory if `capacity` is under
    /// 32 KiB or over 1 MiB, if no RDMA connection has been made yet, or if the application
    /// already holds half of the pool.
    pub fn buffer(&self, capacity: usize) -> BulkMut {
        BulkMut::with_capacity(capacity, self.0.host.first_pool())
    }

    /// The transport that this endpoint is set to.
    pub fn transport(&self) -> Transport {
        self.0.settings.transport()
    }

    /// The limits that this endpoint is set to.
    pub fn limits(&self) -> &Limits {
        &self.0.settings.limits
    }

    /// Every RDMA port of this host, with why it is chosen or skipped. Cancel-safe.
    ///
    /// # Errors
    /// If no device can be listed, with the reason.
    pub async fn ports(&self) -> Result<Vec<PortReport>, Error> {
        Ok(fabric::report(&self.0.survey_devices().await?, &self.0.settings.ports))
    }

    /// The endpoint's counters, and those of each open connection.
    pub fn stats(&self) -> Stats {
        let (traffic, connections) = self.0.registry.lock().snapshot();
        let (budget, devices) = (&self.0.host.budget, self.0.host.devices_in_use());
        Stats {
            traffic,
            connections,
            fallbacks: self.0.notices.fallbacks(),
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
        out.debug_struct("Endpoint").field("transport", &self.transport()).finish_non_exhaustive()
    }
}

impl Shared {
    /// The devices that a connection may use now, or why there are none.
    pub async fn survey(&self) -> Result<Vec<Device>, Error> {
        match self.settings.transport() {
            Transport::Tcp => {
                Err(Error::new(ErrorKind::PeerWithoutRdma, "its ipc.transport is tcp"))
            }
            Transport::Auto | Transport::Rdma => self.survey_devices().await,
        }
    }

    pub async fn survey_devices(&self) -> Result<Vec<Device>, Error> {
        let (host, limit) = (Arc::clone(&self.host), self.settings.limits.handshake_time);
        let partition = self.settings.ports.partition_key;
        tokio::time::timeout(limit, blocking(move || host.survey(partition))).await.unwrap_or_else(
            |_| {
                Err(Error::new(
                    ErrorKind::DeviceFailed,
                    format_args!("this host's RDMA devices did not answer within {limit:?}"),
                )
                .advice("look at dmesg"))
            },
        )
    }

    /// Says what a server that starts now will use, or why it must not start.
    pub async fn announce_transport(&self) -> Result<(), Error> {
        let transport = self.settings.transport();
        let devices = self.survey().await;
        match devices
            .clone()
            .and_then(|devices| fabric::candidates(&devices, &self.settings.ports, None))
        {
            Ok(candidates) => {
                let ports = fabric::report(&devices.unwrap_or_default(), &self.settings.ports);
                for port in ports.iter().filter(|port| !port.usable) {
                    tracing::info!("RDMA port {} is {}", port.name, port.reason);
                }
                candidates.iter().take(1).for_each(|best| self.notices.port_in_use(best));
            }
            Err(cause) if transport == Transport::Rdma => {
                return Err(no_fallback(cause, "this host's setting"));
            }
            Err(cause) if transport == Transport::Auto => self.notices.host_lacks_rdma(&cause),
            Err(_) => {}
        }
        Ok(())
    }

    /// Lists a new connection in the statistics, until the registration is dropped.
    pub fn register(&self, established: &Established) -> (Arc<Monitor>, Registration) {
        let monitor = Arc::new(Monitor {
            info: established.info.clone(),
            counters: Default::default(),
            draining: false.into(),
            registered_bytes: established.link.registered_bytes(),
        });
        (Arc::clone(&monitor), Registration::new(&self.registry, monitor))
    }
}

/// Runs verbs that block, off the runtime's workers.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(Error::new(ErrorKind::Other, error)))
}

/// The settings of an [`Endpoint`]. Diagnoses name each by its configuration key, given here.
#[derive(Debug, Clone)]
#[must_use]
pub struct EndpointBuilder(Settings);

impl EndpointBuilder {
    /// `ipc.transport`. The default is [`Transport::Auto`], or [`Transport::Rdma`] once
    /// [`Self::device`] names a device.
    pub fn transport(mut self, transport: Transport) -> Self {
        self.0.transport = Some(transport);
        self
    }

    /// `ipc.rdma.device`: which ports to use.
    pub fn device(mut self, devices: DeviceFilter) -> Self {
        self.0.ports.devices = devices;
        self
    }

    /// Requires every peer to prove that it holds `secret`.
    pub fn secret(mut self, secret: Secret) -> Self {
        self.0.secret = Some(secret);
        self
    }

    /// `ipc.limits.*`.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.0.limits = limits;
        self
    }

    /// `ipc.rdma.link-layer`: uses only ports of this kind.
    pub fn link_layer(mut self, layer: crate::LinkLayer) -> Self {
        self.0.ports.link_layer = Some(layer);
        self
    }

    /// `ipc.rdma.gid-index`: uses only this GID. Without it, one is chosen for each connection.
    pub fn gid_index(mut self, index: u8) -> Self {
        self.0.ports.gid_index = Some(index);
        self
    }

    /// `ipc.rdma.pkey`: the InfiniBand partition. The default is the first in the port's table.
    pub fn partition_key(mut self, key: u16) -> Self {
        self.0.ports.partition_key = Some(key);
        self
    }

    /// `ipc.rdma.service-level`, from 0 (the default) to 15.
    pub fn service_level(mut self, level: u8) -> Self {
        self.0.service_level = level;
        self
    }

    /// `ipc.rdma.traffic-class`: on RoCE, four times the DSCP plus the ECN bits. Default 0.
    pub fn traffic_class(mut self, class: u8) -> Self {
        self.0.traffic_class = class;
        self
    }

    /// `ipc.rdma.mtu`: caps the packet size at 256, 512, 1024, 2048 or 4096 bytes.
    pub fn mtu(mut self, bytes: u16) -> Self {
        self.0.ports.mtu = Some(bytes);
        self
    }

    /// `ipc.rdma.timeout`: a packet is sent again after 4.096 µs × 2^`exponent`, six times at
    /// most. The default of 16 gives up on a dead path after about 2 s.
    pub fn ack_timeout(mut self, exponent: u8) -> Self {
        self.0.ack_timeout = exponent;
        self
    }

    /// `ipc.rdma.memory`: the most memory to lock, of which half may go to bulk buffers of
    /// 1 MiB. The default is 512 MiB; `RLIMIT_MEMLOCK` lowers either.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.0.memory = Some(bytes);
        self
    }

    /// `ipc.rdma.spin`: polls for completions this long before sleeping. Default zero.
    pub fn spin(mut self, time: Duration) -> Self {
        self.0.spin = time;
        self
    }

    /// Checks the settings. No device is touched until the first server or connection.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidSetting`], naming the setting and its range.
    pub fn build(self) -> Result<Endpoint, Error> {
        self.0.check()?;
        let host = RdmaHost::new(self.0.memory);
        Ok(Endpoint(Arc::new(Shared {
            settings: self.0,
            host,
            notices: Notices::default(),
            registry: Arc::default(),
        })))
    }
}
