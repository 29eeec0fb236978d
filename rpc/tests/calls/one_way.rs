//! Calls whose callers do not wait for their handlers.

use futures_util::FutureExt;
use verbline_rpc::{Bulk, ErrorKind};

use crate::fixture::*;

pub async fn the_caller_waits_for_room_but_not_for_the_handler(setup: Setup) {
    let pair = setup.start_with(|limits| limits.calls_in_flight = 2).await;
    for _ in 0..2 {
        pair.client.hold_one_way(Bulk::new()).await.unwrap();
    }
    until(|| pair.handler.started() == 2).await;
    let mut third = Box::pin(pair.client.hold_one_way(Bulk::new()));
    assert_eq!((&mut third).now_or_never(), None);
    pair.handler.gate.add_permits(1);
    third.await.unwrap();

    assert_eq!(pair.client.connection().flush().now_or_never(), None);
    pair.handler.gate.add_permits(2);
    pair.client.connection().flush().await;
    assert_eq!(pair.handler.kept.lock().len(), 3);

    pair.server.shutdown().await;
    assert_fails(pair.client.hold_one_way(Bulk::new()).await, ErrorKind::Unreachable, false, &[]);
}

pub async fn calls_outlive_their_handle(setup: Setup) {
    let Pair { calling, handler, server: _server, client, flows, .. } = setup.start().await;
    handler.gate.add_permits(20);
    for _ in 0..20 {
        client.hold_one_way(random_bulk(100_000)).await.unwrap();
    }
    drop((client, flows));
    until(|| calling.stats().connections.is_empty()).await;
    assert_eq!(handler.kept.lock().len(), 20);
}
