//! Hundreds of connections that end badly leave a server as it was.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use verbline_integration::probe::{Holdings, ProbeClient};
use verbline_integration::{Lab, MIB, Process, random_bytes, until_equal};
use verbline_rpc::Endpoint;

use crate::{SERVER, echo, start_server};

const WARM_UP: usize = 60;
const CONNECTIONS: usize = 500;

/// Relays one handshake, and cuts it after `limit` bytes from the client. Returns how many passed.
async fn handshake_through_relay(endpoint: &Endpoint, limit: u64) -> u64 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let relay = async {
        let (mut client, mut server) =
            (listener.accept().await.unwrap().0, TcpStream::connect(SERVER).await.unwrap());
        client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
        let ((from_client, mut to_client), (mut from_server, mut to_server)) =
            (client.split(), server.split());
        let (mut from_client, mut passed) = (from_client.take(limit), 0);
        let upstream = async {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = from_client.read(&mut bytes).await {
                passed += count as u64;
                to_server.write_all(&bytes[..count]).await.unwrap();
            }
        };
        tokio::select! {
            () = upstream => {}
            _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
        }
        passed
    };
    let connect = async { endpoint.connect(address).await.is_ok() };
    let (passed, connected) = tokio::join!(relay, connect);
    assert_eq!(connected, passed < limit, "{passed} of {limit} bytes");
    passed
}

/// Drops a client's whole runtime with a call held and a transfer under way. The server sees
/// what it sees of a killed process: the socket closes and the queue pairs vanish.
async fn die_in_mid_call(endpoint: &Endpoint) {
    let endpoint = endpoint.clone();
    let client = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let probe = runtime.block_on(async {
            let probe = ProbeClient::new(endpoint.connect(SERVER).await.unwrap());
            for size in [40_000, 10, 20_000, 200_000] {
                let probe = probe.clone();
                tokio::spawn(async move { probe.hold(random_bytes(size).into()).await });
            }
            while probe.holdings().await.unwrap().held_calls == 0 {}
            probe
        });
        drop((runtime, probe));
    };
    tokio::task::spawn_blocking(client).await.unwrap();
}

async fn churn(lab: &Lab, endpoint: &Endpoint, count: usize, random: &mut fastrand::Rng) {
    let whole_handshake = handshake_through_relay(endpoint, u64::MAX).await;
    for round in 0..count {
        match round % 3 {
            _ if round % 50 == 0 => {
                let client =
                    lab.guests[2].spawn(format!("exec verbline ping {SERVER} -c 100000 >&2")).await;
                client.logged("call 1:").await;
                client.kill().await;
            }
            0 => echo(&endpoint.connect(SERVER).await.unwrap(), 100).await.unwrap(),
            1 => die_in_mid_call(endpoint).await,
            // Mostly late, when the server has made its queue pairs.
            _ => {
                let earliest = if round % 4 == 0 { 1 } else { whole_handshake - 200 };
                handshake_through_relay(endpoint, random.u64(earliest..whole_handshake)).await;
            }
        }
    }
}

/// By the library's counters, by `rdma resource`, and the count of descriptors.
pub async fn holdings(server: &Process, probe: &ProbeClient) -> (Holdings, String) {
    let outside =
        server.host.run(format!("rdma resource show; ls /proc/{}/fd | wc -l", server.id)).await;
    (probe.holdings().await.unwrap(), outside)
}

lab_tests!(
    async fn five_hundred_broken_connections_leave_the_server_as_it_was(lab: Lab) {
        // Little enough memory for the warm-up to fill the pool.
        let server = start_server(&lab.guests[1], "ipc.transport=rdma ipc.rdma.memory=7m").await;
        let (steady, endpoint) =
            (Lab::endpoint().build().unwrap(), Lab::endpoint().build().unwrap());
        let probe = ProbeClient::new(steady.connect(SERVER).await.unwrap());
        let (connection, done) = (probe.connection().clone(), Arc::new(AtomicBool::new(false)));
        let working = tokio::spawn({
            let done = Arc::clone(&done);
            async move {
                while !done.load(Ordering::Relaxed) {
                    echo(&connection, 1000).await.unwrap();
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
            }
        });

        let mut random = fastrand::Rng::with_seed(1);
        echo(probe.connection(), 4 * MIB).await.unwrap();
        churn(&lab, &endpoint, WARM_UP, &mut random).await;
        let settled = Holdings {
            connections: 1,
            queue_pairs: 2,
            regions: 5,
            registered_bytes: 3 * MIB + (124 << 10),
            held_calls: 0,
        };
        // A buffer that was posted when its connection died is unregistered; a transfer refills the pool.
        let refilled = async || {
            echo(probe.connection(), 4 * MIB).await.unwrap();
            holdings(&server, &probe).await
        };
        until_equal(async || refilled().await.0, settled).await;
        let (before, memory_before) =
            (holdings(&server, &probe).await, server.memory("RssAnon").await);

        churn(&lab, &endpoint, CONNECTIONS, &mut random).await;
        until_equal(refilled, before.clone()).await;
        let memory = server.memory("RssAnon").await;
        println!("{before:?}; {memory_before} KiB of memory before, {memory} KiB after");
        assert!(memory < memory_before + 1024, "{memory_before} KiB grew to {memory} KiB");

        done.store(true, Ordering::Relaxed);
        working.await.unwrap();
        let stats = steady.stats();
        assert_eq!(
            stats.connections[0].traffic, stats.traffic,
            "the working client had to reconnect"
        );
    }
);
