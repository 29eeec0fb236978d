//! A service with a method for each situation, and a connected client and server.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use verbline_rpc::{
    Bulk, Context, Endpoint, EndpointBuilder, Error, ErrorKind, Limits, Sealing, Secret, Server,
    ServerBuilder, Transport,
};

use crate::flows::{FlowsClient, FlowsServer, Plumber};

pub const MIB: usize = 1 << 20;
/// Only a bound: emulated RDMA moves a few MiB a second.
pub const PATIENCE: Duration = Duration::from_secs(240);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Nested {
    Value(Bulk),
    Named(BTreeMap<String, Vec<Option<Nested>>>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Odd(pub u32);

#[verbline_rpc::service(name = "test")]
pub trait Subject {
    async fn echo(&self, value: Bulk) -> Bulk;
    /// Must not shift the methods after it.
    #[cfg(any())]
    async fn left_out(&self, value: NoSuchType);
    async fn echo_text(&self, text: String) -> String;
    async fn echo_nested(&self, first: Bulk, nested: Nested) -> (Nested, Bulk);
    async fn keep(&self, value: Bulk) -> bool;
    async fn count_kept(&self) -> usize;
    async fn produce(&self, length: usize) -> Bulk;
    async fn halve(&self, number: u32) -> Result<u32, Odd>;
    /// Waits for the gate, whatever the caller does.
    async fn hold(&self, tag: u32) -> u32;
    async fn hold_until_cancelled(&self, context: &Context);
    async fn describe(&self, context: &Context) -> (String, Duration, Option<String>);
    #[rpc(name = "panic")]
    async fn blow_up(&self);
    /// Keeps the context beyond the call.
    async fn remember(&self, context: &Context);
    /// A clone of the first value that was kept, once the gate lets it go.
    async fn share_kept(&self) -> Bulk;
    /// Blocks its thread until the thread gate lets it go.
    async fn keep_thread(&self);
    /// Names the task that runs it.
    async fn task(&self) -> String;
    #[rpc(inline)]
    async fn task_inline(&self) -> String;
    #[rpc(inline)]
    async fn hold_inline(&self, tag: u32) -> u32;
    #[rpc(inline)]
    async fn blow_up_inline(&self);
    #[rpc(idempotent)]
    async fn hold_idempotent(&self, tag: u32) -> u32;
    #[rpc(one_way)]
    async fn hold_one_way(&self, value: Bulk);
}

pub struct Handler {
    pub gate: Semaphore,
    pub thread_gate: (mpsc::Sender<()>, Mutex<mpsc::Receiver<()>>),
    started: AtomicUsize,
    ended: AtomicUsize,
    pub kept: Mutex<Vec<Bulk>>,
    pub contexts: Mutex<Vec<Context>>,
    pub plumber: Arc<Plumber>,
}

impl Handler {
    pub fn new() -> Arc<Self> {
        let (opener, thread_gate) = mpsc::channel();
        Arc::new(Self {
            gate: Semaphore::new(0),
            thread_gate: (opener, thread_gate.into()),
            started: 0.into(),
            ended: 0.into(),
            kept: Mutex::default(),
            contexts: Mutex::default(),
            plumber: Arc::default(),
        })
    }

    pub fn started(&self) -> usize {
        self.started.load(Ordering::SeqCst)
    }

    pub fn ended(&self) -> usize {
        self.ended.load(Ordering::SeqCst)
    }

    async fn counted(&self, wait: impl Future) {
        self.started.fetch_add(1, Ordering::SeqCst);
        wait.await;
        self.ended.fetch_add(1, Ordering::SeqCst);
    }
}

impl Subject for Handler {
    async fn echo(&self, value: Bulk) -> Bulk {
        value
    }

    async fn echo_text(&self, text: String) -> String {
        text
    }

    async fn echo_nested(&self, first: Bulk, nested: Nested) -> (Nested, Bulk) {
        (nested, first)
    }

    async fn keep(&self, value: Bulk) -> bool {
        let registered = value.is_registered();
        self.kept.lock().push(value);
        registered
    }

    async fn count_kept(&self) -> usize {
        self.kept.lock().len()
    }

    async fn produce(&self, length: usize) -> Bulk {
        vec![5; length].into()
    }

    async fn halve(&self, number: u32) -> Result<u32, Odd> {
        if number.is_multiple_of(2) { Ok(number / 2) } else { Err(Odd(number)) }
    }

    async fn hold(&self, tag: u32) -> u32 {
        self.counted(async { self.gate.acquire().await.map(|permit| permit.forget()) }).await;
        tag
    }

    async fn hold_until_cancelled(&self, context: &Context) {
        self.counted(context.cancelled()).await;
    }

    async fn describe(&self, context: &Context) -> (String, Duration, Option<String>) {
        let time_left = context.deadline() - std::time::Instant::now();
        (context.peer().peer_addr.to_string(), time_left, context.metadata("trace").map(Into::into))
    }

    async fn blow_up(&self) {
        panic!("as the test asked");
    }

    async fn remember(&self, context: &Context) {
        self.contexts.lock().push(context.clone());
    }

    async fn share_kept(&self) -> Bulk {
        self.hold(0).await;
        self.kept.lock()[0].clone()
    }

    async fn keep_thread(&self) {
        self.thread_gate.1.lock().recv_timeout(PATIENCE).unwrap();
    }

    async fn task(&self) -> String {
        tokio::task::id().to_string()
    }

    async fn task_inline(&self) -> String {
        self.task().await
    }

    async fn hold_inline(&self, tag: u32) -> u32 {
        self.hold(tag).await
    }

    async fn blow_up_inline(&self) {
        self.blow_up().await;
    }

    async fn hold_idempotent(&self, tag: u32) -> u32 {
        self.hold(tag).await
    }

    async fn hold_one_way(&self, value: Bulk) {
        self.hold(0).await;
        self.keep(value).await;
    }
}

#[derive(Clone, Copy)]
pub struct Setup {
    pub transport: Transport,
    pub pool: Option<usize>,
    pub sealing: Sealing,
}

impl Setup {
    pub const TCP: Self = Self { transport: Transport::Tcp, pool: None, sealing: Sealing::None };
    pub const RDMA: Self = Self { transport: Transport::Rdma, ..Self::TCP };

    pub const fn pool_of(buffers: usize) -> Self {
        Self { pool: Some(buffers), ..Self::RDMA }
    }

    pub const fn sealing(self, sealing: Sealing) -> Self {
        Self { sealing, ..self }
    }

    pub fn builder(self) -> EndpointBuilder {
        let device = std::env::var("VERBLINE_TEST_DEVICE").unwrap_or_default();
        let mut builder =
            Endpoint::builder().transport(self.transport).device(device.parse().unwrap());
        if self.sealing > Sealing::None {
            builder = builder.secret(Secret::new([7; 16]).unwrap()).sealing(self.sealing);
        }
        // The pool gets half of the memory, in chunks of 1 MiB.
        self.pool
            .into_iter()
            .fold(builder, |builder, buffers| builder.memory(2 * buffers * MIB + MIB))
    }

    pub async fn start(self) -> Pair {
        self.start_with(|_| {}).await
    }

    /// With the server's limits changed.
    pub async fn start_with(self, change: impl FnOnce(&mut Limits)) -> Pair {
        self.start_with_grace(PATIENCE, change).await
    }

    pub async fn start_with_grace(self, grace: Duration, change: impl FnOnce(&mut Limits)) -> Pair {
        let mut limits = Limits::default();
        change(&mut limits);
        let serving = self.builder().limits(limits).build().unwrap();
        let calling = self.builder().build().unwrap();
        let handler = Handler::new();
        let server = services(&serving, &handler).shutdown_grace(grace);
        let server = server.bind(own_address()).await.unwrap();
        let client = SubjectClient::new(calling.connect(server.local_addr()).await.unwrap())
            .with_timeout(PATIENCE);
        assert_eq!(client.connection().info().await.unwrap().path.transport(), self.transport);
        let flows = FlowsClient::new(client.connection().clone());
        Pair { serving, calling, handler, server, client, flows }
    }
}

/// A loopback address that no other test uses, so that a port stays free after its server stops.
pub fn own_address() -> std::net::SocketAddr {
    static COUNT: AtomicUsize = AtomicUsize::new(2);
    let [high, low] = (COUNT.fetch_add(1, Ordering::Relaxed) as u16).to_be_bytes();
    ([127, 0, high, low], 0).into()
}

pub fn services(endpoint: &Endpoint, handler: &Arc<Handler>) -> ServerBuilder {
    let flows = FlowsServer::from_arc(Arc::clone(&handler.plumber));
    endpoint.server().add(SubjectServer::from_arc(Arc::clone(handler))).add(flows)
}

pub async fn serve(
    endpoint: &Endpoint,
    handler: &Arc<Handler>,
    address: impl std::fmt::Display,
) -> Server {
    services(endpoint, handler).bind(address).await.unwrap()
}

pub struct Pair {
    pub serving: Endpoint,
    pub calling: Endpoint,
    pub handler: Arc<Handler>,
    pub server: Server,
    pub client: SubjectClient,
    /// On the same connection.
    pub flows: FlowsClient,
}

impl Pair {
    /// Asserts that calls still work, on the connection that the test began with.
    pub async fn assert_unharmed(&self) {
        assert_eq!(self.client.halve(8).await, Ok(4));
        let stats = self.calling.stats();
        assert_eq!(
            stats.connections.iter().map(|open| open.traffic).collect::<Vec<_>>(),
            [stats.traffic]
        );
    }
}

pub fn random_bulk(length: usize) -> Bulk {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes.into()
}

pub async fn bounded(test: impl Future<Output = ()>) {
    tokio::time::timeout(PATIENCE, test).await.expect("the test hangs");
}

/// Waits for a condition; [`bounded`] ends the test if it never holds.
pub async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(
    result: Result<T, Error>,
    kind: ErrorKind,
    may_have_run: bool,
    facts: &[&str],
) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.may_have_run()), (kind, may_have_run), "{error}");
    for fact in facts {
        assert!(error.to_string().contains(fact), "{fact:?} is missing from: {error}");
    }
}
