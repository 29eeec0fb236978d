//! Whole hosts, and the paths that their connections find.

use std::net::IpAddr;
use std::time::Duration;

use super::network::*;
use super::*;

fn at(gigabits: u32, port: Port) -> Port {
    Port { rate: Rate(gigabits * 1000), ..port }
}

fn octets(end: &Candidate) -> Option<[u8; 4]> {
    let IpAddr::V4(address) = end.gid.address() else { return None };
    Some(address.octets())
}

/// Ports reach each other if the second bytes of their IPv4 addresses are the same.
fn by_second_byte(pair: &Pair) -> Fate {
    match octets(&pair.client).zip(octets(&pair.server)) {
        Some((client, server)) if client[1] == server[1] => Fate::Works,
        _ => Fate::NoRoute,
    }
}

/// Every port has a subnet of its own, as on a routed fabric.
fn routed_rails(host: u8, count: u8) -> Host {
    Host::with(
        (0..count).map(|rail| device(&format!("r{rail}"), roce(&format!("10.{rail}.{host}.1")))),
    )
}

fn flat_rails(host: u8, count: u8) -> Host {
    Host::with(
        (0..count).map(|rail| device(&format!("r{rail}"), roce(&format!("10.{rail}.0.{host}")))),
    )
}

/// Eight ports for compute and one for storage, all with the prefix `fe80::`. A LID's thousands
/// name its fabric, and storage is 9.
fn gpu_server(host: u16, compute_fabric: u16, manager_of: fn(u16) -> u16) -> Host {
    let port = |fabric, number| Port {
        manager_lid: manager_of(fabric),
        ..infiniband(fabric * 1000 + host * 10 + number)
    };
    let compute =
        (0..8).map(|card| device(&format!("gpu{card}"), at(400, port(compute_fabric, card))));
    let addresses = vec![[192, 0, 2, host as u8].into()];
    Host::with(compute.chain([device("storage", at(200, Port { addresses, ..port(9, 8) }))]))
}

fn by_fabric(pair: &Pair) -> Fate {
    if pair.client.lid / 1000 == pair.server.lid / 1000 { Fate::Works } else { Fate::Blocked }
}

fn storage_server(manager_of: fn(u16) -> u16) -> Host {
    Host::with(gpu_server(2, 1, manager_of).devices.pop())
}

#[test]
fn whichever_one_pair_of_ten_by_ten_ports_works_is_found_in_time_and_remembered() {
    for (client, server) in (0..100).map(|pair| (pair / 10, pair % 10)) {
        let fate = move |pair: &Pair| match octets(&pair.client).zip(octets(&pair.server)) {
            Some((left, right)) if (left[1], right[1]) == (client, server) => Fate::Works,
            _ => Fate::Blocked,
        };
        let mut network = Network::new(routed_rails(1, 10), routed_rails(2, 10), fate);
        let name = format!("r{client}-r{server}");
        assert_eq!(network.connect().unwrap().rails, [&*name]);
        network.connect().unwrap().assert_at_once(&[&name]);
    }
}

#[test]
fn when_either_end_loses_a_rail_the_kernels_routes_lead_straight_to_another() {
    for client_loses in [true, false] {
        let mut network = Network::new(routed_rails(1, 3), routed_rails(2, 3), by_second_byte);
        // Other names, so that only the routes can tell.
        network.server.devices.reverse();
        for (device, name) in network.server.devices.iter_mut().zip(["x", "y", "z"]) {
            device.name = name.into();
        }
        network.routes = |peer| match peer {
            IpAddr::V4(peer) => Some([10, peer.octets()[1], 1, 1].into()),
            IpAddr::V6(_) => None,
        };
        if client_loses {
            network.client.lose("r0")
        } else {
            network.server.lose("z")
        }
        let connected = network.connect().unwrap();
        connected.assert_at_once(&["r1-y"]);
        assert_eq!(connected.remark, None);
    }
}

