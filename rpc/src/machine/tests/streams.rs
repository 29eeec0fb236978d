//! The credit, the memory and the end of streams.

use std::task::{Poll, Waker};

use super::simulation::*;
use crate::codec::Payload;
use crate::machine::frame::{Frame, Head, Heading, Signal};
use crate::machine::streams::{FIRST_WINDOW, MAX_WINDOW};
use crate::machine::{Ending, StreamId};
use crate::samples::written;
use crate::{Error, ErrorKind};

/// Has the client send for as long as it may, and returns how many batches that was.
fn upload_until_blocked(ends: &mut Simulation, stream: StreamId, batch: &Payload) -> usize {
    let mut sent = 0;
    loop {
        let before = sent;
        while ends.client.try_send(stream, batch) {
            sent += 1;
        }
        ends.settle();
        if sent == before {
            return sent;
        }
    }
}

fn read_all(ends: &mut Simulation, stream: StreamId) -> usize {
    std::iter::from_fn(|| {
        matches!(ends.server.read(stream), Poll::Ready(Some(Ok(_)))).then_some(())
    })
    .count()
}

/// Lets the window grow, with a reader that is always ahead. Returns the batches sent and not read.
fn warm_up(ends: &mut Simulation, stream: StreamId, batch: &Payload) -> usize {
    let mut unread = 0;
    for _ in 0..10 {
        unread += upload_until_blocked(ends, stream, batch);
        unread -= read_all(ends, stream);
        ends.settle();
    }
    unread
}

#[test]
fn a_stream_that_nobody_reads_takes_its_first_window_and_no_more() {
    let mut ends = Simulation::new();
    let stream = ends.open_stream(true);
    assert_eq!(upload_until_blocked(&mut ends, stream, &body(896)), FIRST_WINDOW / 1024);
    assert_eq!(ends.server.terms.incoming.used(), 0);
}

#[test]
fn a_window_grows_for_a_quick_reader_and_bounds_the_stream_when_that_stalls() {
    for length in [30_000, MIB, 20 * MIB] {
        let mut ends = Simulation::new();
        let stream = ends.open_stream(true);
        let batch = attached(&zeros(length));
        let unread = warm_up(&mut ends, stream, &batch);
        let ahead = (unread + upload_until_blocked(&mut ends, stream, &batch)) * length;
        assert!((MAX_WINDOW * 3 / 4..=MAX_WINDOW + length).contains(&ahead), "{length}: {ahead}");
    }
}

#[test]
fn a_window_stays_small_for_a_slow_reader() {
    let mut ends = Simulation::new();
    let stream = ends.open_stream(true);
    let mut unread = 0;
    for _ in 0..1000 {
        unread += upload_until_blocked(&mut ends, stream, &body(128));
        assert!(ends.server.read(stream).is_ready());
        unread -= 1;
        ends.settle();
    }
    assert!(unread < FIRST_WINDOW / 256, "{unread}");
}

#[test]
fn an_idle_stream_gives_its_memory_back_and_goes_on_later() {
    let mut ends = Simulation::new();
    let stream = ends.open_stream(true);
    warm_up(&mut ends, stream, &body(30_000));
    assert!(ends.server.terms.incoming.used() > MAX_WINDOW / 2);
    ends.pass(2 * SECOND);
    assert_eq!(ends.server.terms.incoming.used(), 0);
    ends.pass(DAY);
    assert!(upload_until_blocked(&mut ends, stream, &body(30_000)) > 0);
    assert!(read_all(&mut ends, stream) > 0);
}

#[test]
fn stalled_readers_stay_within_the_servers_limit_and_stop_no_other_stream() {
    let mut ends = Simulation::with(|limits| {
        (limits.message_size, limits.buffered_bytes) = (2 * MIB, 16 * MIB);
    });
    let batch = attached(&zeros(MIB));
    let mut others: Vec<_> = (0..10).map(|_| ends.beside()).collect();
    for ends in others.iter_mut().chain([&mut ends]) {
        for _ in 0..20 {
            let stalled = ends.open_stream(true);
            assert!(ends.server.read(stalled).is_pending());
            upload_until_blocked(ends, stalled, &batch);
            assert!(ends.server.read(stalled).is_ready());
            ends.settle();
            upload_until_blocked(ends, stalled, &batch);
        }
    }
    assert!((6 * MIB..=8 * MIB).contains(&ends.server.terms.incoming.used()));

    let healthy = ends.open_stream(true);
    let mut read = 0;
    for _ in 0..10 {
        upload_until_blocked(&mut ends, healthy, &batch);
        read += read_all(&mut ends, healthy);
        ends.settle();
    }
    assert!(read >= 9, "{read}");
    let large_call = ends.call(0, batch);
    assert_eq!(ends.arrivals(), [large_call]);
}

