//! Several servers behind one connection, and servers that come and go.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use tokio::task::JoinSet;
use verbline_rpc::{Bulk, Connectivity, Context, Endpoint, ErrorKind, Server, Streaming};

use crate::fixture::*;
use crate::lifecycle::RemoteServer;

/// One endpoint for each, so that its calls can be counted.
async fn start_server(setup: Setup) -> (Endpoint, Server) {
    let endpoint = setup.builder().build().unwrap();
    let server = serve(&endpoint, &Handler::new(), own_address()).await;
    (endpoint, server)
}

fn calls(endpoint: &Endpoint) -> u64 {
    endpoint.stats().traffic.calls
}

pub async fn calls_move_to_the_next_address_and_the_state_can_be_watched(setup: Setup) {
    let (first, first_server) = start_server(setup).await;
    let (second, second_server) = start_server(setup).await;
    let addresses =
        [first_server.local_addr(), second_server.local_addr()].map(|one| one.to_string());
    let calling = setup.builder().build().unwrap();
    let connection = calling.client(["no port", &addresses[0], &addresses[1]]).connect_lazy();
    let mut states = connection.watch();
    assert_eq!(states.next().await, Some(Connectivity::Idle));

    let mut pinging = Box::pin(connection.ping(Bulk::new()));
    assert_eq!((&mut pinging).now_or_never(), None);
    pinging.await.unwrap();
    assert_eq!(states.next().await, Some(Connectivity::Ready(1)));
    // An emulated handshake can outlast its head start.
    let [(used, used_server), (spare, spare_server)] = if calls(&first) == 1 {
        [(first, first_server), (second, second_server)]
    } else {
        assert_eq!(setup.transport, verbline_rpc::Transport::Rdma);
        [(second, second_server), (first, first_server)]
    };
    used_server.shutdown().await;
    assert_eq!(states.next().await, Some(Connectivity::Idle));
    connection.ping(Bulk::new()).await.unwrap();
    assert_eq!([calls(&used), calls(&spare)], [1, 1]);

    spare_server.shutdown().await;
    let error = connection.ping(Bulk::new()).await.unwrap_err();
    let text = error.to_string();
    assert!(
        addresses.iter().all(|one| text.contains(&format!("nothing listens at {one}"))),
        "{text}"
    );
    assert!(matches!(states.next().await, Some(Connectivity::Failing(_))));
    drop(connection);
    assert_eq!(states.next().await, None);
}

pub async fn a_server_is_stopped_and_started_under_load_with_no_failed_call(setup: Setup) {
    let (restarted, server) = start_server(setup).await;
    let (steady, other) = start_server(setup).await;
    let address = server.local_addr();
    let calling = setup.builder().build().unwrap();
    let connection =
        calling.client([address, other.local_addr()]).spread().connect().await.unwrap();
    let is_over = Arc::new(AtomicBool::new(false));
    let callers = (0..8).map(|_| {
        let client = SubjectClient::new(connection.with_timeout(PATIENCE));
        let is_over = Arc::clone(&is_over);
        async move {
            while !is_over.load(Ordering::SeqCst) {
                assert_eq!(client.halve(2).await, Ok(1));
            }
        }
    });
    let mut callers: JoinSet<_> = callers.collect();

    let restarts = async {
        let mut server = server;
        for _ in 0..3 {
            let before = [calls(&restarted), calls(&steady)];
            until(|| calls(&restarted) > before[0] + 50 && calls(&steady) > before[1] + 50).await;
            assert_eq!(connection.state(), Connectivity::Ready(2));
            server.shutdown().await;
            assert_eq!(connection.state(), Connectivity::Ready(1));
            server = serve(&restarted, &Handler::new(), address).await;
        }
        server
    };
    let _server = tokio::select! {
        server = restarts => server,
        ended = callers.join_next() => panic!("a caller has ended: {ended:?}"),
    };
    is_over.store(true, Ordering::SeqCst);
    callers.join_all().await;
}

pub async fn a_frozen_server_is_passed_over(setup: Setup) {
    let remote = RemoteServer::start(setup).await;
    let (_, healthy) = start_server(setup).await;
    let addresses = [remote.address, healthy.local_addr()];
    let calling = setup.builder().build().unwrap();
    let spread = calling.client(addresses).spread().connect().await.unwrap();
    until(|| spread.state() == Connectivity::Ready(2)).await;
    let _thaw = remote.freeze().await;

    let mut stuck =
        Box::pin(async { while spread.with_timeout(PATIENCE).ping(Bulk::new()).await.is_ok() {} });
    let sent_to_frozen = || {
        let mut open = calling.stats().connections.into_iter();
        open.find(|open| open.info.peer_addr == remote.address).unwrap().traffic.calls
    };
    tokio::select! {
        () = &mut stuck => panic!("a ping has failed"),
        () = until(|| sent_to_frozen() == 1) => {}
    }
    for _ in 0..20 {
        spread.ping(Bulk::new()).await.unwrap();
    }

    // Its kernel still accepts connections.
    let mut limits = verbline_rpc::Limits::default();
    limits.handshake_time = 2 * PATIENCE;
    let patient = setup.builder().limits(limits).build().unwrap();
    let in_order = patient.client(addresses).connect().await.unwrap();
    assert_eq!(in_order.info().await.unwrap().peer_addr, healthy.local_addr());
}