#[test]
fn a_gpu_server_reaches_storage_at_once_by_its_subnet_manager_or_by_the_sockets_address() {
    let own_manager: fn(u16) -> u16 = |fabric| fabric;
    let mut network =
        Network::new(gpu_server(1, 1, own_manager), storage_server(own_manager), by_fabric);
    network.server.down =
        vec![DownPort { name: "spare:1".into(), link_layer: LinkLayer::InfiniBand }];
    for _ in 0..3 {
        let connected = network.connect().unwrap();
        connected.assert_at_once(&["storage-storage"]);
        assert_eq!(connected.remark, None);
    }

    let mut network = Network::new(gpu_server(1, 1, |_| 1), storage_server(|_| 1), by_fabric);
    network.client.socket = Some("192.0.2.1");
    network.server.socket = Some("192.0.2.2");
    network.connect().unwrap().assert_at_once(&["storage-storage"]);
    // One connection hopes to spread the load, and none after it does.
    let hopeful = network.connect().unwrap();
    assert!(hopeful.rails == ["storage-storage"] && hopeful.time < TIME / 4, "{hopeful:?}");
    network.connect().unwrap().assert_at_once(&["storage-storage"]);
}

#[test]
fn gpu_servers_use_their_compute_fabric_if_they_share_it_and_spread_over_its_cards() {
    let own_manager: fn(u16) -> u16 = |fabric| fabric;
    let mut network =
        Network::new(gpu_server(1, 1, own_manager), gpu_server(2, 1, own_manager), by_fabric);
    for card in (0..8).chain(0..8) {
        network.connect().unwrap().assert_at_once(&[&format!("gpu{card}-gpu{card}")]);
    }
    network.server = gpu_server(2, 2, own_manager);
    network.history = History::default();
    let apart = network.connect().unwrap();
    apart.assert_at_once(&["storage-storage"]);
    assert_eq!(apart.remark, None);
}

fn fast_and_slow(host: u8) -> Host {
    let management = device("slow", at(25, roce(&format!("10.1.0.{host}"))));
    let devices = [management, device("fast", at(200, roce(&format!("10.2.{host}.1"))))];
    Host { socket: Some(["10.1.0.1", "10.1.0.2"][usize::from(host) - 1]), ..Host::with(devices) }
}

#[test]
fn a_routed_fast_network_beats_a_flat_slow_one_unless_the_user_says_otherwise() {
    let mut network = Network::new(fast_and_slow(1), fast_and_slow(2), by_second_byte);
    let fastest = network.connect().unwrap();
    fastest.assert_at_once(&["fast-fast"]);
    assert_eq!(fastest.remark, None);

    let mut network = Network::new(fast_and_slow(1), fast_and_slow(2), by_second_byte);
    network.client.order = "slow,fast";
    let named = network.connect().unwrap();
    named.assert_at_once(&["slow-slow"]);
    named.assert_remark(RemarkKind::AsConfigured, &["before a path of 200 Gbit/s"]);
}

#[test]
fn a_slower_path_is_never_taken_in_silence_and_the_faster_is_tried_again() {
    let is_cut =
        |pair: &Pair| if pair.rate() > Rate(25_000) { Fate::Blocked } else { by_second_byte(pair) };
    let mut network = Network::new(fast_and_slow(1), fast_and_slow(2), is_cut);
    let first = network.connect().unwrap();
    assert_eq!(first.rails, ["slow-slow"]);
    let second = network.connect().unwrap();
    second.assert_at_once(&["slow-slow"]);
    for connected in [first, second] {
        connected.assert_remark(RemarkKind::Shortfall, &["a path of 200 Gbit/s failed"]);
    }

    network.fate = Box::new(by_second_byte);
    network.now += Duration::from_secs(2);
    let mended = network.connect().unwrap();
    assert_eq!((&*mended.rails[0], mended.remark), ("fast-fast", None));

    network.server.lose("fast");
    let facts = ["client's port of 200 Gbit/s has no match", "server's port fast:1 is not ACTIVE"];
    network.connect().unwrap().assert_remark(RemarkKind::Shortfall, &facts);
    network.client.lose("fast");
    let facts = ["a faster path may be down", "client's port fast:1 is not ACTIVE"];
    network.connect().unwrap().assert_remark(RemarkKind::Shortfall, &facts);

    // The cards are taken out.
    network.client.down.clear();
    network.server.down.clear();
    let facts = ["better path", "fast:1 to fast:1 at 200 Gbit/s"];
    network.connect().unwrap().assert_remark(RemarkKind::Shortfall, &facts);
    network.now += Duration::from_secs(24 * 3600);
    assert_eq!(network.connect().unwrap().remark, None);
}

