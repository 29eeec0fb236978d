//! `/metrics`, in Prometheus's text format.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};
use verbline_client::{ClusterReport, DatanodeReport, Health, Role};
use verbline_protocol::{GroupView, VolumeFault, VolumeReport};
use verbline_rpc::{ErrorKind, Stats, Transport};

use crate::call_metrics::CallMetrics;
use crate::site::Site;

/// The causes of a fall-back to TCP whose counters are there from the start, at 0.
#[rustfmt::skip]
const USUAL_FALLBACKS: [ErrorKind; 17] = {
    use ErrorKind::*;
    [
        HandshakeTimedOut, LibraryMissing, ProviderMissing, KernelUnsupported, DeviceFilesUnusable,
        NoDevice, NoSuchPort, PortDown, PortUnusable, PeerWithoutRdma, FabricMismatch, NoRoute,
        PathBlocked, LargePacketsDropped, LockedMemory, DeviceFailed, PathFailed,
    ]
};

/// The figures for one request, which are read afresh.
struct Scrape {
    registry: Registry,
}

impl Scrape {
    fn new() -> Result<Self> {
        Ok(Self { registry: Registry::new_custom(Some("verbline".into()), None)? })
    }

    /// Adds a counter if `name` ends in `_total`, and otherwise a gauge. Each of the `series` has a
    /// value for each of the `labels`.
    fn add_family<const LABELS: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; LABELS],
        series: impl IntoIterator<Item = ([String; LABELS], u64)>,
    ) -> Result<()> {
        let options = Opts::new(name, help);
        if name.ends_with("_total") {
            let counters = CounterVec::new(options, &labels)?;
            for (label_values, value) in series {
                counters.with_label_values(&label_values).inc_by(value as f64);
            }
            self.registry.register(Box::new(counters))
        } else {
            let gauges = GaugeVec::new(options, &labels)?;
            for (label_values, value) in series {
                gauges.with_label_values(&label_values).set(value as f64);
            }
            self.registry.register(Box::new(gauges))
        }
    }

    fn add_labelled(
        &self,
        name: &str,
        help: &str,
        label: &str,
        series: impl IntoIterator<Item = (impl ToString, u64)>,
    ) -> Result<()> {
        let series = series.into_iter().map(|(key, value)| ([key.to_string()], value));
        self.add_family(name, help, [label], series)
    }

    fn add_plain(&self, name: &str, help: &str, value: u64) -> Result<()> {
        self.add_family(name, help, [], [([], value)])
    }

    fn add_calls(&self, calls: &CallMetrics) -> Result<()> {
        calls.register_in(&self.registry)?;
        let totals = calls.totals_by_method();
        let counts = totals.iter().map(|(method, totals)| (method, totals.calls));
        self.add_labelled("rpc_calls_total", "Calls that were answered", "method", counts)
    }

    fn add_endpoint(&self, stats: &Stats) -> Result<()> {
        let open = [Transport::Rdma, Transport::Tcp].map(|transport| {
            let connections = stats.connections.iter();
            let count = connections.filter(|open| open.info.path.transport() == transport).count();
            (transport, count as u64)
        });
        self.add_labelled(
            "rpc_connections",
            "Open connections, made and accepted",
            "transport",
            open,
        )?;
        self.add_labelled(
            "rpc_fallbacks_total",
            "Connections that have fallen back to TCP",
            "cause",
            USUAL_FALLBACKS
                .map(|cause| (cause, 0))
                .into_iter()
                .chain(stats.fallbacks.clone())
                .map(|(cause, count)| (format!("{cause:?}"), count)),
        )?;
        self.add_plain(
            "rdma_paths_degraded_total",
            "Times that the path to a peer has become worse than it could be, as by losing a rail",
            stats.paths_degraded,
        )?;
        self.add_plain(
            "rdma_paths_restored_total",
            "Times that such a path has become whole again",
            stats.paths_restored,
        )?;
        self.add_plain(
            "rdma_registered_bytes",
            "Memory that is locked for RDMA",
            stats.registered_bytes as u64,
        )?;
        self.add_plain(
            "rdma_registered_limit_bytes",
            "The most memory that may be locked",
            stats.registered_limit as u64,
        )?;
        let by_path = |frames, bulk| [("frames", frames), ("bulk", bulk)];
        self.add_labelled(
            "rpc_sent_bytes_total",
            "Bytes sent",
            "path",
            by_path(stats.traffic.frame_bytes_sent, stats.traffic.bulk_bytes_sent),
        )?;
        self.add_labelled(
            "rpc_received_bytes_total",
            "Bytes received",
            "path",
            by_path(stats.traffic.frame_bytes_received, stats.traffic.bulk_bytes_received),
        )
    }

    fn add_volumes(&self, volumes: &[VolumeReport]) -> Result<()> {
        let add = |name, help, value_of: fn(&VolumeReport) -> u64| {
            let series = volumes.iter().map(|volume| (volume.path.display(), value_of(volume)));
            self.add_labelled(name, help, "path", series)
        };
        add("volume_hung", "1 while a call to the volume's disk has not returned", |volume| {
            (volume.fault == Some(VolumeFault::Hung)).into()
        })?;
        add("volume_failed", "1 while the volume is not used because of an error", |volume| {
            matches!(volume.fault, Some(VolumeFault::Failed(_))).into()
        })?;
        add("volume_replicas", "Replicas on the volume", |volume| volume.replicas)?;
        add("volume_used_bytes", "What those hold", |volume| volume.space.used)?;
        add(
            "volume_capacity_bytes",
            "The size of its file system, less what is reserved",
            |volume| volume.space.capacity,
        )?;
        add("volume_remaining_bytes", "What can still be written there", |volume| {
            volume.space.remaining
        })?;
        add("volume_wait_seconds", "The age of the oldest call to its disk", |volume| {
            volume.longest_wait.as_secs()
        })
    }

    fn add_group(&self, view: &GroupView) -> Result<()> {
        let is_active = view.role == Role::Active;
        self.add_plain("namenode_active", "1 while this namenode serves calls", is_active.into())?;
        self.add_plain("namenode_term", "Elections of an active namenode so far", view.term)?;
        let mut roles = Vec::new();
        for member in &view.members {
            for role in [Role::Active, Role::Standby, Role::Joining, Role::Unreachable] {
                roles.push(([member.name.clone(), role.to_string()], (member.role == role).into()));
            }
        }
        self.add_family(
            "namenode_role",
            "1 for what each namenode of the group does",
            ["name", "role"],
            roles,
        )?;
        self.add_labelled(
            "namenode_lag_edits",
            "Committed edits that a namenode has yet to apply",
            "name",
            view.members.iter().filter_map(|member| Some((&member.name, member.lag?))),
        )
    }

    fn add_cluster(&self, report: &ClusterReport) -> Result<()> {
        self.add_plain("journal_syncs_total", "Syncs of the journal", report.journal_syncs)?;
        self.add_plain(
            "safe_mode",
            "1 while the namenode is in safe mode",
            report.safe_mode.is_some().into(),
        )?;
        self.add_plain("inodes", "Files and directories", report.inodes)?;
        self.add_plain("open_files", "Files that are being written", report.open_files)?;
        self.add_plain("blocks", "Blocks in all files", report.blocks)?;
        let ailing = [
            ("under_replicated", report.under_replicated_blocks),
            ("corrupt", report.corrupt_blocks),
            ("missing", report.missing_blocks),
        ];
        self.add_labelled("ailing_blocks", "Blocks with too few good replicas", "state", ailing)?;
        let count = |state| {
            let in_state = report.datanodes.iter().filter(|node| state_label(node) == state);
            (state, in_state.count() as u64)
        };
        self.add_labelled(
            "datanodes",
            "Datanodes that have registered",
            "state",
            ["live", "joining", "stale", "dead", "retiring", "retired"].map(count),
        )?;
        let retirements = report.datanodes.iter().filter_map(|node| node.retirement.as_ref());
        self.add_plain(
            "stuck_retirements",
            "Datanodes that cannot retire as things stand",
            retirements.filter(|retirement| retirement.obstacle.is_some()).count() as u64,
        )?;
        let space = report.space;
        self.add_labelled(
            "space_bytes",
            "The space of datanodes that are neither dead nor retiring",
            "kind",
            [("capacity", space.capacity), ("used", space.used), ("remaining", space.remaining)],
        )
    }
}

