//! Calls that succeed: sizes, numbers and order.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::task::JoinSet;
use verbline_rpc::{Bulk, ErrorKind, Limits};

use crate::fixture::*;
use crate::lifecycle::RemoteServer;

pub async fn every_size_around_each_threshold_comes_back_unchanged(setup: Setup) {
    let pair = setup.start().await;
    // Headers shift the limits of an inline send and of a buffer, so those are swept.
    let swept = (0..=260).chain(3940..=4100).chain(8140..=8200);
    // The bulk threshold, a TCP frame, a pool buffer, and more pieces than are in flight.
    let exact = [32 << 10, 64 << 10, MIB].into_iter().flat_map(|size| [size - 1, size, size + 1]);
    for size in swept.chain(exact).chain([5 * MIB + 1]) {
        let value = random_bulk(size);
        assert_eq!(pair.client.echo(value.clone()).await.unwrap(), value, "{size} bytes");
    }
    for size in [70_000, MIB + 9] {
        let text: String = ('a'..='w').cycle().take(size).collect();
        assert!(pair.client.echo_text(text.clone()).await.unwrap() == text, "{size} letters");
    }
}

pub async fn a_very_large_value_comes_back_unchanged(setup: Setup) {
    let pair = setup.start().await;
    let is_rdma = setup.transport == verbline_rpc::Transport::Rdma;
    // The lab's emulator takes a second to seal each mebibyte.
    let is_slow = is_rdma && setup.sealing != verbline_rpc::Sealing::None;
    let value = random_bulk(if is_slow { 8 * MIB } else { 64 * MIB });
    assert_eq!(pair.client.echo(value.clone()).await.unwrap(), value);
    let traffic = pair.calling.stats().traffic;
    let has_bulk_path = is_rdma && setup.pool != Some(0);
    assert_eq!(
        traffic.bulk_bytes_sent,
        if has_bulk_path { value.len() as u64 } else { 0 },
        "{traffic:?}"
    );
}

pub async fn bulk_values_may_stand_anywhere_in_a_message(setup: Setup) {
    let pair = setup.start().await;
    let values = [0, 40_000, 9, 300_000, 33_000].map(|size| Some(Nested::Value(random_bulk(size))));
    let nested = Nested::Named([("a".into(), values.to_vec()), ("b".into(), vec![None])].into());
    let first = random_bulk(50_000);
    assert_eq!(
        pair.client.echo_nested(first.clone(), nested.clone()).await.unwrap(),
        (nested, first)
    );
}

fn hold_many(pair: &Pair, count: u32) -> JoinSet<()> {
    let calls = (0..count).map(|tag| {
        let client = pair.client.clone();
        async move { assert_eq!(client.hold(tag).await.unwrap(), tag) }
    });
    calls.collect()
}

pub async fn a_thousand_calls_run_at_once(setup: Setup) {
    let pair = setup.start().await;
    let calls = hold_many(&pair, 1000);
    until(|| pair.handler.started() == 1000).await;
    assert_eq!(pair.handler.ended(), 0);
    pair.handler.gate.add_permits(1000);
    calls.join_all().await;
    pair.assert_unharmed().await;
}

pub async fn a_slow_handler_does_not_hold_up_fast_ones(setup: Setup) {
    let pair = setup.start().await;
    let slow = hold_many(&pair, 1);
    until(|| pair.handler.started() == 1).await;
    for number in 0..50 {
        assert_eq!(pair.client.halve(2 * number).await, Ok(number));
    }
    assert_eq!(pair.handler.ended(), 0);
    pair.handler.gate.add_permits(1);
    slow.join_all().await;
}

pub async fn a_handler_that_keeps_its_thread_holds_up_no_call_that_came_with_it(setup: Setup) {
    let pair = setup.start().await;
    let address = pair.server.local_addr();
    let handler = Arc::clone(&pair.handler);
    // On a thread of its own, the client puts most calls of a round into one send.
    let rounds = async move {
        let client =
            SubjectClient::new(setup.builder().build().unwrap().connect(address).await.unwrap());
        for (earlier, later) in [(0, 3), (3, 0), (40, 40)] {
            let quick = |count| try_join_all((0..count).map(|_| client.count_kept()));
            let answered = AtomicUsize::new(0);
            let release_after = async |count| {
                quick(count).await.unwrap();
                if answered.fetch_add(1, Ordering::SeqCst) == 1 {
                    handler.thread_gate.0.send(()).unwrap();
                }
            };
            let (_, blocked, _) = tokio::join!(biased; release_after(earlier), client.keep_thread(), release_after(later));
            blocked.unwrap();
        }
    };
    // If the worker that watched the sockets and timers is kept, tokio has no other watch them
    // until it is roused. So this must not run on the server's runtime.
    let serving = tokio::runtime::Handle::current();
    let rouse = async move {
        let mut ticks = tokio::time::interval(Duration::from_millis(1));
        loop {
            ticks.tick().await;
            serving.spawn(async {});
        }
    };
    let calling = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.spawn(rouse);
        runtime.block_on(rounds)
    };
    tokio::task::spawn_blocking(calling).await.unwrap();
}

pub async fn a_small_call_passes_a_large_one(setup: Setup) {
    // Sends take turns between fragments and new calls, so both orders are tried.
    for earlier_calls in 0..2 {
        race_small_call_against_large(setup, earlier_calls).await;
    }
}