#[test]
fn rails_share_no_port_and_one_that_is_missing_is_named() {
    let mut network = Network::new(flat_rails(1, 3), flat_rails(2, 3), by_second_byte);
    network.rails = 2;
    network.connect().unwrap().assert_at_once(&["r0-r0", "r1-r1"]);
    network.rails = 16;
    let all = network.connect().unwrap();
    all.assert_at_once(&["r2-r2", "r0-r0", "r1-r1"]);
    assert_eq!(all.remark, None);

    network.rails = 3;
    network.fate =
        Box::new(
            |pair| if pair.server.device == "r1" { Fate::Blocked } else { by_second_byte(pair) },
        );
    let cut = network.connect().unwrap();
    assert_eq!(cut.rails, ["r2-r2", "r0-r0"]);
    cut.assert_remark(RemarkKind::Shortfall, &["only 2 of 3 rails", "server port: r1:1"]);
    network.server.lose("r1");
    let facts = ["only 2 of 3 rails", "server's port r1:1 is not ACTIVE"];
    network.connect().unwrap().assert_remark(RemarkKind::Shortfall, &facts);
}

#[test]
fn a_bond_is_one_port_and_its_name_picks_it() {
    let bonded = |host| {
        let bond = Port { interface: Some("bond0".into()), ..roce(&format!("10.1.0.{host}")) };
        Host::with([device("mlx5_2", roce(&format!("10.2.0.{host}"))), device("mlx5_bond_0", bond)])
    };
    let mut network = Network::new(Host { order: "bond0", ..bonded(1) }, bonded(2), by_second_byte);
    network.rails = 2;
    let connected = network.connect().unwrap();
    connected.assert_at_once(&["mlx5_bond_0-mlx5_bond_0"]);
    assert_eq!(connected.remark, None);
}

#[test]
fn a_pod_uses_another_pods_address_only_if_its_own_fails() {
    let others = (0..200).map(|index| Gid {
        standing: Standing::Foreign,
        ..gid(index, GidKind::RoceV2, &format!("10.1.0.{}", index + 10))
    });
    let gids = others.chain([gid(200, GidKind::RoceV2, "10.1.5.1")]).collect();
    let pod = Host::with([device("shared", port(LinkLayer::Ethernet, gids))]);
    let mut network = Network::new(pod, flat_rails(2, 2), by_second_byte);
    network.server.order = "r1";
    assert_eq!(network.connect().unwrap().first.client.gid.index, 200);
    network.fate =
        Box::new(|pair| if pair.client.gid.index == 200 { Fate::Blocked } else { Fate::Works });
    let borrowed = network.connect().unwrap();
    assert_eq!(borrowed.first.client.gid.standing, Standing::Foreign);
    borrowed.assert_remark(RemarkKind::Shortfall, &["the first choice failed"]);
}

#[test]
fn each_of_sixty_four_virtual_functions_is_offered_and_only_one_is_tried() {
    let mut network = Network::new(flat_rails(1, 64), flat_rails(2, 64), by_second_byte);
    let offered = network.client.candidates();
    assert_eq!(offered.iter().filter(|end| end.gid.index == 3).count(), 64);
    let mut bytes = Vec::new();
    Offering { candidates: offered, down: Vec::new(), rails: 1 }.encode(&mut bytes);
    assert!(bytes.len() < 7500, "{}", bytes.len());
    network.connect().unwrap().assert_at_once(&["r0-r0"]);

    network.fate =
        Box::new(
            |pair| if pair.server.device == "r63" { by_second_byte(pair) } else { Fate::Blocked },
        );
    assert_eq!(network.connect().unwrap().rails, ["r63-r63"]);
}

