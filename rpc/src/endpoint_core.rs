//! What all the clients and servers of one endpoint share: its settings, its devices, and what it
//! has learnt and counted. The layers below the front door know an endpoint only as this.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::blocking::blocking;
use crate::fabric::{self, Device, History};
use crate::host::{RdmaHost, Survey};
use crate::notices::Notices;
use crate::settings::Settings;
use crate::stats::Registry;
use crate::transport::rdma::Sizing;
use crate::{Error, ErrorKind, Limits, Transport};

pub(crate) struct EndpointCore {
    pub settings: Settings,
    pub host: Arc<RdmaHost>,
    pub notices: Notices,
    pub history: Mutex<History>,
    /// Bounds the threads and the memory that wide searches for a path take, all together.
    pub search_permits: Arc<Semaphore>,
    pub registry: Arc<Mutex<Registry>>,
}

impl EndpointCore {
    pub fn new(settings: Settings) -> Arc<Self> {
        let host = RdmaHost::new(settings.memory, settings.ports.clone());
        Arc::new(Self {
            settings,
            history: Mutex::default(),
            search_permits: Arc::new(Semaphore::new(search_permits(host.budget.limit()))),
            host,
            notices: Notices::default(),
            registry: Arc::default(),
        })
    }

    #[inline]
    pub fn limits(&self) -> &Limits {
        &self.settings.limits
    }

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
    pub async fn first_choice_of_device(&self) -> Option<String> {
        let survey = self.survey().await.ok()?;
        let candidates = fabric::candidates(&survey.devices, &self.settings.ports, None).ok()?;
        candidates.into_iter().next().map(|best| best.device)
    }

    pub fn most_search_permits(&self) -> usize {
        search_permits(self.host.budget.limit())
    }

    /// As [`Self::query_all_devices_in_time`], with no time limit.
    pub fn query_all_devices(&self) -> impl Future<Output = Result<Vec<Device>, Error>> + use<> {
        let host = Arc::clone(&self.host);
        blocking(move || host.all_devices())
    }

    /// Every device, whether or not connections may use it.
    pub async fn query_all_devices_in_time(&self) -> Result<Vec<Device>, Error> {
        self.in_time(self.query_all_devices()).await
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
}

impl fmt::Debug for EndpointCore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transport = self.settings.transport();
        out.debug_struct("Endpoint").field("transport", &transport).finish_non_exhaustive()
    }
}

/// As many attempts as fit into a quarter of the locked memory. Each may also block a thread.
fn search_permits(memory_limit: usize) -> usize {
    (memory_limit / 4 / Sizing::COMPACT.attempt_bytes()).clamp(1, 128)
}
