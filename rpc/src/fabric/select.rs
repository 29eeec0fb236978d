//! Chooses this host's ports and GIDs, and explains each port that is passed over.

use std::net::IpAddr;

use serde::Serialize;

use super::table::Family;
use super::{
    Candidate, Device, DeviceFamily, DeviceFilter, Gid, GidKind, LinkLayer, Port, PortState,
};
use crate::{Error, ErrorKind};

/// The best this many candidates are offered, which keeps a handshake message under 8 KiB.
const MAX_CANDIDATES: usize = 48;
/// The bits of a partition key that name the partition; the top one marks a full member.
pub(super) const PARTITION_BITS: u16 = 0x7fff;

#[derive(Debug, Clone, Default)]
pub(crate) struct PortPreferences {
    pub devices: DeviceFilter,
    pub link_layer: Option<LinkLayer>,
    pub gid_index: Option<u8>,
    pub partition_key: Option<u16>,
    pub mtu: Option<u16>,
}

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
    /// The packet size in use, in bytes.
    pub mtu: Option<u16>,
    /// The best GID, described, if the port is usable.
    pub gid: Option<String>,
    /// Whether connections may use the port.
    pub usable: bool,
    /// Why the port is chosen or skipped.
    pub reason: String,
}

/// Why a port cannot be used.
struct Flaw {
    kind: ErrorKind,
    cause: String,
    advice: Option<&'static str>,
}

impl Flaw {
    fn unusable<T>(cause: impl Into<String>, advice: Option<&'static str>) -> Result<T, Self> {
        Err(Self { kind: ErrorKind::PortUnusable, cause: cause.into(), advice })
    }
}

struct Assessment<'a> {
    device: &'a Device,
    port: Option<&'a Port>,
    /// The place in the user's list, or why the list leaves the port out.
    preference: Result<usize, &'static str>,
    /// Best first, and never empty.
    candidates: Result<Vec<Candidate>, Flaw>,
}

impl Assessment<'_> {
    fn name(&self) -> String {
        self.port.map_or_else(
            || self.device.name.clone(),
            |port| format!("{}:{}", self.device.name, port.number),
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

fn address_note(port: &Port) -> String {
    match (port.link_layer, &port.interface) {
        (LinkLayer::InfiniBand, _) => format!(", LID {}", port.lid),
        (LinkLayer::Ethernet, Some(interface)) => format!(", interface {interface}"),
        (LinkLayer::Ethernet, None) => String::new(),
    }
}

/// Lower is better. `own_address` is that of the TCP socket, which is known to reach the peer.
fn rank(gid: &Gid, own_address: Option<IpAddr>) -> u8 {
    match (gid.kind, gid.family()) {
        (GidKind::InfiniBand, _) => 0,
        (GidKind::RoceV2, _) if Some(gid.address()) == own_address => 1,
        (GidKind::RoceV2, Family::Ipv4) => 2,
        (GidKind::RoceV2, Family::Ipv6) => 3,
        (GidKind::RoceV2, Family::LinkLocal) => 4,
        (GidKind::RoceV1, _) => 5,
    }
}

fn assess<'a>(devices: &'a [Device], preferences: &PortPreferences) -> Vec<Assessment<'a>> {
    let ports = devices.iter().flat_map(|device| match &device.ports {
        Ok(ports) => ports.iter().map(|port| (device, Some(port))).collect(),
        Err(_) => vec![(device, None)],
    });
    ports
        .map(|(device, port)| Assessment {
            device,
            port,
            preference: preference(preferences, device, port),
            candidates: port_candidates(device, port, preferences),
        })
        .collect()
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
    let place = filter.named.iter().position(|name| {
        name.matches(&device.name, port)
            || gids.iter().any(|gid| name.is_interface(gid.interface.as_deref()))
    });
    place.ok_or("ipc.rdma.device does not list it")
}