#[test]
fn a_reader_waits_while_the_server_has_no_memory_and_goes_on_when_it_has() {
    let mut ends =
        Simulation::with(|limits| (limits.message_size, limits.buffered_bytes) = (MIB, MIB));
    let stream = ends.open_stream(true);
    let mut other = ends.beside();
    let hog = other.call(0, body(MIB));
    assert_eq!(other.arrivals(), [hog]);

    let largest = attached(&zeros(MIB - 2));
    assert!(ends.client.try_send(stream, &largest));
    assert!(ends.server.read(stream).is_pending());
    ends.pass(100 * SECOND);
    assert!(ends.server.read(stream).is_pending());
    other.answer(hog, body(1));
    ends.pass(SECOND / 10);
    assert_eq!(ends.server.read(stream), Poll::Ready(Some(Ok(largest))));
}

#[test]
fn a_client_whose_readers_stall_leaves_no_items_at_the_server() {
    let mut ends = Simulation::with(|limits| {
        (limits.message_size, limits.buffered_bytes) = (2 * MIB, 2 * MIB);
    });
    for _ in 0..50 {
        let stream = ends.open_stream(false);
        assert!(ends.server.try_send(stream, &attached(&zeros(MIB))));
        ends.settle();
        assert!(!ends.server.try_send(stream, &body(1)));
    }
    assert_eq!(ends.server.terms.outgoing.used(), 0);
}

#[test]
fn a_client_that_grants_no_credit_makes_the_server_hold_only_so_much() {
    let mut ends = Simulation::with(|limits| limits.message_size = 4 * MIB);
    let streams: Vec<_> = (0..50).map(|_| ends.open_stream(false)).collect();
    let polled = streams.iter().filter(|&&id| ends.server.try_send(id, &attached(&zeros(MIB))));
    // Half of them are parked.
    assert_eq!(polled.count(), 8);
}

#[test]
fn large_items_wait_to_be_asked_for_within_a_bound_and_hold_up_no_other_stream() {
    let mut ends = Simulation::with(|limits| limits.message_size = 4 * MIB);
    let item = || attached(&zeros(MIB));
    let streams = [(); 50].map(|()| {
        let stream = ends.open_stream(false);
        assert!(ends.server.try_send(stream, &item()));
        ends.settle();
        stream
    });
    assert_eq!(ends.server.terms.outgoing.used() / MIB, 4);

    let region = crate::Region::new(vec![1; MIB]);
    let destination = futures_util::FutureExt::now_or_never(region.as_destination(DAY));
    let destination = destination.unwrap().unwrap();
    let read = |ends: &mut Simulation| {
        ends.client.machine.poll_batch(streams[0], Waker::noop(), Some(destination.downgrade()))
    };
    assert!(read(&mut ends).is_pending());
    ends.settle();
    let Poll::Ready(Some(Ok(batch))) = read(&mut ends) else { panic!("it has not come") };
    assert!(batch == item() && destination.holds(&batch.attachments[0]));

    streams.into_iter().for_each(|stream| ends.client.machine.drop_reader(stream));
    ends.settle();
    assert_eq!(ends.server.terms.outgoing.used(), 0);
}

#[test]
fn a_server_refuses_streams_over_its_limit_until_one_has_ended() {
    let mut ends = Simulation::with(|limits| limits.streams = 2);
    let upload = ends.open_stream(true);
    ends.open_stream(false);
    let refused = ends.call(0, with_streams(1));
    let unanswerable = ends.call(0, body(1));
    assert_eq!(ends.arrivals(), [unanswerable]);
    ends.answer(unanswerable, with_streams(1));
    ends.settle();
    for call in [refused, unanswerable] {
        assert!(ends.failure_of(call).to_string().contains("ipc.limits.streams is 2"));
    }
    assert!(ends.client.is_stopped(refused.stream(1)));
    ends.server.machine.drop_reader(upload);
    ends.open_stream(true);
}

