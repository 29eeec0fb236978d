//! Checks this host, and the path to a server, one step at a time.

use std::fmt::Display;
use std::time::Instant;

use serde::Serialize;

use crate::blocking::blocking;
use crate::fabric::{self, HostFacts};
use crate::handshake::{self, Aim, Trail};
use crate::memory::{CHUNK_SIZE, Size};
use crate::transport::rdma::Sizing;
use crate::verbs::Library;
use crate::{Bulk, Connection, Endpoint, Error, ErrorKind, PairReport, PortReport, Transport};

/// The steps on this host, each of which needs the one before.
const HOST_STEPS: [&str; 8] = [
    "kernel support",
    "library",
    "device files",
    "provider",
    "ports",
    "GIDs",
    "locked memory",
    "loopback queue pair",
];

/// The result of [`Endpoint::doctor`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Checkup {
    /// Every step, in order. The steps of the first choice of ports are followed by those of any
    /// other pairs that are used.
    pub checks: Vec<Check>,
    /// Which of this host's ports reach which of the server's, if there is more than one pair.
    pub pairs: Vec<PairReport>,
    /// Whether the configured transport can work. Under [`Transport::Auto`], TCP counts.
    pub works: bool,
    /// The conclusion, in one line.
    pub verdict: String,
}

/// One step of a [`Checkup`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// Such as `locked memory` or `RTR`.
    pub step: &'static str,
    /// How it went.
    pub status: CheckStatus,
    /// What was found. For a failure it is the diagnosis, with its fix on a later line.
    pub detail: String,
    /// The kind of a failure.
    #[serde(skip)]
    pub error_kind: Option<ErrorKind>,
}

/// How a [`Check`] went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CheckStatus {
    /// Nothing is wrong.
    Passed,
    /// Something is wrong.
    Failed,
    /// It was not run, because an earlier step failed.
    Skipped,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    /// `None` if the step has failed, so that `?` skips those that need it.
    fn record(&mut self, step: &'static str, result: Result<impl Display, Error>) -> Option<()> {
        let (status, detail, error_kind) = match result {
            Ok(detail) => (CheckStatus::Passed, detail.to_string(), None),
            Err(cause) => (CheckStatus::Failed, cause.to_string(), Some(cause.kind())),
        };
        self.0.push(Check { step, status, detail, error_kind });
        (status == CheckStatus::Passed).then_some(())
    }

    /// Records the next of [`HOST_STEPS`].
    fn next_on_host(&mut self, result: Result<impl Display, Error>) -> Option<()> {
        self.record(HOST_STEPS[self.0.len()], result)
    }

    fn skip_rest_on_host(&mut self) {
        let skipped = |&step| Check {
            step,
            status: CheckStatus::Skipped,
            detail: String::new(),
            error_kind: None,
        };
        self.0.extend(HOST_STEPS.iter().skip(self.0.len()).map(skipped));
    }
}

impl Endpoint {
    /// Checks this host's RDMA stack and, given an address, the path to that server. Cancel-safe.
    pub async fn doctor(&self, address: Option<&str>) -> Checkup {
        let mut checks = Checks::default();
        let host_has_rdma = self.check_host(&mut checks).await.is_some();
        checks.skip_rest_on_host();
        let mut trail = Trail::default();
        let (works, verdict) = match (address, self.transport()) {
            (Some(address), _) => match self.check_path(address, &mut trail, &mut checks).await {
                Some(path) => (true, format!("calls to {address} go over {path}")),
                None => (false, format!("calls to {address} fail")),
            },
            (None, Transport::Tcp) => {
                (true, "this host uses TCP, because ipc.transport is tcp".into())
            }
            (None, _) if host_has_rdma => (true, "this host can use RDMA".into()),
            (None, Transport::Auto) => {
                (true, "this host cannot use RDMA, and falls back to TCP".into())
            }
            (None, Transport::Rdma) => {
                (false, "this host cannot use RDMA, which ipc.transport requires".into())
            }
        };
        let pairs = match address.filter(|_| trail.has_several_pairs) {
            Some(address) => self.pairs(address).await.unwrap_or_default(),
            None => Vec::new(),
        };
        Checkup { checks: checks.0, pairs, works, verdict }
    }

    /// Tries each of this host's ports with each of the server's that it could talk to, within
    /// [`Limits::handshake_time`](crate::Limits::handshake_time). Cancel-safe.
    ///
    /// # Errors
    /// If the server cannot be reached, or no ports match.
    pub async fn pairs(&self, address: &str) -> Result<Vec<PairReport>, Error> {
        handshake::try_every_pair(&self.core, address).await
    }

    /// Connects over just one of the [pairs](Self::pairs), to measure it. If that connection ends,
    /// the next is made as any other. Cancel-safe.
    ///
    /// # Errors
    /// As [`Self::connect`], but with no fall-back to TCP.
    pub async fn connect_over(
        &self,
        address: &str,
        pair: &PairReport,
    ) -> Result<Connection, Error> {
        let resolved = handshake::resolve(&self.core, address).await?;
        let trail = &mut Trail::default();
        let established =
            handshake::connect(&self.core, address, &resolved, Aim::Only(pair), trail).await?;
        Ok(Connection::from_established(&self.core, address, established))
    }

