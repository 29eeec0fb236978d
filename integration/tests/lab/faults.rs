//! Connections that break under load.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::task::JoinSet;
use verbline_integration::probe::ProbeClient;
use verbline_integration::{Lab, MIB, PATIENCE, assert_mentions, eventually, until_equal};
use verbline_rpc::{Bulk, Connection, Endpoint, Error, ErrorKind, Limits};

use crate::{SERVER, assert_diagnosis, echo, start_server};

/// How soon after a fault its calls must fail.
const NOTICE: Duration = Duration::from_secs(5);

/// Lets `fault` strike while values of three sizes are being echoed and one call is held. Every
/// call must end soon after; the held one's error is returned.
async fn break_under_load(
    endpoint: &Endpoint,
    connection: &Connection,
    fault: impl Future<Output = ()>,
) -> Error {
    let received = || endpoint.stats().traffic.bulk_bytes_received;
    let (before, probe) = (received(), ProbeClient::new(connection.with_timeout(PATIENCE)));
    let held = tokio::spawn(async move { probe.hold(Bulk::new()).await.unwrap_err() });
    let (loading, load) = tokio::sync::watch::channel(());
    let streams = [100, 20_000, MIB].map(|size| echo_while(connection.clone(), size, load.clone()));
    let streams: JoinSet<_> = streams.into_iter().collect();
    until_equal(async || received() > before, true).await;
    fault.await;
    drop(loading);
    let ended = tokio::time::timeout(NOTICE, async { tokio::join!(held, streams.join_all()) });
    ended.await.expect("calls outlived the fault").0.unwrap()
}

/// Until the sender is dropped. Each call gives the right bytes, or an error that names the port.
async fn echo_while(connection: Connection, size: usize, load: tokio::sync::watch::Receiver<()>) {
    while load.has_changed().is_ok() {
        if let Err(error) = echo(&connection, size).await {
            assert_mentions(error, &["rxe0"]);
        }
    }
}

async fn port_in_use(connection: &Connection) -> String {
    echo(connection, 100_000).await.unwrap();
    connection.info().await.unwrap().path.rdma().unwrap().local_port.clone()
}

