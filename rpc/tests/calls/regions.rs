//! Values that are sent from the application's own memory, and received into it.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use verbline_rpc::{Bulk, ErrorKind, Region, Streaming, Transport};

use crate::fixture::*;
use crate::lifecycle::RemoteServer;

const GUARD: u8 = 0xee;

fn region_of(length: usize) -> Region {
    Region::new(vec![GUARD; length])
}

async fn address_of(region: &Region) -> *const u8 {
    region.read().await.unwrap().as_ptr()
}

pub async fn a_reply_of_any_size_lands_in_its_slice_and_nowhere_else(setup: Setup) {
    let pair = setup.start().await;
    for size in [0, 1, 5000, (32 << 10) - 1, 32 << 10, MIB, 2 * MIB + 3] {
        let whole = region_of(size + 20);
        let slice = whole.slice(7..size + 17);
        let source = Region::new(random_bulk(size + 3).to_vec());
        let sent = source.slice(3..).read().await.unwrap();
        let echoed = pair.client.with_destination(&slice).echo(sent.clone()).await.unwrap();
        assert!(echoed == sent && (size == 0 || echoed.as_ptr() == address_of(&slice).await));
        let all = whole.read().await.unwrap();
        assert!(all[7..size + 7] == *sent, "{size}");
        assert!(all[..7].iter().chain(&all[size + 7..]).all(|&byte| byte == GUARD), "{size}");
    }
}

pub async fn several_values_follow_each_other_with_the_large_ones_first(setup: Setup) {
    let pair = setup.start().await;
    let [small, large, last] = [10, 40_000, 50_000].map(random_bulk);
    let values = [&small, &large].map(|value| Some(Nested::Value(value.clone())));
    let nested = Nested::Named([(String::new(), values.into())].into());
    let region = region_of(90_010);
    let client = pair.client.with_destination(&region);
    let reply = client.echo_nested(last.clone(), nested.clone()).await.unwrap();
    assert!(reply == (nested, last.clone()));
    assert!(*region.read().await.unwrap() == [&*large, &last, &small].concat());
}

pub async fn a_reply_that_does_not_fit_or_a_slice_that_is_held_fails_only_its_call(setup: Setup) {
    let pair = setup.start().await;
    for size in [100, 100_000] {
        let client = pair.client.with_destination(&region_of(size - 1));
        let facts = [&*format!("a value of {size} bytes"), &format!("has {} bytes", size - 1)];
        assert_fails(client.produce(size).await, ErrorKind::TooLarge, true, &facts);
    }
    let client = pair.client.with_destination(&region_of(10));
    let earlier = client.produce(10).await.unwrap();
    let impatient = client.with_timeout(Duration::from_millis(50));
    assert_fails(impatient.produce(10).await, ErrorKind::RegionHeld, false, &["earlier replies"]);
    drop(earlier);
    client.produce(10).await.unwrap();
    pair.assert_unharmed().await;
}

pub async fn items_land_in_the_slices_that_are_chosen_for_them(setup: Setup) {
    let pair = setup.start().await;
    let sizes = [MIB + 1, 10, 20, 40_000, 5000, 100_000, 3, 50_000, 60_000];
    let sent: Vec<_> = (0..).zip(sizes.map(random_bulk)).collect();
    let mut items = pair.flows.mirror(Streaming::new(stream::iter(sent.clone()))).await.unwrap();
    let region = region_of(2 * MIB);
    let mut start = 0;
    for item in sent {
        // This lets later ones run ahead.
        if item.0 == 5 {
            assert!(items.next().await.unwrap().unwrap() == item);
            continue;
        }
        let slice = region.slice(start..start + item.1.len());
        assert!(items.next_into(&slice).await.unwrap().unwrap() == item);
        assert!(slice.read().await.unwrap() == item.1, "{}", item.0);
        start += slice.len();
    }
    assert!(items.next_into(&region).await.is_none());
}