    async fn check_host(&self, checks: &mut Checks) -> Option<()> {
        let facts = blocking(|| {
            Ok(HostFacts { library_failure: Library::load().err(), ..crate::host::host_facts()? })
        })
        .await;
        let facts = match facts {
            Ok(facts) => facts,
            Err(error) => return checks.next_on_host(Err::<&str, _>(error)),
        };
        let require = |holds: bool, detail: String| {
            if holds { Ok(detail) } else { Err(facts.why_no_device()) }
        };
        let names = facts.devices.iter().map(|device| &*device.name).collect::<Vec<_>>().join(", ");
        checks.next_on_host(require(
            facts.has_user_verbs && !facts.devices.is_empty(),
            format!("the kernel has {names}"),
        ))?;
        checks.next_on_host(require(
            facts.library_failure.is_none(),
            "libibverbs is loaded".into(),
        ))?;
        let open = facts.devices.iter().filter(|device| device.file_failure.is_none()).count();
        checks.next_on_host(require(
            open > 0,
            format!("{open} of {} can be opened", facts.devices.len()),
        ))?;

        let devices = self.core.query_all_devices_in_time().await;
        let driven = |devices: Vec<fabric::Device>| {
            devices.iter().filter(|device| device.ports.is_ok()).count()
        };
        checks.next_on_host(devices.clone().map(|devices| {
            format!("libibverbs drives {} of {} devices", driven(devices), facts.devices.len())
        }))?;
        let preferences = &self.core.settings.ports;
        let ports = devices.as_deref().map(|devices| fabric::report(devices, preferences)).ok()?;
        let candidates =
            devices.and_then(|devices| fabric::candidates(&devices, preferences, None));
        checks.next_on_host(
            candidates.as_ref().map(|_| usable_ports(&ports)).map_err(Clone::clone),
        )?;
        let best = candidates.ok()?.into_iter().next()?;
        checks.next_on_host(Ok(format_args!("the first choice is {best}")))?;
        checks.next_on_host(self.locked_memory())?;
        let looped = handshake::loop_back(&self.core, &best).await;
        checks.next_on_host(
            looped.map(|()| format!("{} sent itself {} bytes", best.port_name(), best.mtu)),
        )
    }

    fn locked_memory(&self) -> Result<String, Error> {
        let budget = &self.core.host.budget;
        let capacity = |limit| {
            format!(
                "up to {} connections, or fewer beside {} of bulk buffers",
                Sizing::connections_within(limit),
                Size(limit / 2 / CHUNK_SIZE * CHUNK_SIZE)
            )
        };
        if Sizing::connections_within(budget.limit()) == 0 {
            return Err(budget.shortfall(Sizing::COMPACT.locked_bytes()));
        }
        let now = format!("{} holds {}", Size(budget.limit()), capacity(budget.limit()));
        let wanted = budget.wanted();
        if wanted <= budget.limit() {
            return Ok(now);
        }
        Ok(format!(
            "{now}; a locked-memory limit of {} would hold {}",
            Size(wanted),
            capacity(wanted)
        ))
    }

    async fn check_path(
        &self,
        address: &str,
        trail: &mut Trail,
        checks: &mut Checks,
    ) -> Option<crate::Path> {
        let established = match handshake::resolve(&self.core, address).await {
            Ok(resolved) => {
                handshake::connect(&self.core, address, &resolved, Aim::Best, trail).await
            }
            Err(error) => {
                trail.fail(&error);
                Err(error)
            }
        };
        for (step, result) in trail.entries.drain(..) {
            // Under `tcp`, not pairing the ports is no failure.
            if self.transport() != Transport::Tcp || established.is_err() || result.is_ok() {
                checks.record(step.name(), result);
            }
        }
        let established = established.ok()?;
        let path = established.info.path.clone();
        let size = CHUNK_SIZE.min(established.agreement.message_size / 2);
        let connection = Connection::from_established(&self.core, address, established);
        checks.record("bulk transfer", echo(&connection, size).await).map(|()| path)
    }
}

fn usable_ports(ports: &[PortReport]) -> String {
    let describe = |port: &PortReport| {
        let node = port.numa_node.map_or(String::new(), |node| format!(", NUMA node {node}"));
        format!("{} ({}{node})", port.name, port.rate.unwrap_or_default())
    };
    let usable: Vec<_> = ports.iter().filter(|port| port.usable).map(describe).collect();
    format!("usable: {}", usable.join(", "))
}

async fn echo(connection: &Connection, size: usize) -> Result<String, Error> {
    let sent =
        Bulk::from(std::iter::repeat_with(|| fastrand::u8(..)).take(size).collect::<Vec<_>>());
    let start = Instant::now();
    if connection.ping(sent.clone()).await? != sent {
        return Err(Error::new(ErrorKind::PathFailed, "the bytes came back changed"));
    }
    let in_bulk = connection.stats().is_some_and(|stats| stats.traffic.bulk_bytes_sent > 0);
    let how = if in_bulk { "on the bulk queue pair" } else { "in fragments" };
    Ok(format!("{} went there and back {how}, in {:.1?}", Size(size), start.elapsed()))
}
