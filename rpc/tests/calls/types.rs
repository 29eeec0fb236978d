//! How the library's types and the macro fit in with other code.

use std::io::{self, Write};

use bytes::BufMut;
use serde::{Deserialize, Serialize};
use verbline_rpc::{CallError, Endpoint, Error, ErrorKind};

use crate::fixture::{Setup, random_bulk};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct SearchResult(u8);

type Outcome<T> = Result<T, String>;

/// As a crate that passes the library on to its own users would.
mod facade {
    pub use verbline_rpc as rpc;
}

#[verbline_rpc::service(name = "named", evolvable, crate = "facade::rpc")]
trait Named {
    #[rpc(infallible)]
    async fn search(&self) -> SearchResult;
    #[rpc(fallible)]
    async fn open(&self) -> Outcome<u8>;
}

impl Named for () {
    async fn search(&self) -> SearchResult {
        SearchResult(1)
    }

    async fn open(&self) -> Outcome<u8> {
        Err("closed".into())
    }
}

#[tokio::test]
async fn a_reply_can_be_declared_a_result_or_not_whatever_its_name() {
    let endpoint = Endpoint::builder().build().unwrap();
    let server = endpoint.server().add(NamedServer::new(())).in_memory().unwrap();
    let client = NamedClient::new(server.connect_in_memory());
    assert_eq!(client.search().await, Ok(SearchResult(1)));
    assert_eq!(client.open().await, Err(CallError::Service("closed".into())));

    server.shutdown().await;
    let error = io::Error::from(client.search().await.unwrap_err());
    assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    assert_eq!(error.downcast::<Error>().unwrap().kind(), ErrorKind::Unreachable);
}

/// Returns whether it was still in registered memory when it was exactly full.
fn fill_and_outgrow(endpoint: &Endpoint) -> bool {
    let wanted = random_bulk(300_000);
    [65_536, wanted.len()].map(|length| {
        let mut buffer = endpoint.buffer(65_536);
        buffer.put_u8(wanted[0]);
        buffer.write_all(&wanted[1..1000]).unwrap();
        // Any other `BufMut` passes through the chunks.
        let mut rest = &wanted[1000..length];
        while !rest.is_empty() {
            let mut limited = (&mut buffer).limit(7001);
            let count = rest.len().min(7001);
            limited.put_slice(rest.split_off(..count).unwrap());
        }
        let value = buffer.freeze();
        assert!(value == wanted.slice(..length));
        value.is_registered()
    })[0]
}

#[test]
fn a_buffer_on_the_heap_is_a_buf_mut_and_a_writer() {
    assert!(!fill_and_outgrow(&Endpoint::builder().build().unwrap()));
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn a_registered_buffer_is_a_buf_mut_and_a_writer() {
    assert!(fill_and_outgrow(&Setup::RDMA.start().await.calling));
}
