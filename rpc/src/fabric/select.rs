//! Chooses among this host's ports, and explains each port that is passed over.

use std::cmp::Reverse;
use std::net::IpAddr;

use serde::Serialize;

use super::filter::DeviceName;
use super::usability::{Flaw, address_note, gid_rank, listed, port_candidates};
use super::{
    Candidate, Device, DeviceFilter, LinkLayer, Offering, Port, PortPreferences, PortState, Rate,
    Standing,
};
use crate::{Error, ErrorKind};

/// One RDMA port of this host, and whether it would be used.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PortReport {
    /// Such as `mlx5_0:1`; only the device's name if the device cannot be queried.
    pub name: String,
    /// `None` if the device cannot be queried.
    pub state: Option<PortState>,
    /// `None` if the device cannot be queried.
    pub link_layer: Option<LinkLayer>,
    /// The network interface on the port.
    pub interface: Option<String>,
    /// The link's speed, if the port is active.
    pub rate: Option<Rate>,
    /// The NUMA node that the card is attached to, if the host says.
    pub numa_node: Option<u16>,
    /// The packet size in use, in bytes.
    pub mtu: Option<u16>,
    /// The best GID, described, if the port is usable.
    pub gid: Option<String>,
    /// Whether connections may use the port.
    pub usable: bool,
    /// Why the port is chosen or skipped.
    pub reason: String,
}

struct Assessment<'a> {
    device: &'a Device,
    /// `None` if the device cannot be queried.
    number: Option<u8>,
    /// `None` if the device or the port cannot be queried.
    port: Option<&'a Port>,
    /// The index in the user's list, or why the list leaves the port out.
    preference: Result<usize, &'static str>,
    /// Best first, and never empty.
    candidates: Result<Vec<Candidate>, Flaw>,
}

impl Assessment<'_> {
    fn name(&self) -> String {
        self.number.map_or_else(
            || self.device.name.clone(),
            |number| format!("{}:{number}", self.device.name),
        )
    }

    fn summary(&self) -> String {
        self.port.map_or_else(
            || self.name(),
            |port| {
                format!(
                    "{} ({}, {}{})",
                    self.name(),
                    port.link_layer,
                    port.state,
                    address_note(port)
                )
            },
        )
    }
}

fn assess<'a>(
    devices: &'a [Device],
    preferences: &PortPreferences,
    own_address: Option<IpAddr>,
) -> Vec<Assessment<'a>> {
    let mut assessments = Vec::new();
    for device in devices {
        let assess = |port: Option<&'a Port>| Assessment {
            device,
            number: port.map(|port| port.number),
            port,
            preference: preference(preferences, device, port),
            candidates: port_candidates(device, port, preferences, own_address),
        };
        match &device.ports {
            Ok(ports) => assessments.extend(ports.iter().map(Some).map(assess)),
            Err(_) => assessments.push(assess(None)),
        }
        assessments.extend(device.failed_ports.iter().map(|(number, cause)| Assessment {
            number: Some(*number),
            candidates: Flaw::unusable(cause, None),
            ..assess(None)
        }));
    }
    assessments
}

const OTHER_LINK_LAYER: &str = "ipc.rdma.link-layer asks for the other kind";

fn preference(
    PortPreferences { devices: filter, link_layer, .. }: &PortPreferences,
    device: &Device,
    port: Option<&Port>,
) -> Result<usize, &'static str> {
    if port.zip(*link_layer).is_some_and(|(port, wanted)| port.link_layer != wanted) {
        return Err(OTHER_LINK_LAYER);
    }
    if filter.excluded.iter().any(|name| name.matches(&device.name, port)) {
        return Err("ipc.rdma.device excludes it");
    }
    if filter.named.is_empty() {
        return Ok(0);
    }
    let gids = port.map_or(&[][..], |port| &port.gids);
    let index = filter.named.iter().position(|name| {
        name.matches(&device.name, port)
            || gids.iter().any(|gid| name.is_interface(gid.interface.as_deref()))
    });
    index.ok_or("ipc.rdma.device does not list it")
}

