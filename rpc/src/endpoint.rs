//! The entry point: one set of settings, devices and registered memory.

use std::fmt::{self, Display};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::blocking::blocking;
use crate::fabric::{self, Device, History};
use crate::handshake::{Established, no_fallback};
use crate::host::{RdmaHost, Survey};
use crate::machine::{Machine, Quota, Role, Terms};
use crate::notices::Notices;
use crate::settings::Settings;
use crate::stats::{Monitor, Registration, Registry};
use crate::transport::rdma::Sizing;
use crate::{
    BulkMut, ClientBuilder, Connection, EndpointBuilder, Error, ErrorKind, Limits, PortReport,
    Region, Sealing, ServerBuilder, Stats, Transport, transport,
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
    pub history: Mutex<History>,
    /// Bounds the threads and the memory that wide searches for a path take, all together.
    pub search_turns: Arc<Semaphore>,
    registry: Arc<Mutex<Registry>>,
}

impl Endpoint {
    pub(crate) fn new(settings: Settings) -> Self {
        let host = RdmaHost::new(settings.memory, settings.ports.clone());
        Self(Arc::new(Shared {
            settings,
            history: Mutex::default(),
            search_turns: Arc::new(Semaphore::new(search_turns(host.budget.limit()))),
            host,
            notices: Notices::default(),
            registry: Arc::default(),
        }))
    }

    /// Starts from the defaults: [`Transport::Auto`], every active port, and no secret.
    pub fn builder() -> EndpointBuilder {
        EndpointBuilder(Settings::default())
    }

    /// The identity that was given to [`EndpointBuilder::client_key`].
    pub fn client_identity(&self) -> Option<&[u8]> {
        self.0.settings.client_key.as_ref().map(|own| &own.identity[..])
    }

    /// Starts describing a server.
    pub fn server(&self) -> ServerBuilder {
        ServerBuilder::new(self.clone())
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
        ClientBuilder::new(self.clone(), addresses.collect())
    }

    /// An empty buffer with room for `capacity` bytes, to fill and send with no copy.
    ///
    /// It never waits for memory to come free. It is on the heap instead of in registered memory if
    /// `capacity` is under 32 KiB or over 1 MiB, if no RDMA connection has been made yet, or if the
    /// application already holds half of the pool. For larger values, see [`Region`].
    pub fn buffer(&self, capacity: usize) -> BulkMut {
        BulkMut::with_capacity(capacity, self.0.host.likeliest_pool())
    }

    /// Registers the whole of `region`'s buffer now, so that no call waits for that and a refusal is
    /// seen. It goes to the devices that have connections, or else to the first choice. Where RDMA
    /// cannot be used, this does nothing. Cancel-safe.
    ///
    /// Any other device registers it at first use. One that cannot copies the bytes, with a warning.
    ///
    /// # Errors
    /// [`LockedMemory`](ErrorKind::LockedMemory), naming the limits, or a card's refusal. The
    /// region still works after that, with copies.
    pub async fn register(&self, region: &Region) -> Result<(), Error> {
        let mut devices = self.0.host.devices_in_use();
        devices.retain(|device| device.domain.queue_pair_count() > 0);
        let first_choice = if devices.is_empty() { self.0.first_choice().await } else { None };
        let host = Arc::clone(&self.0.host);
        let memory = Arc::clone(region.memory());
        blocking(move || {
            devices.extend(first_choice.map(|name| host.use_device(&name)).transpose()?);
            devices.iter().try_for_each(|device| {
                let failed =
                    |error: Error| error.within(format_args!("at RDMA device {}", device.name()));
                device.registrar.register(&memory).map_err(failed)
            })
        })
        .await
    }

    /// The transport that this endpoint is set to.
    pub fn transport(&self) -> Transport {
        self.0.settings.transport()
    }