pub async fn only_calls_that_did_not_run_or_are_idempotent_are_repeated(setup: Setup) {
    let remote = RemoteServer::start(setup).await;
    let dying = Arc::clone(&remote.handler);
    // Nothing listens at this one until the first server is dead.
    let (endpoint, unborn) = start_server(setup).await;
    let address = unborn.local_addr();
    unborn.shutdown().await;
    let calling = setup.builder().build().unwrap();
    let connection = calling.client([remote.address, address]).connect().await.unwrap();
    let client = SubjectClient::new(connection.with_timeout(PATIENCE).with_retries(1000));

    let successor = Handler::new();
    successor.gate.add_permits(10);
    let replace = async {
        until(|| dying.started() == 2).await;
        drop(remote);
        until(|| matches!(connection.state(), Connectivity::Failing(_))).await;
        let mut not_run = Box::pin(client.hold(3));
        assert_eq!((&mut not_run).now_or_never(), None);
        let server = serve(&endpoint, &successor, address).await;
        assert_eq!(not_run.await, Ok(3));
        server
    };
    let (plain, idempotent, _server) =
        tokio::join!(client.hold(1), client.hold_idempotent(2), replace);
    assert_fails(plain, ErrorKind::ConnectionLost, true, &[]);
    assert_eq!((idempotent, successor.started()), (Ok(2), 2));

    let before = calls(&endpoint);
    assert_fails(client.blow_up().await, ErrorKind::HandlerPanicked, true, &[]);
    assert_eq!(calls(&endpoint), before + 1);
}

#[verbline_rpc::service(name = "watcher")]
trait Watcher {
    async fn poll(&self, context: &Context) -> [bool; 2];
    async fn watch(&self, context: &Context) -> Streaming<u8>;
}

impl Watcher for () {
    async fn poll(&self, context: &Context) -> [bool; 2] {
        let before = context.is_draining();
        context.draining().await;
        [before, context.is_draining()]
    }

    async fn watch(&self, context: &Context) -> Streaming<u8> {
        Streaming::new(stream::pending().take_until(context.draining()).chain(stream::iter([9])))
    }
}

pub async fn handlers_and_streams_learn_that_the_server_is_draining(setup: Setup) {
    let endpoint = setup.builder().build().unwrap();
    let server = endpoint.server().add(WatcherServer::new(())).shutdown_grace(2 * PATIENCE);
    let server = server.bind(own_address()).await.unwrap();
    let connection = setup.builder().build().unwrap().connect(server.local_addr()).await.unwrap();
    let client = WatcherClient::new(connection.with_timeout(PATIENCE));
    let stop = async {
        let watch = client.watch().await.unwrap();
        tokio::join!(watch.collect::<Vec<_>>(), server.shutdown()).0
    };
    let (polled, watched) = tokio::join!(biased; client.poll(), stop);
    assert_eq!((polled.unwrap()[1], watched), (true, vec![Ok(9)]));
}

/// On a paused clock, so that the waits can be told apart.
#[tokio::test(start_paused = true)]
async fn a_call_can_fail_at_once_instead_of_waiting_through_the_back_off() {
    let server = Endpoint::builder().build().unwrap().server().in_memory().unwrap();
    let connection = server.connect_in_memory();
    server.shutdown().await;
    let time_to_fail = async |connection: &verbline_rpc::Connection| {
        let start = tokio::time::Instant::now();
        assert_fails(
            connection.ping(Bulk::new()).await,
            ErrorKind::Unreachable,
            false,
            &["stopped"],
        );
        start.elapsed()
    };
    let mut first = Box::pin(time_to_fail(&connection));
    assert_eq!(((&mut first).now_or_never(), connection.state()), (None, Connectivity::Connecting));
    assert_eq!(first.await, Duration::ZERO);
    assert_eq!(time_to_fail(&connection.with_fail_fast()).await, Duration::ZERO);
    assert!(time_to_fail(&connection).await >= Duration::from_millis(10));
    let bounded = connection.with_retries(u32::MAX).with_timeout(Duration::from_secs(20));
    let error = bounded.ping(Bulk::new()).await.unwrap_err();
    assert!(!error.may_have_run(), "{error}");
}
