//! Past each limit comes a quick refusal that names it.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use verbline_rpc::{Bulk, ErrorKind};

use crate::fixture::*;

#[tokio::test]
async fn an_enormous_handshake_message_is_refused_unread() {
    let (_, server) = serve(builder()).await;
    let answer = last_words(send(&server, &[MAGIC, &[0xff; 4]].concat()).await).await;
    assert!(
        answer.contains("4294967295 bytes, but the server's ipc.limits.handshake-size is 16 KiB"),
        "{answer}"
    );
}

#[tokio::test]
async fn too_many_pending_handshakes() {
    let (_, server) = serve(limited(|limits| {
        (limits.pending_handshakes, limits.handshake_time) = (1, Duration::from_secs(3600))
    }))
    .await;
    let pending = send(&server, b"").await;
    assert_fails(
        ping(builder(), server.local_addr()).await,
        ErrorKind::Overloaded,
        &["ipc.limits.pending-handshakes is 1"],
    );
    logged("refused a connection from 127.0.0.1").await;
    drop(pending);
    while ping(builder(), server.local_addr()).await.is_err() {}
}

#[tokio::test]
async fn too_many_connections() {
    let (_, server) = serve(limited(|limits| limits.connections = 1)).await;
    let first = builder().build().unwrap().connect(server.local_addr()).await.unwrap();
    assert_fails(
        ping(builder(), server.local_addr()).await,
        ErrorKind::Overloaded,
        &["ipc.limits.connections is 1"],
    );
    first.ping(Bulk::new()).await.unwrap();
    drop(first);
    while ping(builder(), server.local_addr()).await.is_err() {}
}

#[tokio::test]
async fn too_many_buffered_bytes_refuse_large_calls_as_not_run_and_let_small_ones_pass() {
    let (endpoint, server) = serve(limited(|limits| {
        limits.message_size = 1 << 20;
        limits.buffered_bytes = 1 << 20;
    }))
    .await;
    let connect = || builder().build().unwrap().connect_lazy(server.local_addr());
    let first = HolderClient::new(connect());
    let second = connect();
    let large = Bulk::from(vec![0; 600_000]);
    let beside = async {
        until(|| endpoint.stats().traffic.calls == 1).await;
        let refusal = second.ping(large.clone()).await;
        assert!(refusal.as_ref().is_err_and(|error| !error.may_have_run()));
        assert_fails(refusal, ErrorKind::Overloaded, &["ipc.limits.buffered-bytes is 1 MiB"]);
        second.ping(vec![0; 1000].into()).await.unwrap();
    };
    tokio::select! {
        held = first.hold(large.clone()) => panic!("{held:?}"),
        () = beside => {}
    }
    while second.ping(large.clone()).await.is_err() {}
}

#[tokio::test]
async fn a_request_that_claims_gigabytes_fails_alone() {
    let (_, server) = serve(builder()).await;
    let mut stream = send(
        &server,
        &[client_handshake(), request(1, "t.hold", u32::MAX, b""), produce(2, &[0])].concat(),
    )
    .await;
    logged("produced").await;
    let mut answer = Vec::new();
    while !String::from_utf8_lossy(&answer).contains("the message is over the limit of 1 MiB") {
        assert!(stream.read_buf(&mut answer).await.unwrap() > 0);
    }
}

#[tokio::test]
async fn a_client_that_ignores_its_window_loses_its_connection() {
    let (_, server) = serve(limited(|limits| limits.calls_in_flight = 4)).await;
    let by_calls: Vec<_> = (0..5).flat_map(hold).collect();
    let by_bytes: Vec<_> = (0..2).flat_map(|id| request(id, "t.hold", 600_000, b"")).collect();
    for requests in [by_calls, by_bytes] {
        let answer =
            last_words(send(&server, &[client_handshake(), requests].concat()).await).await;
        assert!(answer.contains("more in flight than its window allows"), "{answer}");
    }
}

#[tokio::test]
async fn a_client_that_reads_no_replies_gets_no_more_work_done_and_is_dropped_when_silent() {
    let (endpoint, server) =
        serve(limited(|limits| limits.peer_silence = Duration::from_secs(2))).await;
    let mut stream = send(&server, &client_handshake()).await;
    for id in 0..200 {
        // 1,000,000 as a variable-length integer.
        stream.write_all(&produce(id, &[252, 0x40, 0x42, 0x0f, 0])).await.unwrap();
        until(|| endpoint.stats().traffic.calls > id).await;
    }
    ping(builder(), server.local_addr()).await.unwrap();
    logged("has answered no probe for 2s").await;
    // Only what the sockets' buffers and one message's worth of backlog could take.
    assert!((1..50).contains(&log().matches("produced").count()), "{}", log());
    until(|| endpoint.stats().connections.is_empty()).await;
}

#[tokio::test]
async fn probes_keep_an_idle_connection_open() {
    let (endpoint, server) =
        serve(limited(|limits| limits.peer_silence = Duration::from_secs(2))).await;
    let _connection = builder().build().unwrap().connect(server.local_addr()).await.unwrap();
    // Three answers, of four bytes each, take longer than the limit.
    until(|| endpoint.stats().traffic.frame_bytes_received >= 12).await;
    assert_eq!(endpoint.stats().connections.len(), 1);
}

#[tokio::test]
async fn an_unfinished_request_cannot_hold_its_room_by_probing() {
    let (_, server) = serve(limited(|limits| limits.peer_silence = Duration::from_secs(2))).await;
    let mut stream =
        send(&server, &[client_handshake(), request(1, "t.hold", 1 << 20, b"")].concat()).await;
    let keep_probing = async {
        while stream.write_all(&frame(6, &[])).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::join!(keep_probing, logged("left a message unfinished"));
}