    /// The least that this endpoint's connections seal.
    pub fn sealing(&self) -> Sealing {
        self.0.settings.sealing()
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
        let (paths_degraded, paths_restored) = self.0.notices.shortfalls();
        Stats {
            paths_degraded,
            paths_restored,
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
    pub async fn survey(&self) -> Result<Arc<Survey>, Error> {
        if self.settings.transport() == Transport::Tcp {
            return Err(Error::new(ErrorKind::PeerWithoutRdma, "its ipc.transport is tcp"));
        }
        if let Some(survey) = self.host.recent_survey() {
            return Ok(survey);
        }
        let host = Arc::clone(&self.host);
        self.in_time(blocking(move || host.survey())).await
    }

    /// The name of the device that a connection would use if nothing spoke for another.
    async fn first_choice(&self) -> Option<String> {
        let survey = self.survey().await.ok()?;
        let candidates = fabric::candidates(&survey.devices, &self.settings.ports, None).ok()?;
        candidates.into_iter().next().map(|best| best.device)
    }

    pub fn most_search_turns(&self) -> usize {
        search_turns(self.host.budget.limit())
    }

    fn ask_devices(&self) -> impl Future<Output = Result<Vec<Device>, Error>> + use<> {
        let host = Arc::clone(&self.host);
        blocking(move || host.all_devices())
    }

    /// Every device, whether or not connections may use it.
    pub async fn survey_devices(&self) -> Result<Vec<Device>, Error> {
        self.in_time(self.ask_devices()).await
    }

    async fn in_time<T>(&self, answer: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let limit = self.settings.limits.handshake_time;
        tokio::time::timeout(limit, answer).await.unwrap_or_else(|_| {
            let text = format!("this host's RDMA devices did not answer within {limit:?}");
            Err(Error::new(ErrorKind::DeviceFailed, text).advice(
                "look at dmesg; on a host that is only slow, raise ipc.limits.handshake-time",
            ))
        })
    }

    /// Says what a server that starts now will use, or why it must not start.
    pub async fn announce_transport(&self) -> Result<(), Error> {
        let transport = self.settings.transport();
        if transport == Transport::Tcp {
            return Ok(());
        }
        let devices = wait_and_say_so(self.ask_devices()).await;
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
            Err(cause) => self.notices.host_lacks_rdma(&cause),
        }
        Ok(())
    }

    /// Gives a new connection its machine, and lists it in the statistics until the registration
    /// is dropped. It draws on the quotas for what comes in and for what goes out.
    pub fn open<R: Role>(
        &self,
        Established { link, info, agreement, .. }: Established,
        (incoming, outgoing): (Arc<Quota>, Arc<Quota>),
        machine: impl FnOnce(&Terms, Instant) -> Machine<R>,
    ) -> (Arc<transport::SharedConnection<R>>, Registration) {
        let limits = &self.settings.limits;
        let terms = Terms {
            agreement,
            peer_silence: limits.peer_silence,
            has_bulk_path: link.has_bulk_path(),
            incoming,
            outgoing,
            counters: Arc::default(),
        };
        let machine = machine(&terms, transport::now());
        let registered_bytes = link.registered_bytes();
        let rails = link.rail_counters();
        let monitor = Arc::new(Monitor { info, counters: terms.counters, rails, registered_bytes });
        let registration = Registration::new(&self.registry, Arc::clone(&monitor));
        (transport::SharedConnection::new(link, machine, monitor, limits.nesting), registration)
    }
}

/// A server has nobody waiting on a handshake, so slow devices delay its start and never end it.
/// Dropping the future is what bounds the wait.
async fn wait_and_say_so<T>(answer: impl Future<Output = T>) -> T {
    const FIRST_WARNING: Duration = Duration::from_secs(5);
    let mut answer = pin!(answer);
    let mut waited = Duration::ZERO;
    loop {
        let step = waited.max(FIRST_WARNING);
        if let Ok(answer) = tokio::time::timeout(step, &mut answer).await {
            return answer;
        }
        waited += step;
        tracing::warn!(
            "still waiting for this host's RDMA devices to answer, after {waited:?}; if the host \
             is not overloaded, look at dmesg"
        );
    }
}

/// As many attempts as fit into a quarter of the locked memory. Each may also block a thread.
fn search_turns(memory_limit: usize) -> usize {
    (memory_limit / 4 / Sizing::COMPACT.attempt_bytes()).clamp(1, 128)
}

#[tokio::test(start_paused = true)]
async fn a_server_outwaits_slow_devices() {
    let answer = async {
        tokio::time::sleep(Duration::from_secs(600)).await;
        "the devices"
    };
    assert_eq!(wait_and_say_so(answer).await, "the devices");
}