fn port_candidates(
    device: &Device,
    port: Option<&Port>,
    preferences: &PortPreferences,
) -> Result<Vec<Candidate>, Flaw> {
    match device.family {
        DeviceFamily::InfiniBandOrRoce => {}
        DeviceFamily::IWarp => {
            return Flaw::unusable(
                "it is an iWARP device, whose connections only rdma_cm can set up",
                Some("switch the card to RoCE v2, if it has that mode"),
            );
        }
        DeviceFamily::Efa => {
            return Flaw::unusable(
                "it is an EFA device, which has no reliable-connection queue pairs",
                None,
            );
        }
        DeviceFamily::Other => {
            return Flaw::unusable("it is neither an InfiniBand nor a RoCE device", None);
        }
    }
    let Some(port) = port else {
        return Flaw::unusable(device.ports.as_ref().err().cloned().unwrap_or_default(), None);
    };
    check_state(port)?;
    let (partition_index, partition_key) = partition(port, preferences.partition_key)?;
    let candidates = usable_gids(device, port, preferences)?.into_iter().map(|gid| Candidate {
        device: device.name.clone(),
        port: port.number,
        gid: gid.clone(),
        mtu: preferences.mtu.map_or(port.mtu, |mtu| mtu.min(port.mtu)),
        lid: if port.link_layer == LinkLayer::InfiniBand { port.lid } else { 0 },
        needs_global_route: port.needs_global_route,
        partition_key,
        partition_index,
    });
    Ok(candidates.collect())
}

fn check_state(port: &Port) -> Result<(), Flaw> {
    let facts = format!("{}{}", port.link_layer, address_note(port));
    match (port.state, port.link_layer) {
        (PortState::Down, _) => Err(Flaw {
            kind: ErrorKind::PortDown,
            cause: format!("it is DOWN ({facts}, no link)"),
            advice: Some("check the cable and the switch port, and that the interface is up"),
        }),
        (state, LinkLayer::InfiniBand) if state != PortState::Active || port.lid == 0 => {
            Flaw::unusable(
                format!("it is {state} ({facts}): no subnet manager has configured the port"),
                Some("start a subnet manager on the fabric, such as opensm"),
            )
        }
        (PortState::Active, _) => Ok(()),
        (state, _) => Flaw::unusable(format!("it is {state} ({facts}), not yet ACTIVE"), None),
    }
}

/// Reads a port's table only as far as [`partition`] needs it: each key costs a firmware command,
/// and there are usually 128.
pub(crate) fn keys_up_to(mut wanted: Option<u16>, table: impl Iterator<Item = u16>) -> Vec<u16> {
    let mut keys = Vec::new();
    for key in table {
        keys.push(key);
        if key & PARTITION_BITS != 0 && key == *wanted.get_or_insert(key) | !PARTITION_BITS {
            break;
        }
    }
    keys
}

fn partition(port: &Port, wanted: Option<u16>) -> Result<(u16, u16), Flaw> {
    if port.link_layer == LinkLayer::Ethernet {
        return Ok((0, 0xffff));
    }
    let keys = || {
        (0..).zip(port.partition_keys.iter().copied()).filter(|(_, key)| key & PARTITION_BITS != 0)
    };
    let partition = wanted.or(keys().next().map(|(_, key)| key)).unwrap_or(0xffff) & PARTITION_BITS;
    // The larger key is the full membership.
    if let Some(found) =
        keys().filter(|(_, key)| key & PARTITION_BITS == partition).max_by_key(|(_, key)| *key)
    {
        return Ok(found);
    }
    let present: Vec<_> = keys().map(|(_, key)| format!("{key:#06x}")).collect();
    Flaw::unusable(
        format!(
            "it is not in partition {partition:#06x}; its partition keys are: {}",
            listed(present)
        ),
        Some(
            "set ipc.rdma.pkey to one of those, or add the port to the partition in the subnet \
             manager",
        ),
    )
}

fn usable_gids<'a>(
    device: &Device,
    port: &'a Port,
    preferences: &PortPreferences,
) -> Result<Vec<&'a Gid>, Flaw> {
    if port.gids.is_empty() {
        let interface = port
            .interface
            .as_ref()
            .map_or("its interface".into(), |name| format!("interface {name}"));
        return Flaw::unusable(
            format!(
                "it has no GID: {interface} has no address, or is outside this network namespace"
            ),
            Some(
                "give the interface an IP address; in a container, use the host's network or move \
                 the interface in",
            ),
        );
    }
    let filter = &preferences.devices;
    let on_interface =
        |gid: &Gid| filter.named.iter().any(|name| name.is_interface(gid.interface.as_deref()));
    // Naming an interface, a VLAN above all, picks that interface's addresses.
    let by_interface = port.gids.iter().any(on_interface)
        && !filter.named.iter().any(|name| name.text == device.name);
    let mut gids: Vec<_> = (port.gids.iter())
        .filter(|gid| !by_interface || on_interface(gid))
        .filter(|gid| {
            !filter.excluded.iter().any(|name| name.is_interface(gid.interface.as_deref()))
        })
        .filter(|gid| preferences.gid_index.is_none_or(|index| gid.index == index))
        .collect();
    if gids.is_empty() {
        let present = listed(port.gids.iter().map(|gid| format!("[{gid}]")));
        return Flaw::unusable(
            format!("ipc.rdma.gid-index and ipc.rdma.device leave it no GID; it has: {present}"),
            Some(
                "leave ipc.rdma.gid-index unset: indexes differ between hosts and move when a \
                 link flaps",
            ),
        );
    }
    gids.sort_by_key(|gid| rank(gid, None));
    if port.link_layer == LinkLayer::InfiniBand {
        gids.truncate(1);
    }
    Ok(gids)
}