pub async fn a_read_of_an_item_may_be_dropped_at_any_point_and_begun_again(setup: Setup) {
    let pair = setup.start().await;
    let sent: Vec<_> = (0..4).map(|index| (index, random_bulk(300_000 + index as usize))).collect();
    let mut items = pair.flows.mirror(Streaming::new(stream::iter(sent.clone()))).await.unwrap();
    let region = region_of(MIB);
    assert!(items.next_into(&region).now_or_never().is_none());
    assert!(region.try_write().is_some(), "no item has begun, so the region is free");
    for item in sent {
        let received = loop {
            match tokio::time::timeout(Duration::from_micros(1), items.next_into(&region)).await {
                Ok(received) => break received.unwrap().unwrap(),
                Err(_) => tokio::task::yield_now().await,
            }
        };
        assert!(received == item && region.read().await.unwrap().starts_with(&item.1));
    }
}

pub async fn a_cancelled_call_gives_its_slice_back_and_never_writes_to_it_after_that(setup: Setup) {
    let pair = setup.start().await;
    let region = region_of(4 * MIB);
    let client = pair.client.with_destination(&region);
    let received = || {
        let traffic = pair.calling.stats().traffic;
        traffic.bulk_bytes_received + traffic.frame_bytes_received
    };
    for bytes_before_the_cancel in [1, MIB as u64] {
        let goal = received() + bytes_before_the_cancel;
        tokio::select! {
            biased;
            () = until(|| received() >= goal) => {}
            _ = client.produce(4 * MIB) => {}
        }
        region.write().await.unwrap().fill(GUARD);
        // Whatever was still on its way comes before this.
        pair.client.produce(MIB).await.unwrap();
        assert!(region.read().await.unwrap().iter().all(|&byte| byte == GUARD));
    }
    pair.assert_unharmed().await;
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn a_slice_stays_held_after_a_cancel_for_as_long_as_the_card_may_write_to_it() {
    let remote = RemoteServer::start(Setup::RDMA).await;
    let (calling, client) = remote.connect(Setup::RDMA).await;
    let region = region_of(16 * MIB);
    let client = client.with_destination(&region);
    let frozen_in_mid_reply = async {
        until(|| calling.stats().traffic.bulk_bytes_received > 0).await;
        remote.freeze().await
    };
    let thaw = tokio::select! {
        reply = client.produce(16 * MIB) => panic!("{reply:?}"),
        thaw = frozen_in_mid_reply => thaw,
    };
    assert!(region.try_read().is_none(), "the card has receives posted in it");
    assert!(
        region.slice(..MIB).try_write().is_some() && region.slice(15 * MIB..).try_write().is_some()
    );
    drop(thaw);
    region.write().await.unwrap();
}

#[tokio::test]
#[ignore = "needs an RDMA device: run integration/test"]
async fn regions_are_bounded_by_the_budget_and_one_that_is_refused_still_works() {
    let pair = Setup::RDMA.start().await;
    let endpoint = Setup::RDMA.builder().memory(8 * MIB).build().unwrap();
    let fitting = region_of(5 * MIB);
    endpoint.register(&fitting).await.unwrap();
    assert!(endpoint.stats().registered_bytes >= 5 * MIB);
    let refused = region_of(MIB + 1);
    let facts =
        ["regions may have 6 MiB", "ipc.rdma.memory (8 MiB)", "ulimit -l", "raise ipc.rdma.memory"];
    assert_fails(endpoint.register(&refused).await, ErrorKind::LockedMemory, false, &facts);

    let connection =
        endpoint.connect(pair.server.local_addr()).await.unwrap().with_timeout(PATIENCE);
    assert_eq!(connection.info().await.unwrap().path.transport(), Transport::Rdma);
    let sent: Bulk = fitting.slice(1..MIB + 2).read().await.unwrap();
    assert!(connection.with_destination(&refused).ping(sent.clone()).await.unwrap() == sent);
    let traffic = endpoint.stats().traffic;
    assert_eq!((sent.is_registered(), traffic.bulk_bytes_copied), (true, MIB as u64 + 1));

    drop((sent, fitting));
    until(|| endpoint.stats().registered_bytes < 5 * MIB).await;
    endpoint.register(&refused).await.unwrap();
}
