//! Connections that end: shutdown, restart and sudden death.

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use verbline_rpc::{ConnectionState, Endpoint, ErrorKind};

use crate::fixture::*;

/// A server on a single thread of its own, which can be stopped dead or frozen.
pub struct RemoteServer {
    pub address: SocketAddr,
    pub handler: Arc<Handler>,
    runtime: Handle,
    /// Dropping this drops the runtime with all its tasks, with no goodbye.
    _alive: oneshot::Sender<()>,
}

impl RemoteServer {
    pub async fn start(setup: Setup) -> Self {
        let (started, server) = oneshot::channel();
        std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let _server = runtime.block_on(async {
                let handler = Handler::new();
                let (alive, killed) = oneshot::channel();
                let server =
                    serve(&setup.builder().build().unwrap(), &handler, "127.0.0.1:0").await;
                assert!(
                    started
                        .send(Self {
                            address: server.local_addr(),
                            handler,
                            runtime: Handle::current(),
                            _alive: alive
                        })
                        .is_ok()
                );
                killed.await.unwrap_err();
                server
            });
            drop(runtime);
        });
        server.await.unwrap()
    }

    pub async fn connect(&self, setup: Setup) -> (Endpoint, SubjectClient) {
        let calling = setup.builder().build().unwrap();
        let client = SubjectClient::new(calling.connect(self.address).await.unwrap());
        (calling, client.with_timeout(PATIENCE))
    }

    /// Blocks the server's thread until the result is dropped.
    pub async fn freeze(&self) -> mpsc::Sender<()> {
        let (thaw, thawed) = mpsc::channel();
        let (frozen, is_frozen) = oneshot::channel();
        self.runtime.spawn(async move {
            frozen.send(()).unwrap();
            thawed.recv().unwrap_err();
        });
        is_frozen.await.unwrap();
        thaw
    }
}

async fn until_freed(endpoint: &Endpoint) {
    until(|| endpoint.stats().connections.is_empty()).await;
    assert_eq!(endpoint.stats().queue_pairs, 0);
    // The pool may be registering a region just now.
    until(|| {
        let stats = endpoint.stats();
        (stats.registered_bytes, stats.regions) == (stats.pool_bytes, stats.pool_bytes / MIB)
    })
    .await;
}

pub async fn shutdown_finishes_calls_in_flight_and_refuses_new_ones(setup: Setup) {
    let Pair { serving, calling, handler, server, client, .. } = setup.start().await;
    let stop = async {
        until(|| handler.started() == 1).await;
        let shutdown = tokio::spawn(server.shutdown());
        until(|| calling.stats().connections[0].state == ConnectionState::Draining).await;
        // The listener may still be closing, so the kind varies.
        assert!(!client.hold(2).await.unwrap_err().may_have_run());
        assert!(!shutdown.is_finished());
        handler.gate.add_permits(1);
        shutdown.await.unwrap();
    };
    assert_eq!(tokio::join!(client.hold(1), stop).0, Ok(1));
    assert_eq!((handler.started(), serving.stats().connections.len()), (1, 0));
    assert_fails(client.hold(3).await, ErrorKind::Unreachable, false, &["nothing listens"]);
    until_freed(&serving).await;
    until_freed(&calling).await;
}

pub async fn shutdown_cancels_what_outlasts_the_grace(setup: Setup) {
    let endpoint = setup.builder().build().unwrap();
    let handler = Handler::new();
    let services = endpoint.server().add(SubjectServer::from_arc(Arc::clone(&handler)));
    let server =
        services.shutdown_grace(Duration::from_millis(50)).bind("127.0.0.1:0").await.unwrap();
    let client =
        SubjectClient::new(endpoint.connect_lazy(server.local_addr())).with_timeout(PATIENCE);
    let stop = async {
        until(|| handler.started() == 1).await;
        server.shutdown().await;
    };
    assert_fails(
        tokio::join!(client.hold_until_cancelled(), stop).0,
        ErrorKind::ConnectionLost,
        true,
        &["shutting down"],
    );
    until(|| handler.ended() == 1).await;
}

pub async fn a_client_reconnects_to_a_restarted_server(setup: Setup) {
    let Pair { serving, handler, server, client, .. } = setup.start().await;
    let address = server.local_addr();
    server.shutdown().await;
    assert!(!client.hold(1).await.unwrap_err().may_have_run());
    let _server = serve(&serving, &handler, address).await;
    assert_eq!(client.halve(2).await, Ok(1));
}

pub async fn dropping_the_last_handle_frees_both_ends(setup: Setup) {
    let Pair { serving, calling, client, flows, server: _server, .. } = setup.start().await;
    let clone = client.clone();
    drop((client, flows));
    assert_eq!(clone.echo(random_bulk(100_000)).await.unwrap().len(), 100_000);
    drop(clone);
    until_freed(&serving).await;
    until_freed(&calling).await;
}

pub async fn a_dead_server_fails_calls_at_once_and_they_are_not_repeated(setup: Setup) {
    let remote = RemoteServer::start(setup).await;
    let (calling, client) = remote.connect(setup).await;
    let handler = Arc::clone(&remote.handler);
    let kill = async {
        until(|| handler.started() == 1).await;
        drop(remote);
    };
    assert_fails(
        tokio::join!(client.hold(1), kill).0,
        ErrorKind::ConnectionLost,
        true,
        &["test.hold", "without a goodbye"],
    );
    assert_eq!(calling.stats().traffic.calls, 1);
    until_freed(&calling).await;
}

pub async fn a_context_that_is_kept_holds_no_slot_and_delays_no_shutdown(setup: Setup) {
    let pair =
        setup.start_with(|limits| (limits.connections, limits.calls_in_flight) = (1, 1)).await;
    let Pair { serving, calling, handler, server, client, flows } = pair;
    for _ in 0..3 {
        client.remember().await.unwrap();
    }
    drop((client, flows));
    until_freed(&serving).await;
    let next = SubjectClient::new(calling.connect(server.local_addr()).await.unwrap());
    next.remember().await.unwrap();
    server.shutdown().await;
    assert_eq!(handler.contexts.lock().len(), 4);
}