/// A datanode that has retired may be stopped, and must then not count as dead.
fn state_label(node: &DatanodeReport) -> String {
    if node.has_retired() {
        "retired".into()
    } else if node.retirement.is_some() && node.health == Health::Live {
        "retiring".into()
    } else {
        node.health.to_string()
    }
}

fn render(site: &Site, report: Option<&ClusterReport>) -> Result<String> {
    let scrape = Scrape::new()?;
    scrape.add_calls(&site.calls)?;
    scrape.add_endpoint(&site.endpoint.stats())?;
    scrape.add_volumes(&(site.volumes)())?;
    if let Some(view) = (site.group_view)() {
        scrape.add_group(&view)?;
    }
    if let Some(report) = report {
        scrape.add_cluster(report)?;
    }
    TextEncoder::new().encode_to_string(&scrape.registry.gather())
}

fn unavailable(cause: impl ToString) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_string()).into_response()
}

pub(crate) async fn page(State(site): State<Arc<Site>>) -> Response {
    // Only the active namenode tells of the cluster, so that no sum counts it twice.
    let is_active = (site.group_view)().is_some_and(|view| view.role == Role::Active);
    let mut report = None;
    if is_active {
        match site.fetch_cluster_report().await {
            Ok(fetched) => report = Some(fetched),
            Err(error) => return unavailable(error),
        }
    }
    match render(&site, report.as_ref()) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => unavailable(error),
    }
}