fn listed(items: impl IntoIterator<Item = String>) -> String {
    let list = items.into_iter().collect::<Vec<_>>().join(", ");
    if list.is_empty() { "none".into() } else { list }
}

fn ordered(assessments: &[Assessment<'_>], own_address: Option<IpAddr>) -> Vec<Candidate> {
    let mut found: Vec<_> = (assessments.iter())
        .filter_map(|port| Some((port.preference.ok()?, port.candidates.as_ref().ok()?)))
        .flat_map(|(preference, candidates)| {
            candidates.iter().map(move |candidate| (preference, candidate))
        })
        .collect();
    found.sort_by_key(|(preference, candidate)| (*preference, rank(&candidate.gid, own_address)));
    found.into_iter().map(|(_, candidate)| candidate.clone()).take(MAX_CANDIDATES).collect()
}

/// This host's candidates, best first and never empty; or the diagnosis.
pub(crate) fn candidates(
    devices: &[Device],
    preferences: &PortPreferences,
    own_address: Option<IpAddr>,
) -> Result<Vec<Candidate>, Error> {
    let assessments = assess(devices, preferences);
    let found = ordered(&assessments, own_address);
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

    let error = match lines.next() {
        None if assessments
            .iter()
            .any(|port| port.preference == Err(OTHER_LINK_LAYER) && port.candidates.is_ok())
            && filter.named.is_empty() =>
        {
            let text = "no RDMA port is of the kind that ipc.rdma.link-layer asks for";
            return Error::new(ErrorKind::NoSuchPort, text).fact(present()).advice(
                "leave it unset, and hadoop.ib.enabled and hadoop.roce.enabled too, which imply it",
            );
        }
        Some((flaw, line)) => {
            lines.fold(Error::new(flaw.kind, line), |error, (_, line)| error.fact(line))
        }
        None if filter.named.is_empty()
            || filter.named.iter().any(|name| {
                assessments.iter().any(|port| name.matches(&port.device.name, port.port))
            }) =>
        {
            Error::new(
                ErrorKind::NoSuchPort,
                "ipc.rdma.device excludes every RDMA port that it could use",
            )
            .fact(present())
        }
        None => {
            let names = listed(filter.named.iter().map(ToString::to_string));
            Error::new(
                ErrorKind::NoSuchPort,
                format_args!("there is no RDMA device, port or interface called {names}"),
            )
            .fact(present())
        }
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
    let assessments = assess(devices, preferences);
    let first = ordered(&assessments, None).first().map(Candidate::port_name);
    let reports = assessments.iter().map(|port| {
        let best = port.candidates.as_ref().ok().and_then(|candidates| candidates.first());
        let reason = match (port.preference, &port.candidates) {
            (Err(left_out), _) => format!("skipped: {left_out}"),
            (Ok(_), Err(flaw)) => format!("skipped: {}", flaw.cause),
            _ if first == Some(port.name()) => "chosen: the first choice".into(),
            _ => "usable: for peers on its subnet, or if an earlier port fails".into(),
        };
        PortReport {
            name: port.name(),
            state: port.port.map(|port| port.state),
            link_layer: port.port.map(|port| port.link_layer),
            interface: port.port.and_then(|port| port.interface.clone()),
            mtu: best.map(|best| best.mtu).or(port.port.map(|port| port.mtu)),
            gid: best.map(|best| best.gid.to_string()),
            usable: port.preference.is_ok() && best.is_some(),
            reason,
        }
    });
    reports.collect()
}
