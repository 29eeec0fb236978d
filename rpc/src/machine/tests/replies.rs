//! Replies that outrun their reader hold back handlers, and are never dropped.

use std::task::{Poll, Waker};

use super::simulation::*;
use crate::machine::CallId;

fn limited() -> Simulation {
    Simulation::with(|limits| (limits.message_size, limits.buffered_bytes) = (4 * MIB, 6 * MIB))
}

fn may_start(ends: &mut Simulation, call: CallId) -> bool {
    ends.server.machine.poll_start(call, Waker::noop()) == Poll::Ready(true)
}

/// Has `count` calls arrive, and then stops the client from reading.
fn arrive(ends: &mut Simulation, method: usize, count: usize) -> Vec<CallId> {
    for _ in 0..count {
        ends.call(method, body(1));
    }
    ends.client.is_deaf = true;
    ends.arrivals()
}

/// Runs handlers that each make a new megabyte, for as long as they may start.
fn run_handlers(ends: &mut Simulation, calls: &[CallId]) -> usize {
    let started = calls.iter().take_while(|&&call| {
        may_start(ends, call) && {
            ends.answer(call, attached(&zeros(MIB)));
            true
        }
    });
    started.count()
}

#[test]
fn handlers_that_were_running_all_get_their_replies_through() {
    let mut ends = limited();
    let calls = arrive(&mut ends, 0, 32);
    assert!(calls.iter().all(|&call| may_start(&mut ends, call)));
    calls.iter().for_each(|&call| ends.answer(call, attached(&zeros(2 * MIB))));
    ends.client.is_deaf = false;
    ends.settle();
    for call in calls {
        assert!(matches!(ends.reply(call), Poll::Ready(Ok(reply)) if reply.length() > 2 * MIB));
    }
    assert_eq!(ends.server.terms.outgoing.used(), 0);
}

#[test]
fn further_handlers_wait_their_turn_until_the_client_reads() {
    let mut ends = limited();
    let calls = arrive(&mut ends, 0, 6);
    assert_eq!(run_handlers(&mut ends, &calls), 4);
    let [(fifth, fifth_waker), (sixth, sixth_waker)] = [(); 2].map(|()| Task::new());
    assert!(ends.server.machine.poll_start(calls[4], &fifth_waker).is_pending());
    assert!(ends.server.machine.poll_start(calls[5], &sixth_waker).is_pending());

    ends.client.is_deaf = false;
    ends.settle();
    assert_eq!([fifth.was_woken(), sixth.was_woken()], [true, false]);
    assert!(may_start(&mut ends, calls[4]));
    ends.server.wake_tasks();
    assert!(sixth.was_woken());
}

#[test]
fn a_method_with_small_replies_never_waits() {
    let mut ends = limited();
    let downloads = arrive(&mut ends, 0, 5);
    assert_eq!(run_handlers(&mut ends, &downloads), 4);
    let pings = arrive(&mut ends, 1, 1);
    assert!(may_start(&mut ends, pings[0]));
}

#[test]
fn a_waiting_handler_whose_call_is_dropped_never_starts_and_gives_up_its_turn() {
    let mut ends = limited();
    let calls = arrive(&mut ends, 0, 6);
    run_handlers(&mut ends, &calls);
    let (handler, waker) = Task::new();
    assert!(ends.server.machine.poll_start(calls[4], &waker).is_pending());
    assert!(!may_start(&mut ends, calls[5]));
    ends.client.machine.abandon(calls[4], ends.now);
    ends.settle();
    assert!(handler.was_woken());
    assert_eq!(ends.server.machine.poll_start(calls[4], &waker), Poll::Ready(false));
    ends.client.is_deaf = false;
    ends.settle();
    assert!(may_start(&mut ends, calls[5]));
}

#[test]
fn clones_of_one_value_count_once() {
    let mut ends = limited();
    let value = zeros(3 * MIB);
    for call in arrive(&mut ends, 0, 100) {
        assert!(may_start(&mut ends, call));
        ends.answer(call, attached(&value));
    }
    assert_eq!(ends.server.terms.outgoing.used(), 3 * MIB);
}

#[test]
fn clients_that_do_not_read_use_up_the_quota_and_a_healthy_one_still_goes_on() {
    let mut first = limited();
    let mut second = first.beside();
    let mut healthy = first.beside();
    for (ends, expected) in [(&mut first, 4), (&mut second, 2)] {
        let calls = arrive(ends, 0, 10);
        assert_eq!(run_handlers(ends, &calls), expected);
    }
    let calls = arrive(&mut healthy, 0, 10);
    healthy.client.is_deaf = false;
    for done in 0..10 {
        assert_eq!(run_handlers(&mut healthy, &calls[done..]), 1);
        healthy.settle();
    }
}
