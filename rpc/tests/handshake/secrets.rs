//! Both ends prove that they hold the secret.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use verbline_rpc::{EndpointBuilder, ErrorKind, Secret};

use crate::fixture::*;

const SECRET: &str = "correct horse battery staple";

fn holding(secret: &str) -> EndpointBuilder {
    builder().secret(Secret::new(secret).unwrap())
}

/// Relays one connection, flipping the client's byte at `flip`, and gives what the client sent.
async fn relay(server: SocketAddr, flip: usize) -> (SocketAddr, oneshot::Receiver<Vec<u8>>) {
    let (record, recorded) = oneshot::channel();
    let address = fake_server(async move |mut client| {
        let mut server = TcpStream::connect(server).await.unwrap();
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = server.split();
        let mut sent = Vec::new();
        let upstream = async {
            while let Ok(byte) = from_client.read_u8().await
                && to_server.write_u8(byte ^ u8::from(sent.len() == flip)).await.is_ok()
            {
                sent.push(byte);
            }
        };
        tokio::select! {
            () = upstream => {}
            _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
        }
        let _ = record.send(sent);
    });
    (address.await, recorded)
}

#[tokio::test]
async fn secrets_that_differ_or_are_missing_are_named_at_both_ends() {
    let (_, guarded) = serve(holding(SECRET)).await;
    let (_, open) = serve(builder()).await;
    ping(holding(SECRET), guarded.local_addr()).await.unwrap();
    for (client, server, cause) in [
        (holding("another sixteen bytes"), &guarded, "the secrets differ"),
        (builder(), &guarded, "the server requires the shared secret, but the client has none"),
        (holding(SECRET), &open, "the client requires the shared secret, but the server has none"),
    ] {
        assert_fails(
            ping(client, server.local_addr()).await,
            ErrorKind::AuthenticationFailed,
            &[cause, "ipc.secret.file"],
        );
        logged(&format!("could not connect: {cause}")).await;
    }
}

#[tokio::test]
async fn a_server_that_only_reflects_the_clients_proof_is_refused() {
    let impostor = fake_server(async |mut stream| {
        stream.read_exact(&mut hello(2, true)).await.unwrap();
        stream.write_all(&hello(2, true)).await.unwrap();
        let mut proof = [0; 4 + 51];
        stream.read_exact(&mut proof).await.unwrap();
        stream.write_all(&proof).await.unwrap();
        last_words(stream).await;
    });
    assert_fails(
        ping(holding(SECRET), impostor.await).await,
        ErrorKind::AuthenticationFailed,
        &["the server could not prove"],
    );
}

#[tokio::test]
async fn a_recorded_handshake_holds_no_secret_and_cannot_be_replayed_or_altered() {
    let (endpoint, server) = serve(holding(SECRET)).await;
    let (address, recorded) = relay(server.local_addr(), usize::MAX).await;
    ping(holding(SECRET), address).await.unwrap();
    let recorded = recorded.await.unwrap();
    assert!(!String::from_utf8_lossy(&recorded).contains("horse"));
    assert!(last_words(send(&server, &recorded).await).await.contains("the secrets differ"));

    // The hello's features, and a limit in the message after the proof.
    let terms = hello(2, true).len() + 4 + 51 + 4;
    for flip in [MAGIC.len() + 4 + 5, terms + 2] {
        ping(holding(SECRET), relay(server.local_addr(), flip).await.0).await.unwrap_err();
    }
    logged("could not connect: a sealed message was changed").await;
    assert_eq!(endpoint.stats().traffic.calls, 1);
}

#[tokio::test]
async fn a_server_with_no_secret_listens_beyond_loopback_only_if_anyone_may_connect() {
    // No host has these addresses, so a server that is let through fails in the kernel.
    for address in ["192.0.2.200:0", "[2001:db8::1]:0"] {
        let bind = async |builder: verbline_rpc::EndpointBuilder| {
            builder.build().unwrap().server().bind(address).await
        };
        let remedies = ["EndpointBuilder::secret", "EndpointBuilder::allow_anyone"];
        assert_fails(bind(builder()).await, ErrorKind::CannotListen, &remedies);
        let secret = verbline_rpc::Secret::new([7; 16]).unwrap();
        for allowed in [builder().allow_anyone(), builder().secret(secret)] {
            assert_fails(bind(allowed).await, ErrorKind::CannotListen, &["os error"]);
        }
    }
    let everywhere = builder().build().unwrap().server().bind("0.0.0.0:0").await;
    assert_fails(everywhere, ErrorKind::CannotListen, &["with no secret"]);
}
