//! Paths that fail while connecting. Both ends must name the same cause.

use std::time::Instant;

use verbline_integration::{Lab, MIB, assert_mentions};
use verbline_rpc::{CheckStatus, ErrorKind, Transport};

use crate::{SERVER, assert_diagnosis, drop_on_input, echo, start_server, working_path};

lab_tests!(
    async fn a_client_that_cannot_reach_rtr_gets_a_diagnosis_and_the_server_goes_on(lab: Lab) {
        let server = start_server(&lab.guests[1], "ipc.transport=rdma").await;
        // The way to the server is through a router that is not there.
        Lab::tamper(&lab.guests[0], "ip route add 192.0.2.2 via 192.0.2.254").await;
        let ipv4_only = Lab::endpoint().gid_index(1).build().unwrap();
        let facts = [
            "the client has no RDMA route from 192.0.2.1 to 192.0.2.2",
            "move to RTR",
            "client port: rxe0:1",
            "server port: rxe0:1",
            "ip route get",
        ];
        assert_diagnosis(&ipv4_only.connect(SERVER).await.unwrap_err(), ErrorKind::NoRoute, &facts);
        assert_mentions(server.logged("could not connect").await, &facts);
        assert_mentions(
            lab.guests[2].run(format!("verbline ping {SERVER}")).await,
            &["rdma, rxe0:1 (192.0.2.3) to rxe0:1 (192.0.2.2)"],
        );

        // Left to choose, it moves on to the next pair, and says why.
        assert_eq!(
            working_path(&Lab::endpoint().build().unwrap()).await.peer_gid.to_string(),
            "fe80::5054:ff:fe00:2"
        );
        server.logged("because the first choice failed: the client has no RDMA route").await;
    }

    async fn dropped_rdma_packets_are_found_at_connect_within_the_limit(lab: Lab) {
        let server = start_server(&lab.guests[1], "").await;
        Lab::tamper(&lab.guests[1], &drop_on_input("udp dport 4791")).await;
        let (endpoint, start) = (Lab::endpoint().build().unwrap(), Instant::now());
        let facts = [
            "TCP works but RDMA does not",
            "UDP port 4791",
            "client port: rxe0:1",
            "server port: rxe0:1",
            "never acknowledged it",
        ];
        assert_diagnosis(
            &endpoint.connect(SERVER).await.unwrap_err(),
            ErrorKind::PathBlocked,
            &facts,
        );
        assert!(start.elapsed() < endpoint.limits().handshake_time, "{:?}", start.elapsed());
        assert_mentions(server.logged("could not connect").await, &facts);

        let checkup =
            Lab::endpoint().transport(Transport::Auto).build().unwrap().doctor(Some(SERVER)).await;
        let failed =
            checkup.checks.iter().find(|check| check.status == CheckStatus::Failed).unwrap();
        assert_eq!(
            (failed.step, failed.error_kind, checkup.works),
            ("small message", Some(ErrorKind::PathBlocked), true)
        );
        assert_mentions(checkup.verdict, &["tcp, because TCP works but RDMA does not"]);
        server.logged("using TCP instead of RDMA with 203.0.113.1").await;
    }

    async fn dropped_large_packets_are_found_at_connect_and_the_advice_works(lab: Lab) {
        let server = start_server(&lab.guests[1], "").await;
        Lab::tamper(&lab.guests[1], &drop_on_input("udp dport 4791 meta length gt 700")).await;
        let facts = ["full MTU of 1024 bytes", "ipc.rdma.mtu=512"];
        assert_diagnosis(
            &Lab::endpoint().build().unwrap().connect(SERVER).await.unwrap_err(),
            ErrorKind::LargePacketsDropped,
            &facts,
        );
        assert_mentions(server.logged("could not connect").await, &facts);
        assert_eq!(working_path(&Lab::endpoint().mtu(512).build().unwrap()).await.mtu, 512);
    }

    async fn peers_with_different_mtus_both_use_the_smaller(lab: Lab) {
        Lab::tamper(&lab.guests[1], "ip link set eth0 mtu 4200").await;
        let server = start_server(&lab.guests[1], "").await;
        server.logged("MTU 4096").await;
        assert_eq!(working_path(&Lab::endpoint().build().unwrap()).await.mtu, 1024);
    }

    async fn bulk_transfers_are_correct_at_one_percent_loss(lab: Lab) {
        let _server = start_server(&lab.guests[1], "").await;
        for guest in &lab.guests[..2] {
            Lab::tamper(guest, "tc qdisc add dev eth0 root netem loss 1%").await;
        }
        let endpoint = Lab::endpoint().build().unwrap();
        let connection = endpoint.connect(SERVER).await.unwrap();
        tokio::try_join!(
            echo(&connection, 2 * MIB + 40_000),
            echo(&connection, MIB),
            echo(&connection, 20_000)
        )
        .unwrap();
        assert_eq!(endpoint.stats().traffic.bulk_bytes_received, 3 * MIB as u64 + 40_000);
        let dropped = lab.guests[0].run("tc -s qdisc show dev eth0").await;
        assert!(dropped.contains("(dropped ") && !dropped.contains("(dropped 0,"), "{dropped}");
    }

    async fn the_doctor_passes_every_step_of_a_sound_path(lab: Lab) {
        let _server = start_server(&lab.guests[1], "").await;
        let report =
            lab.guests[2].run(format!("verbline doctor -D ipc.transport=rdma {SERVER}")).await;
        let steps: Vec<_> = report
            .lines()
            .filter_map(|line| Some(line.strip_prefix("ok      ")?[..21].trim()))
            .collect();
        assert_eq!(
            steps.join(", "),
            "kernel support, library, device files, provider, ports, GIDs, locked memory, \
             loopback queue pair, TCP, version, secret, port pairing, RTR, small message, \
             full-MTU message, bulk transfer",
            "{report}"
        );
        assert_mentions(report, &["on the bulk queue pair", "go over rdma"]);
    }
);