/// As many as can be offered, best first. Each port has one before any has a second.
fn ordered(assessments: &[Assessment<'_>]) -> Vec<Candidate> {
    let mut found = Vec::new();
    for port in assessments {
        let Ok(index) = port.preference else { continue };
        let Ok(candidates) = &port.candidates else { continue };
        let preference = index.try_into().unwrap_or(u8::MAX);
        let placed = candidates.iter().map(|one| Candidate { preference, ..one.clone() });
        found.extend(placed.enumerate());
    }
    let merit = |one: &Candidate| {
        (one.gid.standing == Standing::Foreign, one.preference, Reverse(one.rate), gid_rank(one))
    };
    found.sort_by_key(|(index_in_port, one)| (*index_in_port, !one.has_socket_address, merit(one)));
    let mut encoded = Vec::new();
    let fitting = found.into_iter().map(|(_, one)| one).take(u8::MAX.into()).take_while(|one| {
        one.encode(&mut encoded);
        encoded.len() <= Offering::MAX_CANDIDATE_BYTES
    });
    let mut fitting: Vec<_> = fitting.collect();
    fitting.sort_by_key(merit);
    fitting
}

/// This host's candidates, best first and never empty; or the diagnosis.
pub(crate) fn candidates(
    devices: &[Device],
    preferences: &PortPreferences,
    own_address: Option<IpAddr>,
) -> Result<Vec<Candidate>, Error> {
    let assessments = assess(devices, preferences, own_address);
    let found = ordered(&assessments);
    if found.is_empty() { Err(diagnose(&assessments, &preferences.devices)) } else { Ok(found) }
}

fn diagnose(assessments: &[Assessment<'_>], filter: &DeviceFilter) -> Error {
    let mut flawed: Vec<_> = (assessments.iter())
        .filter_map(|port| {
            Some((port.preference.ok()?, port.name(), port.candidates.as_ref().err()?))
        })
        .collect();
    // A port that has a link is nearer to working, so its flaw leads.
    flawed.sort_by_key(|(preference, _, flaw)| (*preference, flaw.kind == ErrorKind::PortDown));
    let mut lines = flawed
        .iter()
        .map(|(_, name, flaw)| (flaw, format!("RDMA port {name} cannot be used: {}", flaw.cause)));
    let present =
        || format!("on this host: {}", listed(assessments.iter().map(Assessment::summary)));

    let no_such_port = |text: &str| Error::new(ErrorKind::NoSuchPort, text).fact(present());
    let works_but_for_its_link_layer =
        |port: &Assessment<'_>| port.preference == Err(OTHER_LINK_LAYER) && port.candidates.is_ok();
    let is_present = |name: &DeviceName| {
        assessments.iter().any(|port| name.matches(&port.device.name, port.port))
    };

    let error = if let Some((flaw, line)) = lines.next() {
        lines.fold(Error::new(flaw.kind, line), |error, (_, line)| error.fact(line))
    } else if filter.named.is_empty() && assessments.iter().any(works_but_for_its_link_layer) {
        return no_such_port("no RDMA port is of the kind that ipc.rdma.link-layer asks for")
            .advice(
                "leave it unset, and hadoop.ib.enabled and hadoop.roce.enabled too, which imply it",
            );
    } else if filter.named.is_empty() || filter.named.iter().any(is_present) {
        no_such_port("ipc.rdma.device excludes every RDMA port that it could use")
    } else {
        let names = listed(filter.named.iter().map(ToString::to_string));
        no_such_port(&format!("there is no RDMA device, port or interface called {names}"))
    };
    let usable: Vec<_> = assessments.iter().filter(|port| port.candidates.is_ok()).collect();
    match (usable.first(), flawed.first().and_then(|(_, _, flaw)| flaw.advice)) {
        (Some(best), _) => error
            .fact(format_args!(
                "usable on this host: {}",
                listed(usable.iter().map(|port| port.summary()))
            ))
            .advice(format_args!("ipc.rdma.device={}, or leave it unset", best.name())),
        (None, Some(advice)) => error.advice(advice),
        (None, None) => error,
    }
}

/// Every port, with why it is chosen or skipped.
pub(crate) fn report(devices: &[Device], preferences: &PortPreferences) -> Vec<PortReport> {
    let assessments = assess(devices, preferences, None);
    let first = ordered(&assessments).first().map(Candidate::port_name);
    let reports = assessments.iter().map(|port| {
        let best = port.candidates.as_ref().ok().and_then(|candidates| candidates.first());
        let reason = match (port.preference, &port.candidates) {
            (Err(left_out), _) => format!("skipped: {left_out}"),
            (Ok(_), Err(flaw)) => format!("skipped: {}", flaw.cause),
            _ if first == Some(port.name()) => "chosen: the first choice".into(),
            _ => "usable: for peers that it reaches best, and to share the load".into(),
        };
        PortReport {
            name: port.name(),
            state: port.port.map(|port| port.state),
            link_layer: port.port.map(|port| port.link_layer),
            interface: port.port.and_then(|port| port.interface.clone()),
            rate: port.port.filter(|port| port.state == PortState::Active).map(|port| port.rate),
            numa_node: port.device.numa_node,
            mtu: best.map(|best| best.mtu).or(port.port.map(|port| port.mtu)),
            gid: best.map(|best| best.gid.to_string()),
            usable: port.preference.is_ok() && best.is_some(),
            reason,
        }
    });
    reports.collect()
}
