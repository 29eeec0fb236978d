//! The window of calls, deadlines and cancellation.

use std::task::Poll;
use std::time::Duration;

use super::simulation::*;
use crate::machine::{CallId, Unanswered};

const MILLISECOND: Duration = Duration::from_millis(1);

fn has_expired(ends: &mut Simulation, call: CallId) -> Option<bool> {
    match ends.reply(call) {
        Poll::Pending => None,
        Poll::Ready(Err(Unanswered::Expired { was_sent })) => Some(was_sent),
        Poll::Ready(other) => panic!("{other:?}"),
    }
}

#[test]
fn each_deadline_passes_at_its_own_moment_however_far_off() {
    for timeout in [MILLISECOND, 999 * MILLISECOND, 1001 * MILLISECOND, 30 * SECOND, DAY] {
        let mut ends = Simulation::new();
        ends.call_within(0, body(1), 2 * DAY);
        ends.pass(45_678 * MILLISECOND);
        let call = ends.call_within(0, body(1), timeout);
        let (caller, waker) = Task::new();
        assert!(ends.client.machine.poll_reply(call, &waker).is_pending());
        ends.pass(timeout - Duration::from_nanos(1));
        assert!(!caller.was_woken(), "{timeout:?}");
        ends.pass(Duration::from_nanos(1));
        assert!(caller.was_woken(), "{timeout:?}");
        assert_eq!(has_expired(&mut ends, call), Some(true));
    }
}

#[test]
fn the_first_call_on_an_idle_connection_has_its_deadline() {
    let mut ends = Simulation::new();
    ends.pass(100 * SECOND);
    let call = ends.call_within(0, body(1), 3 * SECOND);
    ends.server.is_deaf = true;
    ends.pass(3 * SECOND);
    assert_eq!(has_expired(&mut ends, call), Some(true));
}

#[test]
fn calls_that_end_in_time_do_not_move_the_timer() {
    let mut ends = Simulation::new();
    for _ in 0..10_000 {
        let call = ends.call_within(0, body(1), 30 * SECOND);
        ends.pass(MILLISECOND);
        assert_eq!(ends.arrivals(), [call]);
        ends.answer(call, body(1));
        ends.settle();
        assert!(matches!(ends.reply(call), Poll::Ready(Ok(_))));
    }
    // Ten seconds: two ticks and one look ahead in each.
    assert!(ends.client.timeouts <= 31, "{}", ends.client.timeouts);
}

#[test]
fn an_expired_call_cancels_its_handler_and_keeps_its_room_until_that_ends() {
    let mut ends = Simulation::with(|limits| limits.calls_in_flight = 1);
    let first = ends.call_within(0, body(1), SECOND);
    let impatient = ends.call_within(0, body(1), 2 * SECOND);
    let patient = ends.call_within(0, body(1), 10 * SECOND);
    ends.pass(3 * SECOND);
    assert_eq!(
        [first, impatient].map(|call| has_expired(&mut ends, call)),
        [Some(true), Some(false)]
    );
    let (arrival, _) = ends.next_arrival().unwrap();
    assert!(arrival.cancellation.unwrap().is_cancelled());
    assert_eq!(ends.arrivals(), []);

    ends.answer(first, body(1));
    ends.settle();
    let (arrival, _) = ends.next_arrival().unwrap();
    assert_eq!((arrival.id, arrival.timeout_ms), (patient, 7000));
}

#[test]
fn long_polls_leave_room_for_other_methods() {
    let mut ends = Simulation::new();
    let polls: Vec<_> = (0..2000).map(|_| ends.call(0, body(1))).collect();
    assert_eq!(ends.arrivals(), polls[..1024]);
    let pings: Vec<_> = (0..20).map(|_| ends.call(1, body(1))).collect();
    let other = ends.call(2, body(1));
    assert_eq!(ends.arrivals(), [&pings[..16], &[other]].concat());

    ends.answer(pings[0], body(1));
    assert_eq!(ends.arrivals(), [pings[16]]);
    ends.assert_open();
}

#[test]
fn large_calls_wait_for_bytes_in_their_order_and_small_ones_pass_them() {
    let mut ends = Simulation::with(|limits| limits.message_size = MIB);
    let [first, large, dropped, medium, small] =
        [600_000, 600_000, 600_000, 100_000, 100].map(|length| ends.call(0, body(length)));
    assert_eq!(ends.arrivals(), [small, first]);
    ends.client.machine.abandon(dropped, ends.now);
    ends.answer(first, body(1));
    assert_eq!(ends.arrivals(), [medium, large]);
    assert_eq!(ends.server.terms.incoming.used(), 700_000 - 16);
}

#[test]
fn a_call_that_is_dropped_before_it_is_sent_never_arrives() {
    let mut ends = Simulation::with(|limits| limits.calls_in_flight = 1);
    let dropped = ends.call(0, with_streams(1));
    let next = ends.call(0, body(1));
    assert!(ends.client.try_send(dropped.stream(1), &body(5)));
    ends.client.machine.abandon(dropped, ends.now);
    assert_eq!(ends.arrivals(), [next]);
    assert!(ends.client.is_stopped(dropped.stream(1)));
}

#[test]
fn a_reply_that_crosses_a_cancellation_frees_the_room_and_its_streams() {
    let mut ends = Simulation::with(|limits| limits.calls_in_flight = 1);
    let call = ends.call(0, body(1));
    let next = ends.call(0, body(1));
    assert_eq!(ends.arrivals(), [call]);
    ends.answer(call, with_streams(1));
    ends.client.machine.abandon(call, ends.now);
    ends.step_to_client(MIB);
    assert_eq!(ends.arrivals(), [next]);
    assert!(ends.server.is_stopped(call.stream(1)));
    assert_eq!(ends.client.machine.streams.len(), 0);
}