#[test]
fn if_nothing_works_the_first_choices_cause_leads_and_the_others_are_counted() {
    let mut network = Network::new(flat_rails(1, 2), flat_rails(2, 2), |_| Fate::Blocked);
    let facts = [
        "UDP port 4791",
        "client port: r0:1",
        "also failed: r1:1",
        "12 more pairs failed, and 0 were not",
    ];
    assert_fails(network.connect(), ErrorKind::PathBlocked, &facts);
    network.fate = Box::new(by_second_byte);
    network.connect().unwrap().assert_at_once(&["r0-r0"]);
}

#[test]
fn every_pair_of_ports_is_reported_once() {
    let mut network = Network::new(routed_rails(1, 3), routed_rails(2, 3), by_second_byte);
    let reports = network.try_every_pair();
    assert_eq!(reports.len(), 9);
    for PairReport { local_port, peer_port, works, cause, .. } in reports {
        assert_eq!(works, local_port == peer_port);
        assert_eq!(cause.is_some_and(|cause| cause.contains("no RDMA route")), !works);
    }
}

#[test]
fn an_attempt_with_no_memory_waits_for_another_to_end() {
    let network = Network::new(flat_rails(1, 2), flat_rails(2, 2), by_second_byte);
    let ends = (&network.client.candidates()[..], &network.server.candidates()[..]);
    let now = network.now;
    let mut search = network.search(ends, Goal::Rails(2)).unwrap();
    let no_memory = || Err(Error::new(ErrorKind::LockedMemory, "none"));
    assert_eq!(
        [search.next_action(now), search.next_action(now)],
        [0, 1].map(|place| SearchAction::Start(place, now + TIME))
    );
    search.on_ended(1, no_memory(), now);
    assert!(matches!(search.next_action(now), SearchAction::Wait(_)));
    search.on_ended(0, Ok(()), now);
    assert_eq!(search.next_action(now), SearchAction::Start(1, now + TIME));
}

#[test]
fn a_card_with_no_room_is_passed_over_and_a_host_with_none_is_soon_given_up() {
    let fate =
        |pair: &Pair| if pair.server.device == "r0" { Fate::NoRoom } else { by_second_byte(pair) };
    let mut network = Network::new(flat_rails(1, 10), flat_rails(2, 10), fate);
    assert_eq!(network.connect().unwrap().rails, ["r1-r1"]);
    network.fate = Box::new(|_| Fate::NoRoom);
    assert_fails(network.connect(), ErrorKind::LockedMemory, &["4 more pairs failed"]);
}

#[test]
fn a_slow_port_that_stands_in_for_a_second_fast_rail_is_a_shortfall() {
    let host = |number| {
        let mut host = flat_rails(number, 2);
        host.devices.push(device("slow", at(25, roce(&format!("10.9.0.{number}")))));
        host
    };
    let is_cut =
        |pair: &Pair| if pair.server.device == "r1" { Fate::Blocked } else { by_second_byte(pair) };
    let mut network = Network { rails: 2, ..Network::new(host(1), host(2), is_cut) };
    let cut = network.connect().unwrap();
    assert_eq!(cut.rails, ["r0-r0", "slow-slow"]);
    cut.assert_remark(RemarkKind::Shortfall, &["a path of 100 Gbit/s failed"]);
    network.server.lose("r1");
    network.connect().unwrap().assert_remark(RemarkKind::Shortfall, &["r1:1 is not ACTIVE"]);
}

#[test]
fn a_slow_server_is_given_pairs_only_as_fast_as_it_joins_them() {
    let network = Network::new(flat_rails(1, 4), flat_rails(2, 4), by_second_byte);
    let ends = (&network.client.candidates()[..], &network.server.candidates()[..]);
    let now = network.now;
    let mut search = network.search(ends, Goal::EveryPair).unwrap();
    let starts = |search: &mut Search<'_>, now| {
        std::iter::from_fn(|| {
            matches!(search.next_action(now), SearchAction::Start(..)).then_some(())
        })
        .count()
    };
    assert_eq!(starts(&mut search, now), 4);
    search.on_progress(0, now);
    assert_eq!(starts(&mut search, now), 1);
    assert_eq!(starts(&mut search, now + TIME / 8), 4);
}
