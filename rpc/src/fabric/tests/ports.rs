//! Which of one host's ports are offered, and which two can talk.

use std::net::Ipv6Addr;

use super::*;
use crate::wire::Reader;

#[test]
fn a_down_port_is_skipped_in_either_order() {
    let mut devices = [device("mlx5_0", infiniband(7)), device("mlx5_1", down())];
    for _ in 0..2 {
        let names: Vec<_> =
            choose(&devices, "").unwrap().iter().map(Candidate::port_name).collect();
        assert_eq!(names, ["mlx5_0:1"]);
        devices.reverse();
    }
    let reasons: Vec<_> =
        report(&devices, &naming("")).into_iter().map(|port| port.reason).collect();
    assert_eq!(
        reasons,
        ["chosen: the first choice", "skipped: it is DOWN (Ethernet, interface ens1f1, no link)"]
    );
}

#[test]
fn a_named_down_port_is_refused_with_the_usable_ones() {
    let devices = [device("mlx5_0", infiniband(7)), device("mlx5_1", down())];
    let error = choose(&devices, "mlx5_1:1").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PortDown);
    assert_eq!(
        error.to_string(),
        "RDMA port mlx5_1:1 cannot be used: it is DOWN (Ethernet, interface ens1f1, no link)\n  \
         usable on this host: mlx5_0:1 (InfiniBand, ACTIVE, LID 7)\n  \
         try: ipc.rdma.device=mlx5_0:1, or leave it unset"
    );
}

#[test]
fn a_missing_device_or_port_lists_those_that_exist() {
    let devices = [device("mlx5_10", infiniband(7))];
    assert_fails(
        choose(&devices, "mlx5_1"),
        ErrorKind::NoSuchPort,
        &["called mlx5_1\n", "mlx5_10:1"],
    );
    assert_fails(
        choose(&devices, "mlx5_10:2"),
        ErrorKind::NoSuchPort,
        &["called mlx5_10:2", "mlx5_10:1"],
    );
    assert_fails(
        "mlx5_0:0".parse::<DeviceFilter>(),
        ErrorKind::InvalidSetting,
        &["ports count from 1"],
    );
    assert_fails("mlx5_0:x".parse::<DeviceFilter>(), ErrorKind::InvalidSetting, &["port number"]);
    assert_fails("mlx5_0 mlx5_1".parse::<DeviceFilter>(), ErrorKind::InvalidSetting, &["commas"]);
}

#[test]
fn the_list_gives_the_order_and_a_caret_excludes() {
    let devices =
        [device("a", infiniband(1)), device("b", infiniband(2)), device("c", roce("192.0.2.1"))];
    let first = |filter| choose(&devices, filter).unwrap()[0].port_name();
    assert_eq!(first("b, a"), "b:1");
    assert_eq!(first("gone,ens1f1,a"), "c:1");
    assert_eq!(first("^a"), "b:1");
    assert_fails(choose(&devices, "^a,^b:1,^ens1f1"), ErrorKind::NoSuchPort, &["excludes every"]);
    assert!(!naming("^a").devices.names_a_device());
}

#[test]
fn asking_for_a_link_layer_passes_over_the_other() {
    let preferences = PortPreferences { link_layer: Some(LinkLayer::InfiniBand), ..naming("") };
    let devices = [device("roce", roce("192.0.2.1")), device("ib", infiniband(7))];
    assert!(
        candidates(&devices, &preferences, None)
            .unwrap()
            .iter()
            .all(|found| found.link_layer() == LinkLayer::InfiniBand)
    );
    let error = candidates(&devices[..1], &preferences, None).unwrap_err();
    assert!(error.to_string().contains("ipc.rdma.link-layer"), "{error}");
}

#[test]
fn naming_a_vlan_picks_its_address() {
    let mut port = roce("192.0.2.1");
    port.gids.push(Gid {
        interface: Some("ens1f1.7".into()),
        ..gid(9, GidKind::RoceV2, "198.51.100.1")
    });
    let found = choose(&[device("mlx5_0", port)], "ens1f1.7").unwrap();
    assert_eq!(found.iter().map(|found| found.gid.index).collect::<Vec<_>>(), [9]);
}

#[test]
fn gids_are_ranked_whatever_their_indexes() {
    let gids = vec![
        gid(0, GidKind::RoceV1, "192.0.2.1"),
        gid(1, GidKind::RoceV2, "fe80::1"),
        gid(4, GidKind::RoceV2, "2001:db8::1"),
        gid(7, GidKind::RoceV2, "192.0.2.1"),
        gid(9, GidKind::RoceV2, "198.51.100.1"),
    ];
    let devices = [device("mlx5_0", port(LinkLayer::Ethernet, gids))];
    let order = |own: Option<&str>| -> Vec<u8> {
        let found = candidates(&devices, &naming(""), own.map(|own| own.parse().unwrap()));
        found.unwrap().iter().map(|found| found.gid.index).collect()
    };
    assert_eq!(order(None), [7, 9, 4, 1, 0]);
    assert_eq!(order(Some("198.51.100.1")), [9, 7, 4, 1, 0]);

    let hole = PortPreferences { gid_index: Some(3), ..Default::default() };
    assert_fails(
        candidates(&devices, &hole, None),
        ErrorKind::PortUnusable,
        &["gid-index", "GID 7 192.0.2.1"],
    );
}

