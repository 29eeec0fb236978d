//! Real verbs between three guests. Run them with `integration/test`.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

/// Declares tests that get a freshly reset lab.
macro_rules! lab_tests {
    ($(async fn $name:ident($lab:ident: $type:ty $(,)?) $body:block)*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs the lab: run integration/test"]
        async fn $name() {
            let $lab = <$type>::reset().await;
            let limit = 3 * verbline_integration::PATIENCE;
            tokio::time::timeout(limit, async { $body }).await.expect("the test hangs");
        }
    )*};
}

mod churn;
mod emulator;
mod faults;
mod file_system;
mod host;
mod launch;
mod paths;
mod ports;
mod rails;
mod seals;

use verbline_integration::{Host, PATIENCE, Process, assert_mentions, random_bytes};
use verbline_rpc::{Bulk, Connection, Endpoint, Error, ErrorKind, RdmaPath};

/// The second guest's server, by the control network: TCP then works whatever befalls RDMA.
const SERVER: &str = "203.0.113.2:9000";

async fn start_server(guest: &Host, settings: &str) -> Process {
    guest.serve(format!("lab-server {settings}")).await
}

fn drop_on_input(packets: &str) -> String {
    format!(
        "nft -f - <<<'table inet fault {{ chain input {{ type filter hook input priority 0; \
         {packets} drop; }}; }}'"
    )
}

#[track_caller]
fn assert_diagnosis(error: &Error, kind: ErrorKind, facts: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(error, facts);
}

async fn echo(connection: &Connection, size: usize) -> Result<(), Error> {
    let sent = Bulk::from(random_bytes(size));
    assert!(
        connection.with_timeout(PATIENCE).ping(sent.clone()).await? == sent,
        "wrong bytes came back"
    );
    Ok(())
}

/// Connects, checks that a large value passes, and returns the path that it took.
async fn working_path(endpoint: &Endpoint) -> RdmaPath {
    let connection = endpoint.connect(SERVER).await.unwrap();
    echo(&connection, 100_000).await.unwrap();
    connection.info().await.unwrap().path.rdma().unwrap().clone()
}
