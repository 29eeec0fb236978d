//! Streams that end early. The reader always learns why, and the source is always dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use verbline_rpc::{Bulk, CallError, ErrorKind, Streaming};

use crate::fixture::*;
use crate::flows::{FlowsClient, Meter, Then};
use crate::lifecycle::RemoteServer;

/// The service as a client of another version might define it.
#[verbline_rpc::service(name = "flows")]
#[allow(dead_code, reason = "only its client is used")]
trait Mismatched {
    async fn count(&self, end: u64, then: Then) -> Streaming<i64>;
    async fn repeat(&self, size: usize);
    async fn sum(&self, values: Streaming<u64>) -> Result<u64, String>;
    async fn added_later(&self, numbers: Streaming<u64>);
}

/// Reads `items` items, and then an error that is the stream's last.
async fn assert_breaks<T: std::fmt::Debug>(
    stream: Streaming<T>,
    items: usize,
    kind: ErrorKind,
    facts: &[&str],
) {
    let mut all: Vec<_> = stream.collect().await;
    assert_fails(all.pop().expect("it looked like the end"), kind, true, facts);
    assert_eq!((all.len(), all.iter().all(Result::is_ok)), (items, true));
}

pub async fn dropping_the_reader_drops_the_source(setup: Setup) {
    let pair = setup.start().await;
    let plumber = &pair.handler.plumber;
    let mut busy = pair.flows.repeat(100_000).await.unwrap();
    let idle = pair.flows.count(0, Then::Wait).await.unwrap();
    busy.next().await.unwrap().unwrap();
    assert_eq!(plumber.meter.alive(), 2);
    drop((busy, idle));
    until(|| plumber.meter.alive() == 0).await;

    let uploads = Arc::new(Meter::default());
    pair.flows.stall(uploads.repeat(100_000), 1).await.unwrap();
    assert_eq!(uploads.alive(), 1);
    plumber.stalled.lock().clear();
    until(|| uploads.alive() == 0).await;
    pair.assert_unharmed().await;
}

pub async fn a_source_that_fails_or_panics_is_an_error_after_its_items(setup: Setup) {
    let pair = setup.start().await;
    for (then, cause) in [(Then::Fail, "the disk is gone"), (Then::Panic, "its source panicked")] {
        let numbers = pair.flows.count(1000, then).await.unwrap();
        assert_breaks(numbers, 1000, ErrorKind::SourceFailed, &["flows.count", cause]).await;

        let sum = pair.flows.sum(Arc::new(Meter::default()).count(1000, then)).await;
        assert!(matches!(&sum, Err(CallError::Service(text)) if text.contains(cause)), "{sum:?}");
    }
    assert_eq!(pair.handler.plumber.summed.load(Ordering::SeqCst), 2000);
    pair.assert_unharmed().await;
}

pub async fn an_item_that_cannot_cross_fails_only_its_own_stream(setup: Setup) {
    let pair = setup.start_with(|limits| limits.message_size = MIB).await;
    let largest = pair.flows.repeat(MIB - 1).await.unwrap().next().await;
    assert_eq!(largest.unwrap().unwrap().len(), MIB - 1);
    let too_large = pair.flows.repeat(MIB).await.unwrap();
    assert_breaks(too_large, 0, ErrorKind::TooLarge, &["ipc.limits.message-size"]).await;
    let nested = pair.flows.nest().await.unwrap();
    assert_breaks(nested, 0, ErrorKind::BadMessage, &["holds a stream"]).await;

    let other = MismatchedClient::new(pair.client.connection().clone());
    let signed = other.count(5, Then::Wait).await.unwrap();
    assert_breaks(signed, 0, ErrorKind::BadMessage, &["flows.count", "another value"]).await;
    until(|| pair.handler.plumber.meter.alive() == 0).await;
    pair.assert_unharmed().await;
}

pub async fn a_call_that_fails_drops_its_sources(setup: Setup) {
    let pair = setup.start().await;
    let other = MismatchedClient::new(pair.client.connection().clone());
    let uploads = Arc::new(Meter::default());
    let unknown = other.added_later(uploads.count(u64::MAX, Then::End)).await;
    assert_fails(unknown, ErrorKind::UnknownMethod, false, &[]);
    let renamed = other.sum(uploads.count(u64::MAX, Then::End)).await;
    assert!(matches!(renamed, Err(CallError::Rpc(error)) if error.kind() == ErrorKind::BadMessage));
    assert_fails(other.repeat(9).await, ErrorKind::BadMessage, true, &["1 streams too many"]);
    until(|| uploads.alive() + pair.handler.plumber.meter.alive() == 0).await;
    pair.assert_unharmed().await;
}