#[test]
fn a_port_without_a_gid_points_at_the_address_and_the_namespace() {
    let devices = [device("mlx5_0", Port { gids: Vec::new(), ..roce("192.0.2.1") })];
    assert_fails(
        choose(&devices, ""),
        ErrorKind::PortUnusable,
        &["ens1f1 has no address", "network namespace"],
    );
}

#[test]
fn an_infiniband_port_in_init_points_at_the_subnet_manager() {
    let devices = [
        device("mlx5_1", down()),
        device("mlx5_0", Port { state: PortState::Init, ..infiniband(0) }),
    ];
    assert_fails(
        choose(&devices, ""),
        ErrorKind::PortUnusable,
        &["INIT", "LID 0", "no subnet manager", "opensm"],
    );
}

#[test]
fn a_roce_card_that_reports_a_lid_is_still_addressed_by_gid() {
    let found = offered(Port { lid: 49152, ..roce("192.0.2.1") });
    let destination = best_pair(&found, &found).unwrap().destination(Side::Client, 0, 106);
    let route = destination.global_route.unwrap();
    assert_eq!((destination.lid, route.local_gid_index, route.traffic_class), (0, 3, 106));
    assert_eq!(route.gid, "::ffff:192.0.2.1".parse::<Ipv6Addr>().unwrap());
}

#[test]
fn a_device_that_cannot_be_used_is_skipped_with_the_reason() {
    let devices = [
        Device {
            ports: Err("ibv_open_device failed: Permission denied".into()),
            ..device("mlx4_0", down())
        },
        Device { family: DeviceFamily::IWarp, ..device("cxgb4_0", roce("192.0.2.1")) },
        Device { family: DeviceFamily::Efa, ..device("efa_0", roce("192.0.2.2")) },
        device("mlx5_0", infiniband(7)),
    ];
    assert_eq!(choose(&devices, "").unwrap().len(), 1);
    assert!(report(&devices, &naming(""))[0].reason.contains("Permission denied"));
    assert_fails(
        choose(&devices, "mlx4_0:1"),
        ErrorKind::PortUnusable,
        &["Permission denied", "mlx5_0:1"],
    );
    assert_fails(choose(&devices, "cxgb4_0"), ErrorKind::PortUnusable, &["iWARP"]);
    assert_fails(choose(&devices, "efa_0"), ErrorKind::PortUnusable, &["EFA"]);
}

#[test]
fn mismatched_ends_are_refused_with_both_values() {
    let refused = |client, server, facts: &[&str]| {
        assert_fails(
            best_pair(&offered(client), &offered(server)),
            ErrorKind::FabricMismatch,
            facts,
        );
    };
    let only = |kind, address| port(LinkLayer::Ethernet, vec![gid(0, kind, address)]);
    let partition = |key| Port { partition_keys: vec![key], ..infiniband(1) };
    refused(infiniband(7), roce("192.0.2.1"), &["client has InfiniBand", "server has Ethernet"]);
    refused(
        only(GidKind::RoceV1, "192.0.2.1"),
        only(GidKind::RoceV2, "192.0.2.2"),
        &["client has RoCE v1", "server has RoCE v2"],
    );
    refused(
        only(GidKind::RoceV2, "192.0.2.1"),
        only(GidKind::RoceV2, "2001:db8::1"),
        &["families", "192.0.2.1", "2001:db8::1"],
    );
    refused(partition(0x8001), partition(0x8002), &["0x8001", "0x8002", "ipc.rdma.pkey"]);
    refused(partition(0x0001), partition(0x0001), &["limited members"]);
    assert!(best_pair(&offered(partition(0x0001)), &offered(partition(0x8001))).is_ok());
}

#[test]
fn the_partition_is_found_by_value_and_full_membership_wins() {
    let devices = [device(
        "mlx5_0",
        Port { partition_keys: vec![0xffff, 0, 0x0005, 0x8005], ..infiniband(7) },
    )];
    let with_key = |key| {
        candidates(
            &devices,
            &PortPreferences { partition_key: Some(key), ..Default::default() },
            None,
        )
    };
    assert_eq!(with_key(5).unwrap()[0].partition_index, 3);
    assert_fails(with_key(6), ErrorKind::PortUnusable, &["0x0006", "0xffff, 0x0005, 0x8005"]);
}

