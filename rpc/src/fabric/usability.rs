//! Whether one port can carry connections, and with which GIDs and partitions.

use std::net::IpAddr;

use super::table::AddressFamily;
use super::{
    Candidate, Device, DeviceFamily, Gid, GidKind, LinkLayer, Port, PortPreferences, PortState,
    Standing,
};
use crate::ErrorKind;

/// The bits of a partition key that name the partition; the top one marks a full member.
pub(super) const PARTITION_BITS: u16 = 0x7fff;
/// How many partitions one port offers, if `ipc.rdma.pkey` names none.
const MOST_PARTITIONS: usize = 4;

/// Why a port cannot be used.
pub(super) struct Flaw {
    pub kind: ErrorKind,
    pub cause: String,
    pub advice: Option<&'static str>,
}

impl Flaw {
    pub fn unusable<T>(cause: impl Into<String>, advice: Option<&'static str>) -> Result<T, Self> {
        Err(Self { kind: ErrorKind::PortUnusable, cause: cause.into(), advice })
    }
}

pub(super) fn address_note(port: &Port) -> String {
    match (port.link_layer, &port.interface) {
        (LinkLayer::InfiniBand, _) => format!(", LID {}", port.lid),
        (LinkLayer::Ethernet, Some(interface)) => format!(", interface {interface}"),
        (LinkLayer::Ethernet, None) => String::new(),
    }
}

/// Lower is better. The socket's address is known to reach the peer.
pub(super) fn gid_rank(candidate: &Candidate) -> u8 {
    match (candidate.gid.kind, candidate.gid.family()) {
        _ if candidate.gid.standing == Standing::Foreign => 6,
        (GidKind::InfiniBand | GidKind::RoceV2, _) if candidate.has_socket_address => 0,
        (GidKind::InfiniBand, _) => 1,
        (GidKind::RoceV2, AddressFamily::Ipv4) => 2,
        (GidKind::RoceV2, AddressFamily::Ipv6) => 3,
        (GidKind::RoceV2, AddressFamily::LinkLocal) => 4,
        (GidKind::RoceV1, _) => 5,
    }
}

/// Best first, and never empty. `own_address` is that of the handshake's socket.
pub(super) fn port_candidates(
    device: &Device,
    port: Option<&Port>,
    preferences: &PortPreferences,
    own_address: Option<IpAddr>,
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
    let partitions = partitions(port, preferences.partition_key)?;
    let is_infiniband = port.link_layer == LinkLayer::InfiniBand;
    let mut candidates = Vec::new();
    for gid in usable_gids(device, port, preferences)? {
        let is_own = |address| address == gid.address() || port.addresses.contains(&address);
        candidates.extend(partitions.iter().map(|&(partition_index, partition_key)| Candidate {
            device: device.name.clone(),
            port: port.number,
            gid: gid.clone(),
            mtu: preferences.mtu.map_or(port.mtu, |mtu| mtu.min(port.mtu)),
            lid: if is_infiniband { port.lid } else { 0 },
            needs_global_route: port.needs_global_route,
            partition_key,
            partition_index,
            manager_lid: if is_infiniband { port.manager_lid } else { 0 },
            rate: port.rate,
            preference: 0,
            has_socket_address: own_address.is_some_and(is_own),
            connections: 0,
        }));
    }
    candidates.sort_by_key(gid_rank);
    Ok(candidates)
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

/// Reads a port's table only up to the first full membership that will do: each key costs a
/// firmware command, and there are usually 128.
pub(crate) fn keys_up_to(wanted: Option<u16>, table: impl Iterator<Item = u16>) -> Vec<u16> {
    let mut keys = Vec::new();
    for key in table {
        keys.push(key);
        if key & PARTITION_BITS != 0 && key == wanted.unwrap_or(key) | !PARTITION_BITS {
            break;
        }
    }
    keys
}

/// The indexes and keys to offer. Full memberships come first, since two limited members cannot
/// talk.
fn partitions(port: &Port, wanted: Option<u16>) -> Result<Vec<(u16, u16)>, Flaw> {
    if port.link_layer == LinkLayer::Ethernet {
        return Ok(vec![(0, 0xffff)]);
    }
    let keys = || {
        (0..).zip(port.partition_keys.iter().copied()).filter(|(_, key)| key & PARTITION_BITS != 0)
    };
    let is_wanted = |key: u16| wanted.is_none_or(|wanted| (wanted ^ key) & PARTITION_BITS == 0);
    let mut found: Vec<_> = keys().filter(|&(_, key)| is_wanted(key)).collect();
    found.sort_by_key(|&(_, key)| key <= PARTITION_BITS);
    found.truncate(MOST_PARTITIONS);
    if !found.is_empty() {
        return Ok(found);
    }
    let partition = wanted.unwrap_or(0xffff) & PARTITION_BITS;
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
    if port.link_layer == LinkLayer::InfiniBand {
        gids.truncate(1);
    }
    Ok(gids)
}

pub(super) fn listed(items: impl IntoIterator<Item = String>) -> String {
    let list = items.into_iter().collect::<Vec<_>>().join(", ");
    if list.is_empty() { "none".into() } else { list }
}
