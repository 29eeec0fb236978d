//! A key-value store as a production service would be built: an evolvable service with streams,
//! sealed connections, a token that an interceptor checks, and two servers, of which one is stopped
//! under load with no failed call.
//!
//!     cargo run --example store

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, future, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::{RwLock, broadcast};
use verbline_rpc::{
    Bulk, Call, CallError, Connectivity, Context, Endpoint, Error, Incoming, Next, Reply, Secret,
    Server, Streaming,
};

type Failure = Box<dyn std::error::Error>;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Entry {
    value: Bulk,
    /// A later release has added this, and still works with peers that lack it.
    #[serde(default)]
    labels: serde_json::Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event")]
enum Event {
    Put {
        key: String,
        user: String,
    },
    /// The reader was too slow, or the server is stopping: scan, and watch again.
    Interrupted,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
enum StoreError {
    #[error("there is no key {0:?}")]
    NotFound(String),
}

#[verbline_rpc::service(name = "store", evolvable)]
trait Store {
    async fn put(&self, context: &Context, key: String, entry: Entry);
    #[rpc(idempotent)]
    async fn get(&self, key: String) -> Result<Entry, StoreError>;
    /// The entries whose keys start with `prefix`, in order.
    async fn scan(&self, #[rpc(default)] prefix: String) -> Streaming<(String, Entry)>;
    async fn watch(&self, context: &Context) -> Streaming<Event>;
    #[rpc(one_way)]
    async fn log(&self, line: String);
}

/// Both servers stand in front of the same entries, as they would in front of one database.
#[derive(Clone)]
struct Database {
    entries: Arc<RwLock<BTreeMap<String, Entry>>>,
    events: broadcast::Sender<Event>,
}

impl Store for Database {
    async fn put(&self, context: &Context, key: String, entry: Entry) {
        let user = context.extension::<User>().map_or("nobody", |user| user.0).to_owned();
        self.entries.write().await.insert(key.clone(), entry);
        // There may be no watcher.
        let _ = self.events.send(Event::Put { key, user });
    }

    async fn get(&self, key: String) -> Result<Entry, StoreError> {
        self.entries.read().await.get(&key).cloned().ok_or(StoreError::NotFound(key))
    }

    async fn scan(&self, prefix: String) -> Streaming<(String, Entry)> {
        let start = (Arc::clone(&self.entries), Bound::Included(prefix.clone()));
        // One entry at a time, so that a slow reader holds no lock.
        let all = stream::unfold(start, |(entries, after)| async move {
            let locked = entries.read().await;
            let (key, entry) = locked.range((after, Bound::Unbounded)).next()?;
            let key = key.clone();
            let entry = entry.clone();
            drop(locked);
            Some(((key.clone(), entry), (entries, Bound::Excluded(key))))
        });
        Streaming::new(all.take_while(move |(key, _)| future::ready(key.starts_with(&prefix))))
    }

    async fn watch(&self, context: &Context) -> Streaming<Event> {
        let events = stream::unfold(self.events.subscribe(), |mut events| async move {
            Some((events.recv().await.ok()?, events))
        });
        let last = stream::iter([Event::Interrupted]);
        Streaming::new(events.take_until(context.draining()).chain(last))
    }

    async fn log(&self, line: String) {
        println!("server: {line}");
    }
}

struct User(&'static str);

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
enum Denied {
    #[error("the call has no token")]
    NoToken,
    #[error("the token is not valid")]
    BadToken,
}

const LOADERS_TOKEN: &str = "a stand-in for a JWT";

async fn check_token(mut call: Call<Incoming>, next: Next) -> Result<Reply, Error> {
    match call.metadata("authorization") {
        Some(LOADERS_TOKEN) => call.set_extension(User("loader")),
        Some(_) => return Err(Error::refused(Denied::BadToken)),
        None => return Err(Error::refused(Denied::NoToken)),
    }
    next.run(call).await
}

async fn serve(endpoint: &Endpoint, database: &Database) -> Result<Server, Error> {
    let service = StoreServer::new(database.clone());
    endpoint.server().add(service).intercept(check_token).bind("127.0.0.1:0").await
}

const WRITERS: u64 = 8;
const PUTS: u64 = 2000;

/// Its puts are not idempotent and are never repeated, so each one that fails would show.
async fn write(store: &StoreClient, next_key: &AtomicU64) -> Result<(), Error> {
    while let number @ ..PUTS = next_key.fetch_add(1, Ordering::Relaxed) {
        let entry = Entry { value: "small".into(), labels: serde_json::json!({"batch": 1}) };
        store.put(format!("load/{number:04}"), entry).await?;
    }
    Ok(())
}

/// Stops `server` once a quarter of the load has been written. `events` come from that server.
async fn stop_under_load(server: Server, mut events: Streaming<Event>) -> Result<(), Error> {
    let early: Vec<_> = events.by_ref().take(PUTS as usize / 4).try_collect().await?;
    println!("stopping a server after {:?}", early.last());
    let (rest, ()) = tokio::join!(events.try_collect::<Vec<_>>(), server.shutdown());
    println!("its watch has ended with {:?}", rest?.last());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    // Across hosts, both ends would read the same random bytes from a file.
    let mut secret = [0; 32];
    getrandom::fill(&mut secret)?;
    let endpoint = Endpoint::builder().secret(Secret::new(secret)?).build()?;
    let database = Database { entries: Arc::default(), events: broadcast::Sender::new(4096) };
    let first = serve(&endpoint, &database).await?;
    let second = serve(&endpoint, &database).await?;

    let addresses = [first.local_addr(), second.local_addr()];
    let anonymous = endpoint.client(addresses).spread().connect().await?;
    anonymous.watch().any(|state| future::ready(state == Connectivity::Ready(2))).await;
    let info = anonymous.info().await?;
    println!("connected over {}; sealed: {}", info.path, info.sealing);
    let refused = StoreClient::new(anonymous.clone()).scan(String::new()).await.err();
    assert_eq!(refused.and_then(|error| error.refusal()), Some(Denied::NoToken));

    let connection = anonymous.with_interceptor(|mut call, next| {
        call.set_metadata("authorization", LOADERS_TOKEN);
        next.run(call)
    });
    let store = StoreClient::new(connection.clone());
    let to_first = StoreClient::new(endpoint.connect(first.local_addr()).await?);
    let events = to_first.with_metadata("authorization", LOADERS_TOKEN).watch().await?;
    let next_key = AtomicU64::new(0);
    let writers = future::try_join_all((0..WRITERS).map(|_| write(&store, &next_key)));
    tokio::try_join!(writers, stop_under_load(first, events))?;

    let scanned: Vec<_> = store.scan("load/".into()).await?.try_collect().await?;
    assert_eq!(scanned.len() as u64, PUTS);
    println!("{PUTS} puts, and none has failed; now {:?}", connection.state());

    // Filled in registered memory, so that RDMA sends it without a copy.
    let mut value = endpoint.buffer(1 << 20);
    value.resize(1 << 20, b'v');
    store.put("large".into(), Entry { value: value.freeze(), labels: ().into() }).await?;
    let patient =
        StoreClient::new(connection.with_retries(3).with_timeout(Duration::from_secs(10)));
    for key in ["large", "absent"] {
        match patient.get(key.into()).await {
            Ok(entry) => println!("{key}: {} bytes", entry.value.len()),
            Err(CallError::Service(error)) => println!("{key}: {error}"),
            Err(other) => return Err(other.into()),
        }
    }

    store.log("the client is done".into()).await?;
    connection.flush().await;
    second.shutdown().await;
    Ok(())
}

#[test]
fn it_runs_with_no_failed_call() -> Result<(), Failure> {
    main()
}
