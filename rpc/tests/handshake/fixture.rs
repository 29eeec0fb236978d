//! A server whose log can be read, and a peer that speaks the protocol byte by byte.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use verbline_rpc::{
    Bulk, Context, Endpoint, EndpointBuilder, Error, ErrorKind, Limits, Server, Transport,
};

pub const MAGIC: &[u8] = b"VERBLINE\r\n";
/// Kinds in a shape.
const U32: u64 = 9;
const TUPLE: u64 = 23;
pub const BULK: u64 = 25;

thread_local! {
    /// Each test runs on one thread, so this is the log of its own client and server.
    static LOG: RefCell<String> = const { RefCell::new(String::new()) };
}

struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.push_str(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn log() -> String {
    LOG.with_borrow(Clone::clone)
}

pub async fn until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting; the log:\n{}", log());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

pub async fn logged(text: &str) {
    until(|| log().contains(text)).await;
}

#[verbline_rpc::service(name = "t")]
pub trait Holder {
    /// Keeps `value` until the call is cancelled.
    async fn hold(&self, context: &Context, value: Bulk);
    async fn produce(&self, length: u32) -> Bulk;
}

struct Handler;

impl Holder for Handler {
    async fn hold(&self, context: &Context, _value: Bulk) {
        context.cancelled().await;
    }

    async fn produce(&self, length: u32) -> Bulk {
        tracing::info!("produced");
        vec![0; length.min(1 << 20) as usize].into()
    }
}

pub fn builder() -> EndpointBuilder {
    // Only the first test to come here installs it.
    let _ = tracing_subscriber::fmt().with_writer(|| ThreadLog).with_ansi(false).try_init();
    Endpoint::builder().transport(Transport::Tcp)
}

pub fn limited(change: impl FnOnce(&mut Limits)) -> EndpointBuilder {
    let mut limits = Limits::default();
    change(&mut limits);
    builder().limits(limits)
}

pub async fn serve(builder: EndpointBuilder) -> (Endpoint, Server) {
    let endpoint = builder.build().unwrap();
    let server =
        endpoint.server().add(HolderServer::new(Handler)).bind("127.0.0.1:0").await.unwrap();
    (endpoint, server)
}

/// Connects with `builder`'s settings and makes one call.
pub async fn ping(builder: EndpointBuilder, address: impl std::fmt::Display) -> Result<(), Error> {
    builder.build()?.connect(address).await?.ping(Bulk::new()).await.map(drop)
}

/// A server that runs `behave` on its first connection.
pub async fn fake_server<F: Future<Output = ()> + Send>(
    behave: impl FnOnce(TcpStream) -> F + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { behave(listener.accept().await.unwrap().0).await });
    address
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, facts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for fact in facts {
        assert!(error.to_string().contains(fact), "{fact:?} is missing from: {error}");
    }
}

/// A handshake message behind its length.
pub fn message(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

pub fn hello(version: u8, has_secret: bool) -> Vec<u8> {
    let fields = [1, version, 0, version, 0, 0, 0, 0, 0, has_secret.into()];
    [MAGIC, &message(&[&fields[..], &[7; 32]].concat())].concat()
}

/// A body: `bytes`, and the shape of a tuple of one argument called `name`, of the kind `kind`.
pub fn argument(name: &str, kind: u64, bytes: &[u8]) -> Vec<u8> {
    body(bytes, &[hash_of_name(name), 1 << 8 | TUPLE, kind])
}

/// A body: `bytes`, and the shape that is made of `words`.
pub fn body(bytes: &[u8], words: &[u64]) -> Vec<u8> {
    [bytes, &hash(words).to_le_bytes()].concat()
}

fn hash(words: &[u64]) -> u64 {
    words.iter().fold(0x243f_6a88_85a3_08d3, |hash: u64, word| {
        (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    })
}

/// For a name of under eight bytes.
fn hash_of_name(name: &str) -> u64 {
    hash(&[name.len() as u64, name.bytes().fold(0, |word, byte| word << 8 | u64::from(byte))])
}

/// A whole request to `t.produce`; `length` is a variable-length integer.
pub fn produce(id: u64, length: &[u8]) -> Vec<u8> {
    let body = argument("length", U32, length);
    request(id, "t.produce", body.len() as u32, &body)
}

/// A whole request to `t.hold`.
pub fn hold(id: u64) -> Vec<u8> {
    request(id, "t.hold", 10, &argument("value", BULK, &[1, 0]))
}

/// An error of kind 38, "no RDMA", with the text "x".
const NO_RDMA: [u8; 6] = [38, 0, 0, 1, 0, b'x'];

/// Hello and terms, as either end sends them: 1 MiB messages, 1,024 calls, no sealing and no ports.
pub fn opening() -> Vec<u8> {
    [hello(2, false), message(&[&[4, 0, 0, 16, 0, 0, 4, 0, 0, 0, 0, 0][..], &NO_RDMA].concat())]
        .concat()
}

/// All that a client without a secret sends to get a TCP connection.
pub fn client_handshake() -> Vec<u8> {
    [opening(), message(&[&[9][..], &NO_RDMA].concat())].concat()
}

pub fn frame(kind: u8, content: &[u8]) -> Vec<u8> {
    [&((content.len() as u32) << 8 | u32::from(kind)).to_le_bytes(), content].concat()
}

/// A request's first frame, which claims a body of `length` bytes and brings `data`.
pub fn request(id: u64, method: &str, length: u32, data: &[u8]) -> Vec<u8> {
    let timeout = 600_000_u32.to_le_bytes();
    frame(
        1,
        &[
            &id.to_le_bytes()[..],
            &length.to_le_bytes(),
            &[0, 0],
            &timeout,
            &[method.len() as u8, 0, 0],
            method.as_bytes(),
            data,
        ]
        .concat(),
    )
}

pub async fn send(server: &Server, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(server.local_addr()).await.unwrap();
    // The server may well hang up before it has read everything.
    let _ = stream.write_all(bytes).await;
    stream
}

/// What the peer says before it closes.
pub async fn last_words(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    // A reset is as good as a close here.
    let _ = tokio::time::timeout(Duration::from_secs(60), stream.read_to_end(&mut bytes))
        .await
        .expect("the peer never closed");
    String::from_utf8_lossy(&bytes).into_owned()
}
