//! The other end is absent, is some other program, or says nothing.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpSocket;
use verbline_rpc::ErrorKind;

use crate::fixture::*;

async fn answering(answer: Vec<u8>) -> std::net::SocketAddr {
    fake_server(async move |mut stream| {
        stream.write_all(&answer).await.unwrap();
        last_words(stream).await;
    })
    .await
}

#[tokio::test]
async fn nothing_listens() {
    let bound = TcpSocket::new_v4().unwrap();
    bound.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = bound.local_addr().unwrap();
    assert_fails(
        ping(builder(), address).await,
        ErrorKind::Unreachable,
        &[&format!("nothing listens at {address}"), "start the server"],
    );
}

#[tokio::test]
async fn the_name_does_not_resolve_or_has_no_port() {
    // No resolver sends a query for a name with empty labels.
    assert_fails(
        ping(builder(), "no..such..host:1").await,
        ErrorKind::UnknownHost,
        &["no..such..host:1", "does not resolve"],
    );
    assert_fails(ping(builder(), "node1").await, ErrorKind::InvalidSetting, &["a host and a port"]);
}

#[tokio::test]
async fn the_port_belongs_to_another_server() {
    for (answer, what) in [
        (&b"\0\0\0\x7c\x7b\x08\xff\xff\xff\xff\x0f\x10\x02\x18\x09\x22\x29org.apache.hadoop.ipc.RPC$VersionMismatch"[..], "a Hadoop server"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "an HTTP server"),
        (b"SSH-2.0-OpenSSH_9.2\r\n", "an SSH server"),
        (b"\x15\x03\x03\x00\x02\x02\x32", "a TLS server"),
        (b"-ERR\x1b\r\n", r#"began with "-ERR\x1b\r\n""#),
    ] {
        assert_fails(ping(builder(), answering(answer.to_vec()).await).await, ErrorKind::NotVerbline, &[what, "try: "]);
    }
}

#[tokio::test]
async fn the_server_hangs_up_or_says_nothing() {
    assert_fails(
        ping(builder(), fake_server(async |_| {}).await).await,
        ErrorKind::ConnectionLost,
        &["the server closed the connection"],
    );
    let impatient = limited(|limits| limits.handshake_time = Duration::from_millis(500));
    assert_fails(
        ping(impatient, answering(Vec::new()).await).await,
        ErrorKind::HandshakeTimedOut,
        &["no hello within 500ms"],
    );
}

#[tokio::test]
async fn a_hadoop_or_http_client_is_named_in_the_servers_log() {
    let (_, server) = serve(builder()).await;
    last_words(send(&server, b"hrpc\x09\0\0").await).await;
    logged("a Hadoop client, whose protocol (hrpc) is not spoken here").await;
    let answer = last_words(send(&server, b"GET / HTTP/1.1\r\nHost: x\r\n\r\n").await).await;
    assert!(answer.starts_with("HTTP/1.1 400") && answer.contains("Verbline RPC port"), "{answer}");
    logged("an HTTP client").await;
}

#[tokio::test]
async fn versions_that_differ_are_shown_at_both_ends() {
    let facts = ["the client speaks 2 and the server 3", "upgrade the client"];
    assert_fails(
        ping(builder(), answering(hello(3, false)).await).await,
        ErrorKind::VersionMismatch,
        &facts,
    );
    let (_, server) = serve(builder()).await;
    last_words(send(&server, &hello(1, false)).await).await;
    logged("the client speaks 1 and the server 2").await;
}

#[tokio::test]
async fn silent_and_babbling_clients_delay_no_one() {
    let (_, server) =
        serve(limited(|limits| limits.handshake_time = Duration::from_secs(3600))).await;
    let mut waiting = Vec::new();
    for start in [&b""[..], b"VERB", &hello(2, false)[..20], &opening()] {
        waiting.push(send(&server, start).await);
    }
    last_words(send(&server, &[0xaa; 3000]).await).await;
    logged("some other program").await;
    ping(builder(), server.local_addr()).await.unwrap();
}

#[tokio::test]
async fn a_silent_client_is_dropped_at_the_deadline() {
    let (_, server) =
        serve(limited(|limits| limits.handshake_time = Duration::from_millis(500))).await;
    assert_eq!(last_words(send(&server, b"").await).await, "");
    logged("could not connect: the peer sent no hello within 500ms").await;
}

#[tokio::test]
async fn a_handshake_that_ends_during_a_shutdown_gets_a_goodbye() {
    let (_, server) = serve(builder()).await;
    let mut stream = send(&server, &opening()).await;
    stream.readable().await.unwrap();
    drop(server);
    tokio::task::yield_now().await;
    stream.write_all(&client_handshake()[opening().len()..]).await.unwrap();
    assert!(last_words(stream).await.as_bytes().ends_with(&frame(8, &[])));
}
