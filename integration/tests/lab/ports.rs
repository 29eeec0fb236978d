//! Choosing ports, GIDs and the transport.

use verbline_integration::{Lab, assert_mentions};
use verbline_rpc::{ErrorKind, Transport};

use crate::{SERVER, assert_diagnosis, echo, start_server, working_path};

const SECOND_RAIL: &str = "rdma link add rxe2 type rxe netdev eth1";

lab_tests!(
    async fn the_dead_port_is_skipped_in_either_order(lab: Lab) {
        let endpoint = Lab::endpoint().build().unwrap();
        for dead in ["rxe1", "a_dead"] {
            Lab::tamper(
                &lab.guests[1],
                &format!("rdma link delete rxe1; rdma link add {dead} type rxe netdev dead0"),
            )
            .await;
            let server = start_server(&lab.guests[1], "ipc.transport=rdma").await;
            assert_mentions(
                server.logged("using RDMA port rxe0:1").await,
                &[&format!("RDMA port {dead}:1 is skipped: it is DOWN")],
            );
            let path = working_path(&endpoint).await;
            assert_eq!(
                [path.local_port, path.peer_port, path.peer_gid.to_string()],
                ["rxe0:1", "rxe0:1", "192.0.2.2"]
            );
            server.kill().await;
        }
        let table = lab.guests[0].run("verbline devices").await;
        assert_mentions(
            table,
            &[
                "rxe0:1  ACTIVE  Ethernet  eth0       1024  RoCE v2, GID 1 192.0.2.1  2.5 Gbit/s  -     chosen",
                "rxe1:1  DOWN    Ethernet  dead0",
            ],
        );
    }

    async fn a_daemon_with_the_dead_port_named_refuses_to_start(lab: Lab) {
        let facts = [
            "rxe1:1 cannot be used: it is DOWN",
            "interface dead0",
            "usable on this host: rxe0:1",
            "try: ipc.rdma.device=rxe0:1",
        ];
        lab.guests[1].run("verbline namenode -format").await;
        for daemon in ["namenode", "datanode"] {
            assert_mentions(
                lab.guests[1].refused(format!("verbline {daemon} -D ipc.rdma.device=rxe1")).await,
                &facts,
            );
        }
        let endpoint = Lab::endpoint().device("dead0".parse().unwrap()).build().unwrap();
        assert_diagnosis(
            &endpoint.server().bind("127.0.0.1:0").await.unwrap_err(),
            ErrorKind::PortDown,
            &facts,
        );
    }

    async fn a_device_or_port_that_does_not_exist_lists_those_that_do(_lab: Lab) {
        for name in ["rxe", "rxe00", "rxe0:2"] {
            let endpoint = Lab::endpoint().device(name.parse().unwrap()).build().unwrap();
            let refusal = endpoint.server().bind("127.0.0.1:0").await.unwrap_err();
            assert_diagnosis(
                &refusal,
                ErrorKind::NoSuchPort,
                &[
                    &format!("called {name}\n"),
                    "rxe0:1 (Ethernet, ACTIVE",
                    "rxe1:1 (Ethernet, DOWN",
                ],
            );
        }
    }

    async fn the_gid_is_chosen_for_each_connection_as_its_index_moves(lab: Lab) {
        let (guest, endpoint) = (&lab.guests[1], Lab::endpoint().build().unwrap());
        let _server = start_server(guest, "").await;
        assert_eq!(working_path(&endpoint).await.peer_gid.to_string(), "192.0.2.2");
        // The address comes back at index 3, behind a hole and an IPv6 address.
        Lab::tamper(
            guest,
            "ip addr del 192.0.2.2/24 dev eth0
            for address in 2001:db8::1/64 2001:db8::2/64 192.0.2.2/24; do ip addr add $address dev \
             eth0; done
            until grep -q ffff:c000:0202 /sys/class/infiniband/rxe0/ports/1/gids/3; do sleep 0.1; \
             done
            ip addr del 2001:db8::1/64 dev eth0",
        )
        .await;
        assert_eq!(working_path(&endpoint).await.peer_gid.to_string(), "192.0.2.2");
        // With no family in common but that, link-local is the last resort.
        Lab::tamper(guest, "ip addr del 192.0.2.2/24 dev eth0").await;
        assert_eq!(working_path(&endpoint).await.peer_gid.to_string(), "fe80::5054:ff:fe00:2");
        Lab::tamper(guest, "ip addr del 2001:db8::2/64 dev eth0").await;
    }

    async fn rails_are_paired_by_subnet_and_memory_is_registered_only_on_the_one_in_use(lab: Lab) {
        for guest in &lab.guests[..2] {
            Lab::tamper(guest, SECOND_RAIL).await;
        }
        let _server = start_server(&lab.guests[1], "ipc.rdma.device=eth1").await;
        // TCP goes to the first rail's address, whose port the server does not use.
        let connection = Lab::endpoint().build().unwrap().connect("192.0.2.2:9000").await.unwrap();
        echo(&connection, 100_000).await.unwrap();
        assert_mentions(
            connection.info().await.unwrap().path,
            &["rxe2:1 (198.51.100.1) to rxe2:1 (198.51.100.2)"],
        );
        let regions = lab.guests[0].run("rdma resource show mr").await;
        assert!(
            regions.contains("dev rxe2")
                && !regions.contains("dev rxe0")
                && !regions.contains("dev rxe1"),
            "{regions}"
        );
    }

    async fn a_peer_without_rdma_gets_tcp_with_the_reason_or_an_error_that_names_it(lab: Lab) {
        let [_, second, third] = &lab.guests;
        let strict = start_server(third, "ipc.transport=rdma").await;
        Lab::tamper(second, "rdma link delete rxe0; rdma link delete rxe1").await;
        let server = start_server(second, "").await;

        let refusal = Lab::endpoint().build().unwrap().connect(SERVER).await.unwrap_err();
        let facts =
            ["the server cannot use RDMA: this host has no RDMA device", "ipc.transport=auto"];
        assert_diagnosis(&refusal, ErrorKind::PeerWithoutRdma, &facts);

        let lenient = Lab::endpoint().transport(Transport::Auto).build().unwrap();
        let connection = lenient.connect(SERVER).await.unwrap();
        echo(&connection, 100_000).await.unwrap();
        assert_diagnosis(
            connection.info().await.unwrap().path.fallback().unwrap(),
            ErrorKind::PeerWithoutRdma,
            &facts[..1],
        );
        assert_eq!(lenient.stats().fallbacks, [(ErrorKind::PeerWithoutRdma, 1)].into());
        let log = server.logged(facts[1]).await;
        assert!(
            log.matches("using TCP").count() == 1 && log.lines().next().unwrap().contains("INFO"),
            "{log}"
        );

        let facts = [
            "the client cannot use RDMA: this host has no RDMA device",
            "the server requires RDMA",
        ];
        assert_mentions(second.refused("verbline ping 203.0.113.3:9000").await, &facts);
        assert_mentions(strict.logged(facts[1]).await, &facts);
    }

    async fn a_server_started_before_its_port_is_up_uses_the_port_once_it_is(lab: Lab) {
        Lab::tamper(&lab.guests[1], "ip link set eth0 down").await;
        let server = start_server(&lab.guests[1], "").await;
        assert_mentions(
            server.logged("using TCP until RDMA works").await,
            &["WARN", "rxe0:1 cannot be used: it is DOWN"],
        );
        let endpoint = Lab::endpoint().transport(Transport::Auto).build().unwrap();
        assert!(
            endpoint.connect(SERVER).await.unwrap().info().await.unwrap().path.fallback().is_some()
        );
        Lab::tamper(
            &lab.guests[1],
            "ip link set eth0 up; until rdma link show rxe0/1 | grep -q ACTIVE; do sleep 0.1; done",
        )
        .await;
        assert_eq!(working_path(&endpoint).await.peer_port, "rxe0:1");
    }
);
