//! Two versions of one evolvable service.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use verbline_rpc::{Bulk, Connection, ErrorKind, Server, Service, Streaming};

use crate::fixture::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct OldEntry {
    #[serde(default)]
    preview: Option<Bulk>,
    data: Bulk,
    version: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct NewEntry {
    version: u64,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    labels: Value,
    data: Bulk,
}

#[verbline_rpc::service(name = "store", evolvable)]
trait Old {
    async fn put(&self, key: String, entry: OldEntry) -> (String, OldEntry);
    async fn pass(&self, entries: Streaming<OldEntry>) -> Streaming<OldEntry>;
}

#[verbline_rpc::service(name = "store", evolvable)]
trait New {
    async fn put(
        &self,
        entry: NewEntry,
        #[rpc(default)] copies: u8,
        #[rpc(name = "key")] name: String,
        owner: Option<String>,
    ) -> (String, NewEntry);
    async fn pass(
        &self,
        progress: Option<Streaming<u8>>,
        entries: Streaming<NewEntry>,
    ) -> Streaming<NewEntry>;
}

#[verbline_rpc::service(name = "store")]
trait Plain {
    async fn put(&self, key: String);
}

impl Old for () {
    async fn put(&self, key: String, entry: OldEntry) -> (String, OldEntry) {
        (key, entry)
    }

    async fn pass(&self, entries: Streaming<OldEntry>) -> Streaming<OldEntry> {
        Streaming::try_new(entries)
    }
}

impl New for () {
    async fn put(
        &self,
        entry: NewEntry,
        copies: u8,
        name: String,
        owner: Option<String>,
    ) -> (String, NewEntry) {
        (format!("{name} {copies} {owner:?}"), entry)
    }

    async fn pass(
        &self,
        _: Option<Streaming<u8>>,
        entries: Streaming<NewEntry>,
    ) -> Streaming<NewEntry> {
        Streaming::try_new(entries)
    }
}

async fn connect(setup: Setup, service: impl Service) -> (Server, Connection) {
    let server = setup.builder().build().unwrap().server().add(service);
    let server = server.bind(own_address()).await.unwrap();
    let connection = setup.builder().build().unwrap().connect(server.local_addr()).await.unwrap();
    (server, connection.with_timeout(PATIENCE))
}

fn new_entry(labels: Value) -> NewEntry {
    NewEntry { version: 3, labels, data: random_bulk(50_000) }
}

pub async fn an_older_and_a_newer_end_work_in_both_directions(setup: Setup) {
    let old =
        OldEntry { preview: Some(random_bulk(40_000)), data: random_bulk(50_000), version: 3 };
    let new = new_entry(json!({"a": [1, null]}));

    let (_server, to_new) = connect(setup, NewServer::new(())).await;
    let reply = OldClient::new(to_new.clone()).put("k".into(), old.clone()).await;
    assert_eq!(reply, Ok(("k 0 None".into(), OldEntry { preview: None, ..old })));
    let reply = NewClient::new(to_new).put(new.clone(), 2, "k".into(), Some("me".into())).await;
    assert_eq!(reply, Ok(("k 2 Some(\"me\")".into(), new.clone())));

    let (_server, to_old) = connect(setup, OldServer::new(())).await;
    let client = NewClient::new(to_old.clone());
    let reply = client.put(new.clone(), 2, "k".into(), None).await;
    assert_eq!(reply, Ok(("k".into(), new_entry(Value::Null))));
    let too_late = client.put(NewEntry { version: 1 << 32, ..new }, 2, "k".into(), None).await;
    assert_fails(too_late, ErrorKind::BadMessage, false, &["in `entry`: in `version`", "u32"]);
    let plain = PlainClient::new(to_old).put("k".into()).await;
    assert_fails(plain, ErrorKind::BadMessage, false, &["evolvable only at the receiver"]);
}

pub async fn streams_evolve_too_and_one_that_is_not_wanted_is_dropped(setup: Setup) {
    let (_server, to_old) = connect(setup, OldServer::new(())).await;
    let source = Arc::new(());
    let held = Arc::clone(&source);
    let progress = Streaming::new(stream::repeat_with(move || Arc::strong_count(&held) as u8));
    let entries = Streaming::new(stream::repeat(new_entry(json!("label"))).take(3));
    let passed = NewClient::new(to_old).pass(Some(progress), entries).await.unwrap();
    assert_eq!(passed.collect::<Vec<_>>().await, vec![Ok(new_entry(Value::Null)); 3]);
    until(|| Arc::strong_count(&source) == 1).await;
}
