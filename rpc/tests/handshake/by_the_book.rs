//! A client that shares no code with the library: it has only the bytes that
//! docs/protocol.md describes.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use verbline_rpc::Secret;

use crate::fixture::{BULK, argument, body, builder, serve};

const MAGIC: &[u8] = b"VERBLINE\r\n";
const SECRET: &[u8] = b"sixteen or more bytes";

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn hmac(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key)
        .unwrap()
        .chain_update(parts.concat())
        .finalize()
        .into_bytes()
        .to_vec()
}

async fn receive(stream: &mut TcpStream, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).await.unwrap();
    bytes
}

async fn message(stream: &mut TcpStream) -> Vec<u8> {
    let length = stream.read_u32_le().await.unwrap();
    receive(stream, length as usize).await
}

#[tokio::test]
async fn a_client_made_from_the_manual_proves_its_secret_and_makes_a_call() {
    let (_, server) = serve(builder().secret(Secret::new(SECRET).unwrap())).await;
    let stream = &mut TcpStream::connect(server.local_addr()).await.unwrap();

    let hello = [&b"\x01\x02\0\x02\0\0\0\0\0\x01"[..], &[9; 32]].concat();
    stream.write_all(&[MAGIC, &counted(&hello)].concat()).await.unwrap();
    assert_eq!(receive(stream, MAGIC.len()).await, MAGIC);
    let answer = message(stream).await;
    let derived = |purpose: &str| {
        hmac(SECRET, &[&counted(purpose.as_bytes()), &counted(&hello), &counted(&answer)])
    };
    let proof = |purpose| [vec![3], derived(purpose)].concat();
    stream.write_all(&counted(&proof("verbline client proof"))).await.unwrap();
    assert_eq!(message(stream).await, proof("verbline server proof"));

    let key = derived("verbline handshake key");
    let signed = |sender: u8, number: u32, body: &[u8]| {
        [body, &hmac(&key, &[&[sender], &number.to_le_bytes(), body])].concat()
    };
    // With no ports, because of error 34 with the text "no"; and so TCP, for the same cause.
    stream
        .write_all(&counted(&signed(0, 2, b"\x04\0\x10\0\0\x01\0\0\0\0\0\x22\0\0\x02\0no")))
        .await
        .unwrap();
    let terms = message(stream).await;
    assert_eq!((terms[0], &terms), (4, &signed(1, 2, &terms[..terms.len() - 32])));
    stream.write_all(&counted(&signed(0, 3, b"\x09\x22\0\0\x02\0no"))).await.unwrap();

    let id_and_lengths = &b"\x07\0\0\0\0\0\0\0\x0c\0\0\0\0\0"[..];
    let value = b"\x01\x02hi";
    let heading = b"\xff\xff\0\0\x0d\0\0verbline.ping";
    let request = [b"\x01\x2e\0\0", id_and_lengths, heading, &argument("payload", BULK, value)];
    stream.write_all(&request.concat()).await.unwrap();
    let reply = [b"\x02\x1a\0\0", id_and_lengths, &body(value, &[BULK])].concat();
    assert_eq!(receive(stream, reply.len()).await, reply);
}