async fn race_small_call_against_large(setup: Setup, earlier_calls: u64) {
    let remote = RemoteServer::start(setup).await;
    let (calling, client) = remote.connect(setup).await;
    for _ in 0..earlier_calls {
        client.count_kept().await.unwrap();
    }
    // The server reads nothing until both calls are queued, the large one first.
    let thaw = remote.freeze().await;
    let release = async {
        until(|| calling.stats().traffic.calls == earlier_calls + 2).await;
        drop(thaw);
    };
    let small = async {
        until(|| calling.stats().traffic.calls > earlier_calls).await;
        client.count_kept().await
    };
    let large = async {
        client.keep(vec![0; 100 * MIB].into()).await.unwrap();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = large => {}
        (kept, ()) = async { tokio::join!(small, release) } => assert_eq!(kept, Ok(0)),
    }
}

pub async fn a_fast_sender_never_overruns_a_slow_receiver(setup: Setup) {
    let remote = RemoteServer::start(setup).await;
    let (calling, client) = remote.connect(setup).await;
    // The server's only thread stops, so that nothing there reposts a receive.
    let thaw = remote.freeze().await;
    let calls = (0..200).map(|index| {
        let client = client.clone();
        let value = random_bulk(3000 + index);
        async move { assert_eq!(client.echo(value.clone()).await.unwrap(), value) }
    });
    let calls: JoinSet<_> = calls.collect();
    let over_tcp = setup.transport == verbline_rpc::Transport::Tcp;
    until(|| {
        if over_tcp {
            calling.stats().traffic.calls == 200
        } else {
            calling.stats().traffic.credit_stalls > 0
        }
    })
    .await;
    drop(thaw);
    calls.join_all().await;
}

pub async fn callers_wait_for_a_full_window(setup: Setup) {
    let pair = setup.start_with(|limits| limits.calls_in_flight = 3).await;
    let calls = hold_many(&pair, 10);
    until(|| pair.handler.started() == 3).await;
    let late = pair.client.with_timeout(Duration::from_millis(50)).hold(99).await;
    assert_fails(late, ErrorKind::DeadlineExceeded, false, &["test.hold", "no room"]);
    assert_eq!(pair.handler.started(), 3);
    pair.handler.gate.add_permits(10);
    calls.join_all().await;
    pair.assert_unharmed().await;
}

pub async fn a_handler_sees_its_peer_deadline_and_metadata(setup: Setup) {
    let pair = setup.start().await;
    let client = pair
        .client
        .with_timeout(Duration::from_secs(1000))
        .with_metadata("trace", "old")
        .with_metadata("trace", "é1");
    let (peer, time_left, trace) = client.describe().await.unwrap();
    assert_eq!(peer, client.connection().info().await.unwrap().local_addr.to_string());
    assert!(
        (Duration::from_secs(900)..=Duration::from_secs(1000)).contains(&time_left),
        "{time_left:?}"
    );
    assert_eq!(trace.as_deref(), Some("é1"));
    assert_eq!(pair.client.with_timeout(Duration::MAX).describe().await.unwrap().2, None);
    // Longer than one send of RDMA's, as a JWT can be.
    let token = "t".repeat(16_000);
    assert!(client.with_metadata("trace", &token).describe().await.unwrap().2 == Some(token));
    assert_eq!(client.halve(2).await, Ok(1));
    assert_fails(
        client.with_metadata("big", &"x".repeat(16 << 10)).describe().await,
        ErrorKind::TooLarge,
        false,
        &["metadata"],
    );
}

pub async fn long_polls_do_not_lock_out_other_methods(setup: Setup) {
    let pair = setup.start().await;
    let polls = hold_many(&pair, 1100);
    until(|| pair.handler.started() == 1024).await;
    assert_eq!(pair.client.connection().ping("hello".into()).await, Ok("hello".into()));
    pair.assert_unharmed().await;
    assert_eq!(pair.handler.started(), 1024);
    pair.handler.gate.add_permits(1100);
    polls.join_all().await;
}

pub async fn replies_far_beyond_the_servers_buffers_all_arrive(setup: Setup) {
    const SIZE: usize = 200_000;
    let limit =
        |limits: &mut Limits| (limits.message_size, limits.buffered_bytes) = (SIZE + 1, SIZE + 1);
    let pair = setup.start_with(limit).await;
    pair.handler.kept.lock().push(random_bulk(SIZE));
    let shared = try_join_all((0..16).map(|_| pair.client.share_kept()));
    let open_gate = async {
        until(|| pair.handler.started() == 16).await;
        pair.handler.gate.add_permits(16);
    };
    assert_eq!(tokio::join!(shared, open_gate).0.unwrap(), vec![random_bulk(SIZE); 16]);
    let fresh = try_join_all((0..16).map(|_| pair.client.produce(SIZE))).await;
    assert_eq!(fresh.unwrap(), vec![Bulk::from(vec![5; SIZE]); 16]);
}

pub async fn an_inline_method_runs_in_the_connections_task_until_it_waits(setup: Setup) {
    let pair = setup.start().await;
    let client = &pair.client;
    assert_ne!(client.task().await.unwrap(), client.task_inline().await.unwrap());
    assert_eq!(client.task_inline().await.unwrap(), client.task_inline().await.unwrap());

    let beside = async {
        until(|| pair.handler.started() == 1).await;
        let panicked = client.blow_up_inline().await;
        assert_fails(panicked, ErrorKind::HandlerPanicked, true, &["test.blow_up_inline"]);
        pair.handler.gate.add_permits(1);
    };
    assert_eq!(tokio::join!(client.hold_inline(7), beside).0, Ok(7));
    pair.assert_unharmed().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn thirty_two_replies_of_sixty_four_mebibytes_all_arrive() {
    let pair = Setup::TCP.start().await;
    let calls = std::iter::repeat_n(pair.client.clone(), 32)
        .map(|client| async move { client.produce(64 * MIB).await.map(|value| value.len()) });
    assert_eq!(calls.collect::<JoinSet<_>>().join_all().await, vec![Ok(64 * MIB); 32]);
}
