//! A relay between two holders of the secret can neither read nor change their calls.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use verbline_rpc::{Bulk, Endpoint, EndpointBuilder, ErrorKind, Sealing, Secret};

use crate::fixture::*;

#[verbline_rpc::service(name = "parrot")]
trait Parrot {
    async fn repeat(&self, text: String, value: Bulk) -> (String, Bulk);
}

impl Parrot for () {
    async fn repeat(&self, text: String, value: Bulk) -> (String, Bulk) {
        (text, value)
    }
}

fn holder() -> EndpointBuilder {
    builder().secret(Secret::new([7; 16]).unwrap())
}

/// What a relay sends in place of each record, given the one before.
type Tamper = fn(&[u8], Vec<u8>) -> Vec<u8>;

/// Set by a test, and taken at the second record that then passes. Until then the first is held
/// back.
type Trap = Arc<Mutex<Option<Tamper>>>;

/// Handshake messages and records both stand behind a 32-bit length.
async fn next_record(from: &mut ReadHalf<'_>) -> std::io::Result<Vec<u8>> {
    let mut record = vec![0; from.read_u32_le().await? as usize];
    from.read_exact(&mut record).await?;
    Ok(message(&record))
}

async fn pass_records(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    trap: Trap,
) -> std::io::Result<()> {
    from.read_exact(&mut [0; MAGIC.len()]).await?;
    to.write_all(MAGIC).await?;
    while let Ok(mut record) = next_record(&mut from).await {
        let tamper = trap.lock().take();
        if let Some(tamper) = tamper {
            record = tamper(&record, next_record(&mut from).await?);
        }
        to.write_all(&record).await?;
    }
    to.shutdown().await
}

/// With a trap for what goes to the server, and one for what comes from it.
async fn tampering_relay(server: SocketAddr) -> (SocketAddr, [Trap; 2]) {
    let traps = [Trap::default(), Trap::default()];
    let [up, down] = traps.clone();
    let address = fake_server(async move |mut client| {
        let mut server = TcpStream::connect(server).await.unwrap();
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = server.split();
        // Either end may reset its connection.
        let _ = tokio::join!(
            pass_records(from_client, to_server, up),
            pass_records(from_server, to_client, down)
        );
    });
    (address.await, traps)
}

#[tokio::test]
async fn a_changed_replayed_dropped_or_reordered_message_ends_the_connection_with_its_cause() {
    let tampers: [(&str, Tamper); 5] = [
        ("changed", |first, second| {
            let mut changed = [first, &second].concat();
            changed[first.len() - 20] ^= 1;
            changed
        }),
        ("lengthened", |first, second| [&[0, 0, 0, 1], &first[4..], &second].concat()),
        ("replayed", |first, second| [first, first, &second].concat()),
        ("dropped", |_, second| second),
        ("reordered", |first, second| [&second, first].concat()),
    ];
    let (_, server) = serve(holder()).await;
    for (name, tamper) in tampers {
        for direction in 0..2 {
            let (address, traps) = tampering_relay(server.local_addr()).await;
            let endpoint = holder().build().unwrap();
            let connection = endpoint.connect(address).await.unwrap();
            connection.ping(Bulk::new()).await.unwrap();
            let waiting = HolderClient::new(connection.clone());
            let pings = async {
                until(|| endpoint.stats().traffic.sends == 2).await;
                *traps[direction].lock() = Some(tamper);
                let second = async {
                    until(|| traps[direction].lock().is_none()).await;
                    connection.ping(Bulk::new()).await
                };
                // The first of a replayed pair is sound.
                tokio::join!(connection.ping(Bulk::new()), second).1.expect_err(name);
            };
            let (held, ()) = tokio::join!(waiting.hold(Bulk::new()), pings);
            assert_fails(held, ErrorKind::SealBroken, &["changed, replayed, dropped or reordered"]);
        }
    }
    let is_servers =
        |line: &&str| line.contains("lost the connection from") && line.contains("sealed message");
    until(|| log().lines().filter(is_servers).count() == 2 * tampers.len()).await;
}

/// Which of a short text, a long one, a small `Bulk`, a large one, the metadata and the method's
/// name a relay sees.
async fn visible(client: EndpointBuilder, server: EndpointBuilder) -> ([bool; 6], Sealing) {
    let server = server.build().unwrap().server().add(ParrotServer::new(()));
    let server = server.bind("127.0.0.1:0").await.unwrap();
    let target = server.local_addr();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let recording = Arc::clone(&seen);
    let relay = fake_server(async move |client| {
        let record = |bytes: &[u8]| recording.lock().extend(bytes);
        let (reader, writer) = client.into_split();
        let reader = tokio_util::io::InspectReader::new(reader, record);
        let mut client =
            tokio::io::join(reader, tokio_util::io::InspectWriter::new(writer, record));
        let mut server = TcpStream::connect(target).await.unwrap();
        let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
    });
    let connection = client.build().unwrap().connect(relay.await).await.unwrap();
    let parrot = ParrotClient::new(connection).with_metadata("token", "the metadata");
    for (text, value, count) in
        [("short text", "small bulk", 1), ("long text.", "large bulk", 30_000)]
    {
        let sent = (text.repeat(count), Bulk::from(value.repeat(count)));
        assert!(parrot.repeat(sent.0.clone(), sent.1.clone()).await.unwrap() == sent);
    }
    let sealing = parrot.connection().info().await.unwrap().sealing;
    let seen = String::from_utf8_lossy(&seen.lock()).into_owned();
    let texts = ["short text", "long text", "small bulk", "large bulk", "the metadata", "parrot"];
    (texts.map(|text| seen.contains(text)), sealing)
}

#[tokio::test]
async fn a_relay_sees_only_what_neither_end_has_asked_to_seal() {
    let at = |level| holder().sealing(level);
    let only_large_bulk = ([false, false, false, true, false, false], Sealing::Messages);
    assert_eq!(visible(holder(), holder()).await, only_large_bulk);
    assert_eq!(visible(at(Sealing::None), holder()).await, only_large_bulk);
    assert_eq!(visible(holder(), at(Sealing::None)).await, only_large_bulk);
    assert_eq!(visible(at(Sealing::All), holder()).await, ([false; 6], Sealing::All));
    assert_eq!(visible(holder(), at(Sealing::All)).await, ([false; 6], Sealing::All));
    assert_eq!(visible(at(Sealing::None), at(Sealing::None)).await, ([true; 6], Sealing::None));
}

#[test]
fn sealing_without_a_secret_is_refused() {
    let built = Endpoint::builder().sealing(Sealing::All).build();
    assert_fails(built, ErrorKind::InvalidSetting, &["ipc.seal is all", "no secret"]);
}
