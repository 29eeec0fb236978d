//! A server and a client that are joined in memory, on a paused clock.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::Instant;
use verbline_rpc::{Endpoint, ErrorKind, Path};

use crate::fixture::*;
use crate::flows::{FlowsClient, Then};

#[tokio::test(start_paused = true)]
async fn calls_streams_and_deadlines_work_with_no_socket_on_a_paused_clock() {
    let handler = Handler::new();
    let server = services(&Endpoint::builder().build().unwrap(), &handler).in_memory().unwrap();
    let client = SubjectClient::new(server.connect_in_memory());
    assert!(matches!(client.connection().info().await.unwrap().path, Path::Memory));
    assert_eq!(client.echo(random_bulk(3 * MIB)).await.unwrap(), random_bulk(3 * MIB));

    let start = Instant::now();
    assert_fails(client.hold_until_cancelled().await, ErrorKind::DeadlineExceeded, true, &["30s"]);
    assert_eq!(start.elapsed().as_secs(), 30);

    let flows = FlowsClient::new(client.connection().clone());
    let mut numbers = flows.count(100_000, Then::End).await.unwrap();
    assert_eq!(numbers.next().await, Some(Ok(0)));
    tokio::time::sleep(Duration::from_secs(7 * 86_400)).await;
    assert_eq!(numbers.filter_map(async |number| number.ok()).count().await, 99_999);

    server.shutdown().await;
    assert_fails(client.hold(1).await, ErrorKind::Unreachable, false, &["has stopped"]);
}