#[test]
fn items_never_overtake_the_message_that_opens_their_stream() {
    for earlier_sends in 0..3 {
        let mut ends = Simulation::new();
        let busy = ends.open_stream(true);
        for _ in 0..earlier_sends {
            assert!(ends.client.try_send(busy, &body(1)));
            ends.settle();
        }
        let stream = ends.call(0, with_streams(1)).stream(1);
        assert!(ends.client.try_send(busy, &body(1)) && ends.client.try_send(stream, &body(5)));
        ends.settle();
        assert_eq!(ends.server.read(stream), Poll::Ready(Some(Ok(body(5)))));
    }
}

#[test]
fn dropping_the_reader_wakes_an_idle_source_and_frees_both_ends() {
    let mut ends = Simulation::new();
    let stream = ends.open_stream(true);
    warm_up(&mut ends, stream, &attached(&zeros(MIB)));
    assert!(ends.client.try_send(stream, &attached(&zeros(MIB))));
    ends.step_to_server(100_000);
    let (source, waker) = Task::new();
    assert!(ends.client.machine.poll_room(stream, &waker).is_ready());
    ends.server.machine.drop_reader(stream);
    ends.step_to_client(MIB);
    assert!(source.was_woken() && ends.client.is_stopped(stream));
    assert!(
        ends.client.machine.outbox().is_empty() && ends.server.machine.exchange.inbox.is_empty()
    );
    assert_eq!([ends.server.terms.incoming.used(), ends.client.terms.outgoing.used()], [0, 0]);
}

#[test]
fn whatever_breaks_a_stream_is_an_error_after_the_items_that_came() {
    type Breach = fn(&mut Simulation, StreamId);
    let breaks: [(&str, Breach); 4] = [
        ("the disk", |ends, stream| {
            let error = Error::new(ErrorKind::SourceFailed, "the disk");
            ends.client.machine.end_stream(stream, Err(error));
        }),
        ("dropped its call", |ends, stream| ends.client.machine.abandon(stream.call, ends.now)),
        ("deadline passed", |ends, _| ends.pass(DAY)),
        ("without a goodbye", |ends, _| ends.server.end(Ending::Vanished)),
    ];
    for (cause, break_it) in breaks {
        let mut ends = Simulation::new();
        let stream = ends.call(0, with_streams(1)).stream(1);
        assert!(ends.client.try_send(stream, &body(5)));
        ends.settle();
        break_it(&mut ends, stream);
        ends.settle();
        assert_eq!(ends.server.read(stream), Poll::Ready(Some(Ok(body(5)))));
        let Poll::Ready(Some(Err(error))) = ends.server.read(stream) else { panic!("{cause}") };
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn an_end_that_has_overtaken_a_lost_item_is_no_end() {
    let mut ends = Simulation::new();
    let stream = ends.open_stream(true);
    let frames = [Frame::Head(items(stream, 0, 9)), Frame::Stream(stream, Signal::End)];
    ends.server.receive(&written(&frames), ends.now);
    assert!(ends.server.read(stream).is_pending());
    ends.server.end(Ending::Orderly);
    assert!(matches!(ends.server.read(stream), Poll::Ready(Some(Err(_)))));
}

/// The head of a batch, with none of its bytes.
fn items(stream: StreamId, sequence: u32, body_length: u32) -> Head<'static> {
    let id = stream.batch(sequence);
    Head {
        id,
        heading: Heading::Items,
        body_length,
        attachment_lengths: &[],
        streams: 0,
        data: &[],
    }
}

#[test]
fn a_sender_that_breaks_the_rules_loses_its_connection() {
    let stream = Simulation::new().open_stream(true);
    for (frame, complaint) in [
        (Frame::Head(items(stream, 0, FIRST_WINDOW as u32)), "without credit"),
        (Frame::Head(items(stream, 1, 1)), "out of turn"),
        (Frame::Stream(stream, Signal::Return(FIRST_WINDOW as u32 + 1)), "credit that it lacks"),
        (
            Frame::Stream(stream, Signal::Want { bytes: 200 << 20, can_wait: false }),
            "over the agreed size",
        ),
    ] {
        let mut ends = Simulation::new();
        ends.open_stream(true);
        ends.server.receive(&written(&[frame]), ends.now);
        assert!(ends.server.failure().contains(complaint), "{complaint}");
    }
}