#[test]
fn rails_are_paired_by_subnet_and_use_the_smaller_mtu() {
    let client = [device("a", roce("192.0.2.1")), device("b", roce("198.51.100.1"))];
    let server =
        [device("c", roce("203.0.113.2")), device("d", Port { mtu: 1024, ..roce("198.51.100.2") })];
    let pair = best_pair(&choose(&client, "").unwrap(), &choose(&server, "").unwrap()).unwrap();
    assert_eq!((&*pair.client.device, &*pair.server.device, pair.mtu()), ("b", "d", 1024));
    assert_eq!(pair.client.gid.kind, GidKind::RoceV2);
}

#[test]
fn two_limited_members_meet_in_a_full_partition_and_one_still_meets_a_full_member() {
    let member = |keys: &[u16]| offered(Port { partition_keys: keys.into(), ..infiniband(1) });
    let limited = member(&[0x7fff, 0x8002]);
    let key = |server: &[Candidate]| best_pair(&limited, server).unwrap().client.partition_key;
    assert_eq!([key(&limited), key(&member(&[0xffff]))], [0x8002, 0x7fff]);
}

#[test]
fn a_port_that_cannot_be_queried_does_not_take_its_device_with_it() {
    let failed_ports = vec![(2, "ibv_query_port failed".into())];
    let devices = [Device { failed_ports, ..device("mlx4_0", infiniband(7)) }];
    assert_eq!(choose(&devices, "").unwrap()[0].port_name(), "mlx4_0:1");
    let ports = report(&devices, &naming(""));
    assert_eq!((ports[0].rate, ports[0].numa_node), (Some(Rate(100_000)), Some(1)));
    assert_eq!(
        (&*ports[1].name, &*ports[1].reason),
        ("mlx4_0:2", "skipped: ibv_query_port failed")
    );
}

#[test]
fn a_device_is_ruled_out_by_name_only_if_no_interface_could_let_it_in() {
    let rules_out = |filter| naming(filter).devices.rules_out("a", &["a", "b"]);
    assert_eq!(["^a", "b:1", "^a,eth0"].map(rules_out), [true; 3]);
    assert_eq!(["", "^a:1", "^b", "b,a:2", "b,eth0"].map(rules_out), [false; 5]);
}

#[test]
fn infiniband_takes_a_global_route_only_on_demand_and_stays_in_its_subnet() {
    let destination = |server| {
        best_pair(&offered(infiniband(7)), &offered(server)).unwrap().destination(
            Side::Client,
            3,
            0,
        )
    };
    let near = destination(infiniband(9));
    assert_eq!((near.lid, near.service_level, near.global_route), (9, 3, None));
    assert!(destination(Port { needs_global_route: true, ..infiniband(9) }).global_route.is_some());
    let far = Port { gids: vec![gid(0, GidKind::InfiniBand, "fec0:0:0:2::9")], ..infiniband(9) };
    assert_fails(
        best_pair(&offered(infiniband(7)), &offered(far)),
        ErrorKind::FabricMismatch,
        &["routers", "fec0:0:0:2::9"],
    );
}

#[test]
fn a_candidate_survives_the_wire() {
    for candidate in [offered(infiniband(7)), offered(roce("192.0.2.1"))].concat() {
        let mut bytes = Vec::new();
        candidate.encode(&mut bytes);
        assert_eq!(Candidate::decode(&mut Reader::new(&bytes)), Ok(candidate));
    }
}

#[test]
fn each_reason_for_an_empty_device_list_has_its_own_message() {
    let card = KernelDevice { name: "mlx5_0".into(), file_failure: None };
    let host =
        HostFacts { library_failure: None, has_user_verbs: true, devices: vec![card.clone()] };
    let hidden =
        KernelDevice { file_failure: Some("/dev/infiniband/uverbs0 is missing".into()), ..card };
    for (facts, kind, fact) in [
        (HostFacts::default(), ErrorKind::NoDevice, "no RDMA device"),
        (
            HostFacts { has_user_verbs: false, ..host.clone() },
            ErrorKind::KernelUnsupported,
            "ib_uverbs",
        ),
        (
            HostFacts { library_failure: Some("no such file".into()), ..host.clone() },
            ErrorKind::LibraryMissing,
            "libibverbs1",
        ),
        (
            HostFacts { devices: vec![hidden], ..host.clone() },
            ErrorKind::DeviceFilesUnusable,
            "uverbs0",
        ),
        (host, ErrorKind::ProviderMissing, "ibverbs-providers"),
    ] {
        assert_fails(Err::<(), _>(facts.why_no_device()), kind, &[fact]);
    }
}

#[test]
fn partition_keys_are_read_only_up_to_the_full_membership_that_is_used() {
    let table = [0, 0x0001, 0xffff, 0x8001, 0, 0x0002];
    let read = |wanted| keys_up_to(wanted, table.into_iter()).len();
    assert_eq!([None, Some(0x7fff), Some(0x8001), Some(2), Some(3)].map(read), [3, 3, 4, 6, 6]);
}
