//! Streams that flow: order, sizes, numbers and back-pressure.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use verbline_rpc::{Bulk, ErrorKind, Limits, Streaming};

use crate::fixture::*;
use crate::flows::{Halves, Meter, Then};

async fn collect<T>(items: Streaming<T>) -> Vec<T> {
    items.try_collect().await.unwrap()
}

pub async fn small_items_keep_their_order_and_share_sends(setup: Setup) {
    const ITEMS: u64 = 20_000;
    let pair = setup.start().await;
    let numbers = collect(pair.flows.count(ITEMS, Then::End).await.unwrap()).await;
    assert!(numbers.into_iter().eq(0..ITEMS));
    assert!(pair.serving.stats().traffic.sends < ITEMS / 100);

    let numbers = Streaming::new(stream::iter(0..ITEMS));
    assert_eq!(pair.flows.sum(numbers).await, Ok(ITEMS * (ITEMS - 1) / 2));
    assert_eq!(collect(pair.flows.count(0, Then::End).await.unwrap()).await, [0_u64; 0]);
    assert_eq!(pair.flows.sum(Streaming::new(stream::empty())).await, Ok(0));
}

pub async fn items_of_every_size_keep_their_order_both_ways_at_once(setup: Setup) {
    let pair = setup.start().await;
    // Around the first window, a batch and the bulk threshold, and over a pool buffer.
    let sizes = [0, 3950, 4096, 7, MIB, 1, 32_767, 32_768, 9, 2 * MIB + 1, 70_000, 70_000, 0];
    let sent: Vec<_> = (0..).zip(sizes.map(random_bulk)).collect();
    let mirrored = pair.flows.mirror(Streaming::new(stream::iter(sent.clone()))).await.unwrap();
    assert_eq!(collect(mirrored).await, sent);
}

pub async fn each_item_goes_out_as_soon_as_it_is_made(setup: Setup) {
    let pair = setup.start().await;
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let source = stream::poll_fn(move |context| receiver.poll_recv(context));
    let mut mirrored = pair.flows.mirror(Streaming::new(source)).await.unwrap();
    for number in 0..20 {
        sender.send((number, Bulk::new())).await.unwrap();
        assert_eq!(mirrored.next().await, Some(Ok((number, Bulk::new()))));
    }
    drop(sender);
    assert_eq!(mirrored.next().await, None);
}

pub async fn streams_may_stand_anywhere_in_a_message(setup: Setup) {
    let pair = setup.start().await;
    let from = |first| Streaming::new(stream::iter((first..6).step_by(2)));
    let swapped = pair.flows.swap(Halves { even: from(0), odd: Some(from(1)) }).await.unwrap();
    assert_eq!(collect(swapped.odd.unwrap()).await, [0, 2, 4]);
    assert_eq!(collect(swapped.even).await, [1, 3, 5]);
}

/// Waits until `meter` has stood still while another stream has run from start to end.
async fn until_held_back(pair: &Pair, meter: &Meter) -> usize {
    loop {
        let before = meter.items();
        let values = Streaming::new(stream::iter([(0, random_bulk(200_000))]));
        assert_eq!(collect(pair.flows.mirror(values).await.unwrap()).await.len(), 1);
        if meter.items() == before {
            return before;
        }
    }
}

pub async fn a_stalled_reader_holds_back_only_its_own_source(setup: Setup) {
    const READ: usize = 5;
    for size in [2000, MIB] {
        let pair = setup.start().await;
        let mut download = pair.flows.repeat(size).await.unwrap();
        assert_eq!(download.by_ref().take(READ).count().await, READ);
        let uploads = Arc::new(Meter::default());
        pair.flows.stall(uploads.repeat(size), READ).await.unwrap();

        for meter in [&pair.handler.plumber.meter, &uploads] {
            let ahead = (until_held_back(&pair, meter).await - READ) * size;
            assert!(ahead <= 8 * MIB + size, "{ahead} bytes in items of {size}");
        }
        // More than were held for it, so the source has gone on.
        let more = pair.handler.plumber.meter.items();
        assert_eq!(download.take(more).try_collect::<Vec<_>>().await.unwrap().len(), more);
    }
}

pub async fn stalled_streams_stay_within_the_servers_limit(setup: Setup) {
    const SIZE: usize = 250_000;
    let limit = |limits: &mut Limits| (limits.message_size, limits.buffered_bytes) = (MIB, 4 * MIB);
    let pair = setup.start_with_grace(Duration::ZERO, limit).await;
    let uploads = Arc::new(Meter::default());
    for _ in 0..20 {
        pair.flows.stall(uploads.repeat(SIZE), 1).await.unwrap();
    }
    until_held_back(&pair, &uploads).await;
    let mut unread = 0;
    // With the connection gone, each stream gives what the server holds of it.
    let stalled = std::mem::take(&mut *pair.handler.plumber.stalled.lock());
    pair.server.shutdown().await;
    for stream in stalled {
        unread += stream.filter(|item| std::future::ready(item.is_ok())).count().await * SIZE;
    }
    assert!(unread <= MIB / 2, "{unread}");
}

pub async fn idle_streams_up_to_the_limit_hold_up_nothing(setup: Setup) {
    const LIMIT: usize = 2000;
    let pair = setup.start_with(|limits| limits.streams = LIMIT).await;
    let opening = (0..LIMIT).map(|_| pair.flows.count(0, Then::Wait));
    let mut idle = futures_util::future::try_join_all(opening).await.unwrap();
    let limit = ["ipc.limits.streams is 2000"];
    assert_fails(pair.flows.count(0, Then::End).await, ErrorKind::Overloaded, true, &limit);
    let refused = pair.flows.mirror(Streaming::new(stream::empty())).await;
    assert_fails(refused, ErrorKind::Overloaded, false, &limit);
    pair.assert_unharmed().await;

    idle.pop();
    assert_eq!(collect(pair.flows.count(3, Then::End).await.unwrap()).await, [0, 1, 2]);
    drop(idle);
    until(|| pair.handler.plumber.meter.alive() == 0).await;
}

pub async fn a_stream_outlasts_its_calls_deadline_and_its_clients_handle(setup: Setup) {
    let Pair { calling, flows, client, server: _server, .. } = setup.start().await;
    let mut timeout = Duration::from_millis(100);
    let (release, mut mirrored, deadline) = loop {
        let (release, released) = tokio::sync::oneshot::channel();
        let source = stream::once(async { (released.await.unwrap_or(0), Bulk::new()) });
        let deadline = tokio::time::Instant::now() + timeout;
        // On a slow machine the deadline can pass before the reply.
        match flows.with_timeout(timeout).mirror(Streaming::new(source)).await {
            Ok(mirrored) => break (release, mirrored, deadline),
            Err(_) => timeout *= 2,
        }
    };
    drop((flows, client));
    tokio::time::sleep_until(deadline + timeout).await;
    release.send(7).unwrap();
    assert_eq!(mirrored.next().await, Some(Ok((7, Bulk::new()))));
    assert_eq!(mirrored.next().await, None);
    until(|| calling.stats().connections.is_empty()).await;
}
