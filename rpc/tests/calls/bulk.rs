//! What only RDMA has: the pool, the bulk path, and the count of work requests.

use std::time::Duration;

use crate::fixture::*;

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
        values.iter().map(|value| value.len() as u64).sum()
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
async fn calls_work_while_spinning_and_after_the_spin_has_given_way_to_sleep() {
    let endpoint = Setup::RDMA.builder().spin(Duration::from_millis(2)).build().unwrap();
    let server = serve(&endpoint, &Handler::new(), "127.0.0.1:0").await;
    let client = SubjectClient::new(endpoint.connect(server.local_addr()).await.unwrap());
    for pause in [0, 0, 20, 0, 20] {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        assert_eq!(client.echo(random_bulk(50_000)).await.unwrap(), random_bulk(50_000));
    }
}
