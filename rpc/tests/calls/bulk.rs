//! What only RDMA has: the pool, the bulk path, and the count of work requests.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use verbline_rpc::Streaming;

use crate::fixture::*;
use crate::lifecycle::RemoteServer;

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn a_server_that_keeps_ten_times_its_pool_still_uses_the_bulk_path() {
    const POOL: usize = 4;
    let pair = Setup::pool_of(POOL).start().await;
    let values: Vec<_> = (0..10 * POOL).map(|index| random_bulk(MIB - index)).collect();
    let mut kept_in_pool = 0;
    for value in &values {
        kept_in_pool += usize::from(pair.client.keep(value.clone()).await.unwrap());
    }
    let stats = pair.serving.stats();
    assert_eq!(
        stats.traffic.bulk_bytes_received,
        values.iter().map(|value| value.len() as u64).sum::<u64>()
    );
    assert_eq!((stats.traffic.bulk_declines, kept_in_pool), (0, POOL / 2));
    assert!(stats.pool_bytes <= POOL * MIB);
    assert_eq!(*pair.handler.kept.lock(), values);
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn a_value_in_registered_memory_is_never_copied_and_never_shows_old_bytes() {
    let pair = Setup::pool_of(4).start().await;
    let mut buffer = pair.calling.buffer(MIB);
    buffer.extend_from_slice(&random_bulk(MIB));
    let value = buffer.freeze().slice(5..);
    let echoed = pair.client.echo(value.clone()).await.unwrap();
    assert!(
        value.is_registered() && echoed.is_registered() && echoed == random_bulk(MIB).slice(5..)
    );
    assert_eq!(
        [&pair.calling, &pair.serving].map(|end| end.stats().traffic.bulk_bytes_copied),
        [0, 0]
    );
    assert!(
        !pair.calling.buffer(MIB).freeze().is_registered(),
        "the application holds half of the pool"
    );

    drop(echoed);
    let mut reused = pair.calling.buffer(MIB);
    assert!(reused.is_empty());
    reused.resize(MIB, 0);
    assert!(reused.iter().all(|&byte| byte == 0));
    reused.extend_from_slice(b"outgrown");
    assert!(reused.ends_with(b"\0outgrown") && !reused.freeze().is_registered());
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn a_receiver_with_no_buffer_declines_and_the_value_still_arrives() {
    let pair = Setup::pool_of(0).start().await;
    let roomy = Setup::RDMA.builder().build().unwrap();
    let client = SubjectClient::new(roomy.connect(pair.server.local_addr()).await.unwrap())
        .with_timeout(PATIENCE);
    let value = random_bulk(2 * MIB + 1);
    assert_eq!(client.echo(value.clone()).await.unwrap(), value);
    let traffic = roomy.stats().traffic;
    assert_eq!(
        (traffic.bulk_declines, traffic.bulk_bytes_sent, traffic.bulk_bytes_received),
        (3, 0, 0)
    );
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn a_small_call_posts_one_send_each_way_and_registers_nothing() {
    let pair = Setup::RDMA.start().await;
    let regions = pair.calling.stats().regions;
    for _ in 0..200 {
        pair.client.echo(random_bulk(64)).await.unwrap();
    }
    for stats in [pair.calling.stats(), pair.serving.stats()] {
        assert_eq!(
            (stats.traffic.sends, stats.traffic.credit_messages, stats.regions),
            (200, 0, regions)
        );
    }
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn sixty_four_calls_queued_together_take_at_most_eight_sends_each_way() {
    let pair = Setup::pool_of(0).start().await;
    // Answers also leave when they have waited too long, which in an emulator is soon. A paused
    // clock stands still for as long as a blocking task runs.
    let (_running, ended) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || ended.recv());
    tokio::time::pause();
    let calls = (0..64).map(|_| {
        let client = pair.client.clone();
        async move { client.echo(random_bulk(64)).await.unwrap() }
    });
    calls.collect::<tokio::task::JoinSet<_>>().join_all().await;
    let sends = [&pair.calling, &pair.serving].map(|end| end.stats().traffic.sends);
    assert!(sends.iter().all(|&sends| sends <= 8), "{sends:?}");
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn polling_finds_replies_while_it_is_on_and_sleep_takes_over_after_it() {
    const SPIN: Duration = Duration::from_millis(500);
    for spin in [Duration::ZERO, SPIN] {
        let serving = Setup::RDMA.builder().spin(Duration::ZERO).build().unwrap();
        let handler = Handler::new();
        let server = serve(&serving, &handler, "127.0.0.1:0").await;
        let calling = Setup::RDMA.builder().spin(spin).build().unwrap();
        let client = SubjectClient::new(calling.connect(server.local_addr()).await.unwrap());
        for _ in 0..20 {
            assert_eq!(client.echo(random_bulk(64)).await.unwrap(), random_bulk(64));
        }
        let polled = || calling.stats().traffic.polled_receives;
        assert_eq!(polled() > 0, spin == SPIN);

        let late_reply = async {
            tokio::time::sleep(SPIN + SPIN / 2).await;
            handler.gate.add_permits(1);
        };
        assert_eq!(tokio::join!(client.hold(1), late_reply).0, Ok(1));
    }
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn a_bulk_in_an_item_is_never_copied() {
    let pair = Setup::RDMA.start().await;
    let registered = |size| {
        let mut buffer = pair.calling.buffer(size);
        buffer.extend_from_slice(&random_bulk(size));
        buffer.freeze()
    };
    let sizes = [MIB, 40_000, MIB / 2];
    let sent: Vec<_> = (0..).zip(sizes.map(registered)).collect();
    let mirrored = pair.flows.mirror(Streaming::new(stream::iter(sent.clone()))).await.unwrap();
    assert_eq!(mirrored.map(Result::unwrap).collect::<Vec<_>>().await, sent);
    for traffic in [&pair.calling, &pair.serving].map(|end| end.stats().traffic) {
        let total = sizes.iter().sum::<usize>() as u64;
        assert_eq!((traffic.bulk_bytes_sent, traffic.bulk_bytes_copied), (total, 0));
    }
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn values_pin_what_they_need_and_the_pool_keeps_a_little_ahead() {
    const SIZE: usize = 32 << 10;
    let pair = Setup::RDMA.start().await;
    for _ in 0..160 {
        assert!(pair.client.keep(random_bulk(SIZE)).await.unwrap());
    }
    // Five chunks are full, and the slab that has the two spare ones comes without being asked for.
    until(|| pair.serving.stats().pool_bytes >= 7 * MIB).await;
    assert_eq!(pair.serving.stats().pool_bytes, 10 * MIB);

    let barely_filled = std::iter::repeat_with(|| {
        let mut buffer = pair.calling.buffer(MIB);
        buffer.resize(SIZE, 0);
        buffer.freeze()
    });
    let kept: Vec<_> = barely_filled.take(3).collect();
    let beside: Vec<_> = (0..90).map(|_| pair.calling.buffer(SIZE)).collect();
    assert!(kept.iter().all(verbline_rpc::Bulk::is_registered) && beside.len() == 90);
    assert!(pair.calling.stats().pool_bytes <= 6 * MIB);
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn the_bulk_window_counts_bytes() {
    for (size, expected) in [(32 << 10, 32), (MIB / 4, 16), (MIB, 4)] {
        let remote = RemoteServer::start(Setup::RDMA).await;
        let (calling, client) = remote.connect(Setup::RDMA).await;
        // The server answers no offer, so each piece that has been staged is in the window.
        let thaw = remote.freeze().await;
        let staged = || calling.stats().traffic.bulk_bytes_copied as usize / size;
        let values = vec![Some(Nested::Value(random_bulk(size))); 40];
        let nested = Nested::Named([(String::new(), values)].into());
        let probes_have_gone = async {
            until(|| staged() >= expected).await;
            let sends = calling.stats().traffic.sends;
            until(|| calling.stats().traffic.sends > sends).await;
        };
        tokio::select! {
            echoed = client.echo_nested(random_bulk(0), nested) => panic!("{echoed:?}"),
            () = probes_have_gone => assert_eq!(staged(), expected),
        }
        drop(thaw);
    }
}
