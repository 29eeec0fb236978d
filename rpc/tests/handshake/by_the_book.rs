//! A client that shares no code with the library: it has only the bytes that
//! docs/protocol.md describes.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::AeadInOut;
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

/// The socket's cipher in one direction.
struct Cipher {
    key: Aes256Gcm,
    messages: u64,
}

impl Cipher {
    fn new(split: &[u8]) -> Self {
        Self { key: Aes256Gcm::new_from_slice(&hmac(split, &[b"socket"])).unwrap(), messages: 0 }
    }

    /// Behind its length, as both a handshake message and a record are.
    fn seal(&mut self, plain: &[u8]) -> Vec<u8> {
        let nonce = [&[0; 4][..], &self.messages.to_be_bytes()].concat();
        self.messages += 1;
        let mut text = plain.to_vec();
        let nonce = nonce[..].try_into().unwrap();
        let tag = self.key.encrypt_inout_detached(nonce, &[], (&mut text[..]).into()).unwrap();
        counted(&[&text[..], &tag].concat())
    }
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
    let key = hmac(SECRET, &[&counted(b"verbline pre-shared key")]).try_into().unwrap();
    let prologue = [hello, answer].concat();
    let noise = snow::Builder::new("Noise_NNpsk0_25519_AESGCM_SHA256".parse().unwrap());
    let noise = noise.psk(0, &key).unwrap().prologue(&prologue).unwrap();
    let mut noise = noise.build_initiator().unwrap();
    // It ends with the length of no identity.
    let mut proof = [0; 51];
    proof[0] = 3;
    noise.write_message(&[], &mut proof[1..49]).unwrap();
    stream.write_all(&counted(&proof)).await.unwrap();
    noise.read_message(&message(stream).await[1..49], &mut []).unwrap();
    let (own, servers) = noise.dangerously_get_raw_split();
    let [mut own, mut servers] = [own, servers].map(|key| Cipher::new(&key));

    // With no ports, because of error 34 with the text "no"; and so TCP, for the same cause.
    let terms = b"\x04\0\x10\0\0\x01\0\0\0\x01\0\0\x22\0\0\x02\0no";
    stream.write_all(&own.seal(terms)).await.unwrap();
    message(stream).await;
    servers.messages += 1;
    stream.write_all(&own.seal(b"\x09\x22\0\0\x02\0no")).await.unwrap();

    let id_and_lengths = &b"\x07\0\0\0\0\0\0\0\x0c\0\0\0\0\0"[..];
    let value = b"\x01\x02hi";
    let heading = b"\xff\xff\0\0\x0d\0\0verbline.ping";
    let request = [b"\x01\x2e\0\0", id_and_lengths, heading, &argument("payload", BULK, value)];
    stream.write_all(&own.seal(&request.concat())).await.unwrap();
    let reply = servers.seal(&[b"\x02\x1a\0\0", id_and_lengths, &body(value, &[BULK])].concat());
    assert_eq!(receive(stream, reply.len()).await, reply);
}