lab_tests!(
    async fn when_a_link_goes_down_calls_fail_with_the_port_named_and_work_once_it_is_back(
        lab: Lab,
    ) {
        let server = start_server(&lab.guests[1], "ipc.transport=rdma").await;
        let endpoint = Lab::endpoint().build().unwrap();
        let connection = endpoint.connect(SERVER).await.unwrap();
        for guest in &lab.guests[..2] {
            let error = break_under_load(
                &endpoint,
                &connection,
                Lab::tamper(guest, "ip link set eth0 down"),
            )
            .await;
            assert_diagnosis(
                &error,
                ErrorKind::PathFailed,
                &["the RDMA path failed", "client port: rxe0:1", "server port: rxe0:1"],
            );
            assert_mentions(
                echo(&connection, 1).await.unwrap_err(),
                &["rxe0:1 cannot be used: it is DOWN"],
            );
            Lab::tamper(
                guest,
                "ip link set eth0 up; until rdma link show rxe0/1 | grep -q ACTIVE; do sleep 0.1; \
                 done",
            )
            .await;
            assert_eq!(port_in_use(&connection).await, "rxe0:1");
        }
        assert_mentions(
            server.logged("RDMA port rxe0:1 is ACTIVE").await,
            &["RDMA port rxe0:1 went DOWN", "lost the connection from 203.0.113.1"],
        );
    }

    async fn short_flaps_give_correct_bytes_or_a_clear_error(lab: Lab) {
        let _server = start_server(&lab.guests[1], "").await;
        let connection = Lab::endpoint().build().unwrap().connect(SERVER).await.unwrap();
        let flaps = Lab::tamper(
            &lab.guests[1],
            "for pause in 0 0.2 0.6 1; do sleep 0.5; ip link set eth0 down; sleep $pause; ip link \
             set eth0 up; done
            until rdma link show rxe0/1 | grep -q ACTIVE; do sleep 0.1; done",
        );
        let (flapping, flapped) = tokio::sync::watch::channel(());
        tokio::join!(echo_while(connection.clone(), MIB + 1, flapped), async move {
            flaps.await;
            drop(flapping);
        });
        echo(&connection, MIB).await.unwrap();
    }

    async fn when_a_device_is_removed_calls_move_to_the_next_port_and_back_once_it_returns(
        lab: Lab,
    ) {
        for guest in &lab.guests[..2] {
            Lab::tamper(guest, "rdma link add rxe2 type rxe netdev eth1").await;
        }
        let server = start_server(&lab.guests[1], "ipc.rdma.device=rxe0,rxe2").await;
        let endpoint = Lab::endpoint().device("rxe0,rxe2".parse().unwrap()).build().unwrap();
        let connection = endpoint.connect(SERVER).await.unwrap();
        for guest in &lab.guests[..2] {
            assert_eq!(port_in_use(&connection).await, "rxe0:1");
            // The command ends only once no program holds the device.
            let remove = Lab::tamper(guest, "rdma link delete rxe0");
            let error = break_under_load(&endpoint, &connection, remove).await;
            assert_diagnosis(
                &error,
                ErrorKind::PathFailed,
                &["client port: rxe0:1", "device rxe0 has failed or was removed"],
            );
            assert_eq!(port_in_use(&connection).await, "rxe2:1");
            Lab::tamper(guest, "rdma link add rxe0 type rxe netdev eth0").await;
            until_equal(async || port_in_use(&connection).await, "rxe0:1".into()).await;
        }
        server.logged("RDMA device rxe0 failed or was removed").await;
    }

    async fn a_killed_server_fails_calls_at_once_and_all_is_freed(lab: Lab) {
        let server = start_server(&lab.guests[1], "").await;
        let endpoint = Lab::endpoint().build().unwrap();
        let probe = ProbeClient::new(endpoint.connect(SERVER).await.unwrap());
        let kill = async {
            until_equal(async || probe.holdings().await.unwrap().held_calls, 1).await;
            server.kill().await;
            Instant::now()
        };
        let (result, killed) = tokio::join!(probe.hold(Bulk::new()), kill);
        let error = result.unwrap_err();
        assert_diagnosis(
            &error,
            ErrorKind::ConnectionLost,
            &["probe.hold", "process has probably ended"],
        );
        assert!(error.may_have_run() && killed.elapsed() < NOTICE);
        until_equal(
            async || (endpoint.stats().queue_pairs, endpoint.stats().registered_bytes),
            (0, 0),
        )
        .await;
    }

    async fn a_frozen_server_fails_calls_at_their_deadline_and_then_loses_its_connection(lab: Lab) {
        let server = start_server(&lab.guests[1], "").await;
        let mut limits = Limits::default();
        limits.peer_silence = Duration::from_secs(6);
        let endpoint = Lab::endpoint().limits(limits).build().unwrap();
        let connection = endpoint.connect(SERVER).await.unwrap();
        server.signal(Signal::STOP).await;
        let late =
            connection.with_timeout(Duration::from_secs(1)).ping(Bulk::new()).await.unwrap_err();
        assert_diagnosis(&late, ErrorKind::DeadlineExceeded, &["no reply came within 1s"]);
        assert_diagnosis(
            &echo(&connection, 1).await.unwrap_err(),
            ErrorKind::PeerSilent,
            &["frozen", "server port: rxe0:1"],
        );
        until_equal(async || endpoint.stats().queue_pairs, 0).await;
        server.signal(Signal::CONT).await;
        echo(&connection, 1).await.unwrap();
    }

    async fn a_frozen_client_loses_its_connection_and_the_server_frees_all_that_it_held(lab: Lab) {
        let server = start_server(&lab.guests[1], "ipc.limits.peer-silence=4s").await;
        let probe =
            ProbeClient::new(Lab::endpoint().build().unwrap().connect(SERVER).await.unwrap());
        let alone = probe.holdings().await.unwrap();
        let client =
            lab.guests[2].spawn(format!("exec verbline ping {SERVER} -c 100000 >&2")).await;
        client.logged("call 1:").await;
        client.signal(Signal::STOP).await;
        server.logged("answered no probe for 4s").await;
        until_equal(async || probe.holdings().await.unwrap(), alone).await;
    }

    async fn a_fast_sender_waits_for_credits_while_its_receiver_is_stopped(lab: Lab) {
        let server = start_server(&lab.guests[1], "").await;
        let endpoint = Lab::endpoint().build().unwrap();
        let connection = endpoint.connect(SERVER).await.unwrap();
        server.signal(Signal::STOP).await;
        let calls = (0..300).map(|index| {
            let connection = connection.clone();
            async move { echo(&connection, 5000 + index).await.unwrap() }
        });
        let calls: JoinSet<_> = calls.collect();
        eventually(async || {
            Some(()).filter(|()| endpoint.stats().traffic.credit_stalls > 0).ok_or("no stall")
        })
        .await;
        server.signal(Signal::CONT).await;
        calls.join_all().await;
        assert_eq!(
            lab.guests[1]
                .run("cat /sys/class/infiniband/rxe0/ports/1/hw_counters/send_rnr_err")
                .await,
            "0\n"
        );
    }
);