pub async fn an_upload_that_is_dropped_or_late_never_looks_finished(setup: Setup) {
    let pair = setup.start().await;
    let plumber = &pair.handler.plumber;
    let uploads = Arc::new(Meter::default());
    tokio::select! {
        sum = pair.flows.sum(uploads.count(3, Then::Wait)) => panic!("{sum:?}"),
        () = until(|| plumber.summed.load(Ordering::SeqCst) == 3) => {}
    }
    // On a slow machine the deadline can pass before the handler starts.
    let mut timeout = Duration::from_millis(50);
    while plumber.summed.load(Ordering::SeqCst) == 3 {
        timeout *= 2;
        let late = pair.flows.with_timeout(timeout).sum(uploads.count(3, Then::Wait)).await;
        assert!(
            matches!(late, Err(CallError::Rpc(error)) if error.kind() == ErrorKind::DeadlineExceeded)
        );
    }
    until(|| plumber.errors.lock().len() >= 2 && uploads.alive() == 0).await;
    for error in plumber.errors.lock().clone() {
        assert_fails::<()>(
            Err(error),
            ErrorKind::SourceFailed,
            true,
            &["flows.sum", "dropped its call"],
        );
    }
}

pub async fn a_killed_server_is_an_error_at_the_reader_and_drops_the_source(setup: Setup) {
    let remote = RemoteServer::start(setup).await;
    let (_, client) = remote.connect(setup).await;
    let flows = FlowsClient::new(client.connection().clone());
    let mut numbers = flows.count(1, Then::Wait).await.unwrap();
    assert_eq!(numbers.next().await, Some(Ok(0)));
    let uploads = Arc::new(Meter::default());
    flows.stall(uploads.repeat(10), 1).await.unwrap();
    drop(remote);
    let error = numbers.next().await.expect("it looked like the end");
    assert_fails(error, ErrorKind::ConnectionLost, true, &["flows.count", "without a goodbye"]);
    until(|| uploads.alive() == 0).await;
}

pub async fn a_killed_client_is_an_error_at_the_reader_and_drops_the_source(setup: Setup) {
    let pair = setup.start().await;
    let plumber = &pair.handler.plumber;
    let address = pair.server.local_addr();
    let client = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let kept = runtime.block_on(async {
            let flows = FlowsClient::new(setup.builder().build().unwrap().connect_lazy(address));
            let values = stream::iter([Bulk::new()]).chain(stream::pending());
            flows.stall(Streaming::new(values), 1).await.unwrap();
            (flows.count(0, Then::Wait).await.unwrap(), flows)
        });
        // Its tasks end with no goodbye, as those of a killed process do.
        drop(runtime);
        drop(kept);
    });
    client.await.unwrap();
    let upload = plumber.stalled.lock().pop().unwrap();
    let error = upload.collect::<Vec<_>>().await.pop().expect("it looked like the end");
    assert_fails(error, ErrorKind::ConnectionLost, true, &["flows.stall", "without a goodbye"]);
    until(|| plumber.meter.alive() == 0).await;
}

pub async fn shutdown_lets_a_stream_finish_and_breaks_one_that_outlasts_the_grace(setup: Setup) {
    let pair = setup.start().await;
    let numbers = pair.flows.count(5000, Then::End).await.unwrap();
    let ((), numbers) = tokio::join!(pair.server.shutdown(), numbers.collect::<Vec<_>>());
    assert_eq!(numbers, (0..5000).map(Ok).collect::<Vec<_>>());

    let pair = setup.start_with_grace(Duration::ZERO, |_| {}).await;
    let endless = pair.flows.count(0, Then::Wait).await.unwrap();
    pair.server.shutdown().await;
    assert_breaks(endless, 0, ErrorKind::ConnectionLost, &["shutting down"]).await;
    until(|| pair.handler.plumber.meter.alive() == 0).await;
}
