//! `/metrics`, in Prometheus's text format.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, Result,
    TextEncoder, exponential_buckets,
};
use verbline_client::{ClusterReport, DatanodeReport, Health, Role};
use verbline_protocol::{GroupView, Sickness, VolumeReport};
use verbline_rpc::{ErrorKind, ServedCall, Stats, Transport};

use crate::Site;

/// The causes whose counters are there from the start.
#[rustfmt::skip]
const USUAL_FALLBACKS: [ErrorKind; 17] = {
    use ErrorKind::*;
    [
        HandshakeTimedOut, LibraryMissing, ProviderMissing, KernelUnsupported, DeviceFilesUnusable,
        NoDevice, NoSuchPort, PortDown, PortUnusable, PeerWithoutRdma, FabricMismatch, NoRoute,
        PathBlocked, LargePacketsDropped, LockedMemory, DeviceFailed, PathFailed,
    ]
};

/// A gauge's name, its help, and its value for one volume.
type VolumeGauge = (&'static str, &'static str, fn(&VolumeReport) -> u64);

#[rustfmt::skip]
const VOLUME_GAUGES: [VolumeGauge; 7] = [
    ("volume_hung", "1 while a call to the volume's disk has not returned", |volume| (volume.sickness == Some(Sickness::Hung)).into()),
    ("volume_failed", "1 while the volume is not used because of an error", |volume| matches!(volume.sickness, Some(Sickness::Failed(_))).into()),
    ("volume_replicas", "Replicas on the volume", |volume| volume.replicas),
    ("volume_used_bytes", "What those hold", |volume| volume.space.used),
    ("volume_capacity_bytes", "The size of its file system, less what is reserved", |volume| volume.space.capacity),
    ("volume_remaining_bytes", "What can still be written there", |volume| volume.space.remaining),
    ("volume_wait_seconds", "The age of the oldest call to its disk", |volume| volume.longest_wait.as_secs()),
];

#[derive(Clone)]
pub(crate) struct CallMetrics {
    seconds: HistogramVec,
    errors: IntCounterVec,
}

impl CallMetrics {
    pub fn new() -> Result<Self> {
        let seconds =
            HistogramOpts::new("rpc_call_seconds", "The time from a call's arrival to its answer")
                .buckets(exponential_buckets(1e-5, 4.0, 11)?);
        let errors = Opts::new(
            "rpc_errors_total",
            "Calls that have failed; one that finds no such file has not",
        );
        Ok(Self {
            seconds: HistogramVec::new(seconds, &["method"])?,
            errors: IntCounterVec::new(errors, &["method"])?,
        })
    }

    /// A series that first appears with an event hides that event from `increase()`.
    pub fn start_at_zero(&self, methods: &[&'static str]) {
        for &method in methods.iter().chain(&["unknown"]) {
            self.seconds.with_label_values(&[method]);
            self.errors.with_label_values(&[method]);
        }
    }

    pub fn record(&self, call: &ServedCall) {
        self.seconds.with_label_values(&[call.method]).observe(call.elapsed.as_secs_f64());
        if call.failed {
            self.errors.with_label_values(&[call.method]).inc();
        }
    }

    /// Each method's calls so far, and the seconds that they took.
    pub fn totals(&self) -> Vec<(String, u64, f64)> {
        let families = self.seconds.collect();
        let methods = families.iter().flat_map(|family| family.get_metric());
        methods
            .filter_map(|method| {
                Some((
                    method.get_label().first()?.value().to_owned(),
                    method.get_histogram().get_sample_count(),
                    method.get_histogram().get_sample_sum(),
                ))
            })
            .collect()
    }
}

/// The figures that are read afresh for each request.
struct Scrape(Registry);

impl Scrape {
    /// A counter if its name ends as those do, and otherwise a gauge.
    fn labelled(
        &self,
        name: &str,
        help: &str,
        label: &[&str],
        values: impl IntoIterator<Item = (String, u64)>,
    ) -> Result<()> {
        let (options, values) = (
            Opts::new(name, help),
            values.into_iter().map(|(key, value)| (vec![key; label.len()], value as f64)),
        );
        self.0.register(if name.ends_with("_total") {
            let counters = CounterVec::new(options, label)?;
            values.for_each(|(key, value)| counters.with_label_values(&key).inc_by(value));
            Box::new(counters)
        } else {
            let gauges = GaugeVec::new(options, label)?;
            values.for_each(|(key, value)| gauges.with_label_values(&key).set(value));
            Box::new(gauges)
        })
    }

    fn plain(&self, name: &str, help: &str, value: u64) -> Result<()> {
        self.labelled(name, help, &[], [(String::new(), value)])
    }

    fn add_endpoint(&self, stats: &Stats) -> Result<()> {
        let open = [Transport::Rdma, Transport::Tcp].map(|transport| {
            (
                transport.to_string(),
                stats
                    .connections
                    .iter()
                    .filter(|open| open.info.path.transport() == transport)
                    .count() as u64,
            )
        });
        self.labelled(
            "rpc_connections",
            "Open connections, made and accepted",
            &["transport"],
            open,
        )?;
        self.labelled(
            "rpc_fallbacks_total",
            "Connections that have fallen back to TCP",
            &["cause"],
            USUAL_FALLBACKS
                .map(|cause| (cause, 0))
                .into_iter()
                .chain(stats.fallbacks.clone())
                .map(|(cause, count)| (format!("{cause:?}"), count)),
        )?;
        self.plain(
            "rdma_paths_degraded_total",
            "Times that the path to a peer has become worse than it could be, as by losing a rail",
            stats.paths_degraded,
        )?;
        self.plain(
            "rdma_paths_restored_total",
            "Times that such a path has become whole again",
            stats.paths_restored,
        )?;
        self.plain(
            "rdma_registered_bytes",
            "Memory that is locked for RDMA",
            stats.registered_bytes as u64,
        )?;
        self.plain(
            "rdma_registered_limit_bytes",
            "The most memory that may be locked",
            stats.registered_limit as u64,
        )?;
        let by_path = |frames, bulk| [("frames".into(), frames), ("bulk".into(), bulk)];
        self.labelled(
            "rpc_sent_bytes_total",
            "Bytes sent",
            &["path"],
            by_path(stats.traffic.frame_bytes_sent, stats.traffic.bulk_bytes_sent),
        )?;
        self.labelled(
            "rpc_received_bytes_total",
            "Bytes received",
            &["path"],
            by_path(stats.traffic.frame_bytes_received, stats.traffic.bulk_bytes_received),
        )
    }

