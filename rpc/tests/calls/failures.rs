//! Calls that fail, each alone and with a typed error.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use verbline_rpc::{CallError, ErrorKind};

use crate::fixture::*;

/// The service as a client of another version might define it.
#[verbline_rpc::service(name = "test")]
#[allow(dead_code, reason = "only its client is used")]
trait Mismatched {
    async fn added_later(&self, value: verbline_rpc::Bulk);
    async fn halve(&self, number: u32, extra: u8);
    async fn echo_text(&self);
    async fn count_kept(&self);
    async fn hold(&self, tag: i32) -> u32;
    async fn produce(&self, size: usize) -> verbline_rpc::Bulk;
    #[rpc(name = "echo")]
    async fn repeat(&self, #[rpc(name = "value")] text: verbline_rpc::Bulk) -> verbline_rpc::Bulk;
    async fn echo_nested(&self, first: verbline_rpc::Bulk, variant: u8);
}

pub async fn a_services_own_error_stays_apart(setup: Setup) {
    let pair = setup.start().await;
    assert_eq!(pair.client.halve(7).await, Err(CallError::Service(Odd(7))));
}

pub async fn a_missed_deadline_may_have_run_and_cancels_the_handler(setup: Setup) {
    let pair = setup.start().await;
    // On a slow machine the deadline can pass before the handler starts.
    let mut timeout = Duration::from_millis(50);
    while pair.handler.started() == 0 {
        timeout *= 2;
        let result = pair.client.with_timeout(timeout).hold(1).await;
        assert_fails(
            result,
            ErrorKind::DeadlineExceeded,
            true,
            &["test.hold", &format!("{timeout:?}")],
        );
    }
    // A handler that does not watch for cancellation runs to its end.
    pair.handler.gate.add_permits(10);
    until(|| pair.handler.ended() == pair.handler.started()).await;

    let before = pair.handler.started();
    tokio::select! {
        _ = pair.client.hold_until_cancelled() => panic!("the call ended by itself"),
        () = until(|| pair.handler.started() > before) => {}
    }
    until(|| pair.handler.ended() > before).await;
    pair.assert_unharmed().await;
}

pub async fn cancelling_during_a_bulk_transfer_frees_everything(setup: Setup) {
    // A window with room for one large call: any leak would stop the next.
    let pair = setup
        .start_with(|limits| {
            (limits.message_size, limits.buffered_bytes, limits.calls_in_flight) =
                (100 * MIB, 100 * MIB, 1)
        })
        .await;
    let moved = || {
        let traffic = pair.calling.stats().traffic;
        traffic.frame_bytes_sent
            + traffic.frame_bytes_received
            + traffic.bulk_bytes_sent
            + traffic.bulk_bytes_received
    };
    let large = verbline_rpc::Bulk::from(vec![0; 99 * MIB]);
    for distance in [1, 100_000, 2 * MIB as u64] {
        for towards_server in [true, false] {
            let start = moved();
            let call = async {
                if towards_server {
                    pair.client.echo(large.clone()).await
                } else {
                    pair.client.produce(large.len()).await
                }
            };
            tokio::select! {
                biased;
                () = until(|| moved() >= start + distance) => {}
                result = call => panic!("the call was not cancelled: {result:?}"),
            }
            let value = random_bulk(200_000);
            assert_eq!(pair.client.echo(value.clone()).await.unwrap(), value);
        }
    }
    pair.assert_unharmed().await;
}

pub async fn a_panic_fails_only_its_own_call(setup: Setup) {
    let pair = setup.start().await;
    let beside = async {
        until(|| pair.handler.started() == 1).await;
        assert_fails(
            pair.client.blow_up().await,
            ErrorKind::HandlerPanicked,
            true,
            &["test.panic"],
        );
        pair.handler.gate.add_permits(1);
    };
    assert_eq!(tokio::join!(pair.client.hold(1), beside).0, Ok(1));
    pair.assert_unharmed().await;
}

pub async fn an_unknown_method_fails_only_its_own_call(setup: Setup) {
    let pair = setup.start().await;
    let newer = MismatchedClient::new(pair.client.connection().clone());
    for size in [0, 3 * MIB] {
        assert_fails(
            newer.added_later(random_bulk(size)).await,
            ErrorKind::UnknownMethod,
            false,
            &["no method test.added_later"],
        );
    }
    pair.assert_unharmed().await;
}

pub async fn mismatched_types_fail_only_their_own_call(setup: Setup) {
    let pair = setup.start().await;
    let other = MismatchedClient::new(pair.client.connection().clone());
    assert_fails(
        other.halve(2, 0).await,
        ErrorKind::BadMessage,
        false,
        &["test.halve", "1 trailing bytes"],
    );
    assert_fails(
        other.echo_text().await,
        ErrorKind::BadMessage,
        false,
        &["test.echo_text", "missing"],
    );
    assert_fails(
        other.echo_nested(random_bulk(1), 9).await,
        ErrorKind::BadMessage,
        false,
        &["test.echo_nested", "variant"],
    );
    assert_fails(
        other.count_kept().await,
        ErrorKind::BadMessage,
        true,
        &["reply of test.count_kept", "trailing"],
    );

    let misread = ["another value than was sent"];
    assert_fails(other.hold(1).await, ErrorKind::BadMessage, false, &misread);
    assert_fails(other.produce(1).await, ErrorKind::BadMessage, false, &misread);
    assert_eq!(pair.handler.started(), 0);
    assert_eq!(other.repeat(random_bulk(3)).await, Ok(random_bulk(3)));

    let deep = (0..40).fold(Nested::Value(random_bulk(0)), |inner, _| {
        Nested::Named([(String::new(), vec![Some(inner)])].into())
    });
    assert_fails(
        pair.client.echo_nested(random_bulk(0), deep).await,
        ErrorKind::BadMessage,
        false,
        &["ipc.limits.nesting"],
    );
    pair.assert_unharmed().await;
}

pub async fn messages_over_the_limit_are_refused(setup: Setup) {
    let pair = setup.start_with(|limits| limits.message_size = MIB).await;
    assert_fails(
        pair.client.echo(random_bulk(MIB)).await,
        ErrorKind::TooLarge,
        false,
        &["1 MiB", "ipc.limits.message-size"],
    );
    assert_fails(
        pair.client.produce(MIB).await,
        ErrorKind::TooLarge,
        true,
        &["test.produce", "reply"],
    );
    assert_eq!(pair.client.echo(random_bulk(MIB - 1)).await.unwrap().len(), MIB - 1);
    pair.assert_unharmed().await;
}

#[tokio::test]
async fn an_observer_hears_of_each_call_and_whether_it_failed() {
    let endpoint = Setup::TCP.builder().build().unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&seen);
    let server = endpoint.server().add(SubjectServer::from_arc(Handler::new()));
    let server = server.observe(move |call| shared.lock().push((call.method, call.failed)));
    let server = server.bind("127.0.0.1:0").await.unwrap();
    let connection = endpoint.connect_lazy(server.local_addr());
    let client = SubjectClient::new(connection.clone());
    let other = MismatchedClient::new(connection);
    assert!(client.halve(2).await.is_ok() && client.halve(3).await.is_err());
    assert!(client.blow_up().await.is_err() && other.added_later(Vec::new().into()).await.is_err());
    assert_eq!(
        *seen.lock(),
        [("test.halve", false), ("test.halve", true), ("test.panic", true), ("unknown", true)]
    );
}
