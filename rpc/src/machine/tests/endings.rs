//! Liveness, shutdown and broken connections.

use std::task::{Poll, Waker};

use super::simulation::*;
use crate::ErrorKind;
use crate::machine::frame::{Frame, MIN_ROOM};
use crate::machine::{EncodedRequest, Ending, Unanswered};
use crate::samples::written;

#[test]
fn an_idle_connection_lasts_a_day_on_a_few_timeouts_a_minute() {
    let mut ends = Simulation::new();
    ends.open_stream(false);
    ends.pass(DAY);
    ends.assert_open();
    let per_minute = (ends.client.timeouts + ends.server.timeouts) / (24 * 60);
    assert!(per_minute <= 16, "{per_minute}");
}

#[test]
fn a_silent_peer_is_given_up_at_the_limit() {
    let mut ends = Simulation::new();
    let call = ends.call(0, body(1));
    ends.settle();
    ends.client.is_deaf = true;
    ends.pass(59 * SECOND);
    assert_eq!(ends.client.ending, None);
    ends.pass(2 * SECOND);
    let error = ends.failure_of(call);
    assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::PeerSilent, true));
}

#[test]
fn a_peer_that_probes_but_never_reads_is_given_up() {
    let mut ends = Simulation::new();
    let call = ends.call(0, body(1));
    ends.settle();
    ends.client.is_deaf = true;
    ends.answer(call, attached(&zeros(MIB)));
    for _ in 0..61 {
        ends.server.receive(&written(&[Frame::Probe]), ends.now);
        ends.pass(SECOND);
    }
    assert!(ends.server.failure().contains("unread that long"));
    assert_eq!(ends.server.terms.outgoing.used(), 0);
}

#[test]
fn a_peer_that_causes_answers_without_reading_them_is_given_up() {
    let mut ends = Simulation::with(|limits| limits.calls_in_flight = 1);
    let cancel = written(&[Frame::Cancel(crate::machine::CallId(0))]);
    ends.server.receive(&cancel.repeat(1000), ends.now);
    assert!(ends.server.failure().contains("reads no answers"));
}

#[test]
fn a_broken_connection_says_which_calls_may_have_run() {
    let mut ends = Simulation::with(|limits| limits.calls_in_flight = 3);
    let [sent, begun, queued, waiting] = [10, 100_000, 10, 10].map(|size| ends.call(0, body(size)));
    ends.step_to_server(MIN_ROOM);
    ends.client.end(Ending::Vanished);
    let may_have_run = [sent, begun, queued].map(|call| ends.failure_of(call).may_have_run());
    assert_eq!(may_have_run, [true, false, false]);
    assert!(matches!(ends.reply(waiting), Poll::Ready(Err(Unanswered::Unsent(_)))));
}

#[test]
fn a_draining_server_finishes_its_calls_and_streams_and_serves_those_that_crossed_its_goodbye() {
    let mut ends = Simulation::new();
    let stream = ends.open_stream(false);
    let running = ends.call(0, body(1));
    assert_eq!(ends.arrivals(), [running]);
    ends.server.machine.begin_draining(ends.now, 30 * SECOND);
    let crossing = ends.call(0, body(1));
    assert_eq!(ends.arrivals(), [crossing]);
    ends.answer(crossing, body(2));
    ends.settle();
    assert!(matches!(ends.reply(crossing), Poll::Ready(Ok(reply)) if reply == body(2)));
    let late = EncodedRequest::plain("t.first", body(1));
    let late = ends.client.machine.start_call(late, ends.now, SECOND, Waker::noop());
    assert!(matches!(late, Err(Unanswered::Unsent(_))));

    ends.answer(running, body(1));
    ends.pass(20 * SECOND);
    ends.assert_open();
    assert!(ends.server.try_send(stream, &body(5)));
    ends.server.machine.end_stream(stream, Ok(()));
    ends.pass(SECOND / 10);
    assert_eq!([&ends.client.ending, &ends.server.ending], [&Some(Ending::Orderly); 2]);
    assert_eq!(ends.client.read(stream), Poll::Ready(Some(Ok(body(5)))));
    assert_eq!(ends.client.read(stream), Poll::Ready(None));
}

#[test]
fn the_grace_ends_what_outlasts_it() {
    let mut ends = Simulation::new();
    let stream = ends.open_stream(true);
    ends.server.machine.begin_draining(ends.now, 10 * SECOND);
    ends.pass(9 * SECOND);
    ends.assert_open();
    ends.pass(SECOND);
    assert!(ends.server.failure().contains("shutting down"));
    assert!(matches!(ends.server.read(stream), Poll::Ready(Some(Err(_)))));
}

#[test]
fn a_released_client_stays_until_the_server_has_all_of_its_stream() {
    let mut ends = Simulation::new();
    let stream = ends.open_stream(true);
    ends.client.machine.release();
    ends.client.is_deaf = true;
    assert!(ends.client.try_send(stream, &body(5)));
    ends.client.machine.end_stream(stream, Ok(()));
    ends.pass(10 * SECOND);
    ends.assert_open();
    ends.client.is_deaf = false;
    ends.pass(SECOND / 10);
    assert_eq!([&ends.client.ending, &ends.server.ending], [&Some(Ending::Orderly); 2]);
}