    fn add_volumes(&self, volumes: &[VolumeReport]) -> Result<()> {
        for (name, help, value_of) in VOLUME_GAUGES {
            let values =
                volumes.iter().map(|volume| (volume.path.display().to_string(), value_of(volume)));
            self.labelled(name, help, &["path"], values)?;
        }
        Ok(())
    }

    fn add_group(&self, view: &GroupView) -> Result<()> {
        let is_active = view.role == Role::Active;
        self.plain("namenode_active", "1 while this namenode serves calls", is_active.into())?;
        self.plain("namenode_term", "Elections of an active namenode so far", view.term)?;
        let roles = GaugeVec::new(
            Opts::new("namenode_role", "1 for what each namenode of the group does"),
            &["name", "role"],
        )?;
        for member in &view.members {
            for role in [Role::Active, Role::Standby, Role::Joining, Role::Unreachable] {
                let labels = [&member.name, &role.to_string()];
                roles.with_label_values(&labels).set(u8::from(member.role == role).into());
            }
        }
        self.0.register(Box::new(roles))?;
        self.labelled(
            "namenode_lag_edits",
            "Committed edits that a namenode has yet to apply",
            &["name"],
            view.members.iter().filter_map(|member| Some((member.name.clone(), member.lag?))),
        )
    }

    fn add_cluster(&self, report: &ClusterReport) -> Result<()> {
        self.plain("journal_syncs_total", "Syncs of the journal", report.journal_syncs)?;
        self.plain(
            "safe_mode",
            "1 while the namenode is in safe mode",
            report.safe_mode.is_some().into(),
        )?;
        self.plain("inodes", "Files and directories", report.inodes)?;
        self.plain("open_files", "Files that are being written", report.open_files)?;
        self.plain("blocks", "Blocks in all files", report.blocks)?;
        let ailing = [
            ("under_replicated", report.under_replicated_blocks),
            ("corrupt", report.corrupt_blocks),
            ("missing", report.missing_blocks),
        ];
        self.labelled(
            "ailing_blocks",
            "Blocks with too few good replicas",
            &["state"],
            ailing.map(|(state, count)| (state.into(), count)),
        )?;
        // One that has retired may be stopped, and must then page nobody.
        let state_of = |node: &DatanodeReport| match node.retirement {
            _ if node.has_retired() => "retired".into(),
            Some(_) if node.health == Health::Live => "retiring".into(),
            _ => node.health.to_string(),
        };
        let count = |state: &str| {
            (
                state.to_owned(),
                report.datanodes.iter().filter(|node| state_of(node) == state).count() as u64,
            )
        };
        self.labelled(
            "datanodes",
            "Datanodes that have registered",
            &["state"],
            ["live", "joining", "stale", "dead", "retiring", "retired"].map(count),
        )?;
        let retirements = report.datanodes.iter().filter_map(|node| node.retirement.as_ref());
        self.plain(
            "stuck_retirements",
            "Datanodes that cannot retire as things stand",
            retirements.filter(|retirement| retirement.obstacle.is_some()).count() as u64,
        )?;
        let space = report.space;
        self.labelled(
            "space_bytes",
            "The space of datanodes that are neither dead nor retiring",
            &["kind"],
            [("capacity", space.capacity), ("used", space.used), ("remaining", space.remaining)]
                .map(|(kind, bytes)| (kind.into(), bytes)),
        )
    }
}

fn render(site: &Site, report: Option<&ClusterReport>) -> Result<String> {
    let scrape = Scrape(Registry::new_custom(Some("verbline".into()), None)?);
    scrape.0.register(Box::new(site.calls.seconds.clone()))?;
    scrape.0.register(Box::new(site.calls.errors.clone()))?;
    scrape.labelled(
        "rpc_calls_total",
        "Calls that were answered",
        &["method"],
        site.calls.totals().into_iter().map(|(method, calls, _)| (method, calls)),
    )?;
    scrape.add_endpoint(&site.endpoint.stats())?;
    scrape.add_volumes(&(site.volumes)())?;
    (site.view)().map(|view| scrape.add_group(&view)).transpose()?;
    report.map(|report| scrape.add_cluster(report)).transpose()?;
    TextEncoder::new().encode_to_string(&scrape.0.gather())
}

pub(crate) async fn page(State(site): State<Arc<Site>>) -> Response {
    // Only the active namenode tells of the cluster, so that no sum counts it twice.
    let is_active = (site.view)().is_some_and(|view| view.role == Role::Active);
    let report = if is_active { site.report().await.map(Some) } else { Ok(None) };
    match report
        .map_err(|error| error.to_string())
        .and_then(|report| render(&site, report.as_ref()).map_err(|error| error.to_string()))
    {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause).into_response(),
    }
}
