//! Selection and pairing on described device tables, for fabrics that the lab cannot show.

mod hosts;
mod network;
mod ports;

use std::net::IpAddr;
use std::time::Instant;

use super::*;
use crate::{Error, ErrorKind};

fn gid(index: u8, kind: GidKind, address: &str) -> Gid {
    let (value, prefix_length) = match address.parse().unwrap() {
        IpAddr::V4(address) => (address.to_ipv6_mapped(), 120),
        IpAddr::V6(address) => (address, 64),
    };
    Gid {
        index,
        value,
        kind,
        interface: None,
        prefix_length: Some(prefix_length),
        standing: Standing::Own,
    }
}

fn port(link_layer: LinkLayer, gids: Vec<Gid>) -> Port {
    Port {
        number: 1,
        state: PortState::Active,
        link_layer,
        interface: None,
        addresses: Vec::new(),
        rate: Rate(100_000),
        mtu: 4096,
        lid: 0,
        manager_lid: 1,
        needs_global_route: false,
        partition_keys: Vec::new(),
        gids,
    }
}

fn infiniband(lid: u16) -> Port {
    let gids = vec![gid(0, GidKind::InfiniBand, &format!("fe80::2:c903:0:{lid:x}"))];
    Port { lid, partition_keys: vec![0xffff], ..port(LinkLayer::InfiniBand, gids) }
}

/// A RoCE port with the usual table: v1 and v2 of the link-local address, then of `address`.
fn roce(address: &str) -> Port {
    let link_local = format!("fe80::{address}");
    let gids = vec![
        gid(0, GidKind::RoceV1, &link_local),
        gid(1, GidKind::RoceV2, &link_local),
        gid(2, GidKind::RoceV1, address),
        gid(3, GidKind::RoceV2, address),
    ];
    Port { interface: Some("ens1f1".into()), ..port(LinkLayer::Ethernet, gids) }
}

fn down() -> Port {
    Port { state: PortState::Down, ..roce("192.0.2.9") }
}

fn device(name: &str, port: Port) -> Device {
    Device {
        name: name.into(),
        family: DeviceFamily::InfiniBandOrRoce,
        ports: Ok(vec![port]),
        failed_ports: Vec::new(),
        numa_node: Some(1),
    }
}

fn naming(devices: &str) -> PortPreferences {
    PortPreferences { devices: devices.parse().unwrap(), ..Default::default() }
}

fn choose(devices: &[Device], filter: &str) -> Result<Vec<Candidate>, Error> {
    candidates(devices, &naming(filter), None)
}

fn offered(port: Port) -> Vec<Candidate> {
    choose(&[device("mlx5_0", port)], "").unwrap()
}

fn best_pair(client: &[Candidate], server: &[Candidate]) -> Result<Pair, Error> {
    let now = Instant::now();
    let hints = Hints { history: &History::default(), now, route_sources: &[] };
    let choices = rank(client, server, &hints, |_, _| true)?;
    Ok(Search::new((client, server), choices, Goal::Rails(1), 1, (now, now)).pair(0))
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, facts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for fact in facts {
        assert!(error.to_string().contains(fact), "{fact:?} is missing from: {error}");
    }
}
