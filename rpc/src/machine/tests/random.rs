//! Calls and streams both ways, with everything that an application can do, in a seeded order.
//! A task here acts only when it has been woken, so a lost wake-up shows as a stall.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::simulation::*;
use crate::codec::Payload;
use crate::machine::frame::MIN_ROOM;
use crate::machine::{CallId, Machine, Role, StreamId};

/// A waker, and whether its task should be polled.
struct Turns(Arc<Task>, Waker);

impl Turns {
    fn new() -> Self {
        let (task, waker) = Task::new();
        waker.wake_by_ref();
        Self(task, waker)
    }
}

/// What a stream carries follows from its id, so that each end can work it out.
fn items_of(stream: StreamId) -> VecDeque<Payload> {
    let mut random = fastrand::Rng::with_seed(stream.call.0 << 8 | u64::from(stream.number));
    (0..random.usize(..12)).map(|_| random_payload(&mut random)).collect()
}

enum Job {
    Source(StreamId, VecDeque<Payload>),
    Reader(StreamId, VecDeque<Payload>),
    /// A caller that has this many sources to start once its call has room.
    Unsent(CallId, u8),
    Caller(CallId),
    Handler(CallId, Payload),
}

#[derive(Default)]
struct Tally {
    replies: usize,
    whole_streams: usize,
    broken_streams: usize,
}

struct World {
    ends: Simulation,
    random: fastrand::Rng,
    /// With whether each runs at the client.
    jobs: Vec<(bool, Job, Turns)>,
    tally: Tally,
}

impl World {
    fn spawn(&mut self, at_client: bool, job: Job) {
        self.jobs.push((at_client, job, Turns::new()));
    }

    fn spawn_streams(
        &mut self,
        at_client: bool,
        call: CallId,
        count: u8,
        job: fn(StreamId, VecDeque<Payload>) -> Job,
    ) {
        call.streams(count).for_each(|id| self.spawn(at_client, job(id, items_of(id))));
    }

    fn start_call(&mut self) {
        let streams = self.random.u8(..5).saturating_sub(2);
        let mut request = random_payload(&mut self.random);
        request.streams = streams;
        let timeout = if self.random.u8(..8) == 0 { SECOND } else { DAY };
        let call = self.ends.call_within(self.random.usize(..3), request, timeout);
        self.spawn(true, if streams > 0 { Job::Unsent(call, streams) } else { Job::Caller(call) });
    }

    fn machine(&mut self, at_client: bool) -> &mut Machine<dyn Role> {
        if at_client { &mut self.ends.client.machine } else { &mut self.ends.server.machine }
    }

    /// Polls a job, and returns it unless it has ended.
    fn poll(&mut self, at_client: bool, job: Job, waker: &Waker) -> Option<Job> {
        let gives_up = self.random.u8(..60) == 0;
        let now = self.ends.now;
        match job {
            Job::Source(id, mut items) => {
                let machine = self.machine(at_client);
                match machine.poll_room(id, waker) {
                    Poll::Pending => return Some(Job::Source(id, items)),
                    Poll::Ready(room) => room?,
                };
                let Some(item) = items.pop_front() else {
                    machine.end_stream(id, Ok(()));
                    return None;
                };
                machine.send_batch(id, item);
                waker.wake_by_ref();
                Some(Job::Source(id, items))
            }
            Job::Reader(id, mut expected) => {
                match self.machine(at_client).poll_batch(id, waker, None) {
                    _ if gives_up => {}
                    Poll::Pending => return Some(Job::Reader(id, expected)),
                    Poll::Ready(Some(Ok(item))) => {
                        assert_eq!(Some(item), expected.pop_front());
                        waker.wake_by_ref();
                        return Some(Job::Reader(id, expected));
                    }
                    Poll::Ready(Some(Err(_))) => self.tally.broken_streams += 1,
                    Poll::Ready(None) => {
                        assert!(expected.is_empty());
                        self.tally.whole_streams += 1;
                    }
                }
                self.machine(at_client).drop_reader(id);
                None
            }
            Job::Caller(call) | Job::Unsent(call, _) if gives_up => {
                self.ends.client.machine.abandon(call, now);
                None
            }
            Job::Unsent(call, streams) => {
                let Poll::Ready(is_sent) = self.ends.client.machine.poll_sent(call, waker) else {
                    return Some(job);
                };
                self.spawn_streams(true, call, if is_sent { streams } else { 0 }, Job::Source);
                waker.wake_by_ref();
                Some(Job::Caller(call))
            }
            Job::Caller(call) => {
                let Poll::Ready(reply) = self.ends.client.machine.poll_reply(call, waker) else {
                    return Some(job);
                };
                self.spawn_streams(true, call, reply.ok()?.streams, Job::Reader);
                self.tally.replies += 1;
                None
            }
            Job::Handler(call, request) => {
                if self.ends.server.machine.poll_start(call, waker).is_pending() {
                    return Some(Job::Handler(call, request));
                }
                self.spawn_streams(false, call, request.streams, Job::Reader);
                self.spawn_streams(false, call, request.streams, Job::Source);
                self.ends.answer(call, request);
                None
            }
        }
    }

    /// Runs one task that has been woken; false if there is none.
    fn run_a_task(&mut self) -> bool {
        while let Some((arrival, request)) = self.ends.next_arrival() {
            self.spawn(false, Job::Handler(arrival.id, request));
        }
        self.ends.client.wake_tasks();
        self.ends.server.wake_tasks();
        self.random.shuffle(&mut self.jobs);
        let Some(index) = self.jobs.iter().position(|(.., turns)| turns.0.was_woken()) else {
            return false;
        };
        let (at_client, job, turns) = self.jobs.swap_remove(index);
        if let Some(job) = self.poll(at_client, job, &turns.1) {
            self.jobs.push((at_client, job, turns));
        }
        true
    }

    fn run(&mut self) {
        for _ in 0..1500 {
            let room = self.random.usize(MIN_ROOM..100_000);
            match self.random.u8(..40) {
                0 => self.start_call(),
                1 if self.random.bool() => self.ends.pass(Duration::from_millis(400)),
                1..8 => drop(self.ends.step_to_server(room)),
                8..15 => drop(self.ends.step_to_client(room)),
                _ => drop(self.run_a_task()),
            }
        }
        for _ in 0..1000 {
            while self.run_a_task() {}
            self.ends.pass(Duration::from_millis(20));
        }
    }
}

#[test]
fn whatever_the_order_every_item_comes_once_every_task_ends_and_all_memory_returns() {
    let mut tally = Tally::default();
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ends = Simulation::with(|limits| {
            limits.calls_in_flight = random.usize(1..8);
            limits.streams = random.usize(4..40);
            limits.message_size = 256 << 10;
            limits.buffered_bytes = limits.message_size << random.u8(..7);
        });
        let mut world = World { ends, random, jobs: Vec::new(), tally };
        world.run();
        let World { ends, jobs, .. } = &mut world;
        ends.assert_open();
        assert_eq!(jobs.len(), 0, "seed {seed}: tasks wait for ever");
        let (client, server) = (&ends.client, &ends.server);
        let left = [
            client.machine.calls_in_flight() + client.machine.streams.len(),
            server.machine.calls_in_flight() + server.machine.streams.len(),
            client.terms.incoming.used() + client.terms.outgoing.used(),
            server.terms.incoming.used() + server.terms.outgoing.used(),
        ];
        assert_eq!(left, [0; 4], "seed {seed}");
        tally = world.tally;
    }
    let Tally { replies, whole_streams, broken_streams } = tally;
    assert!(
        replies > 2000 && whole_streams > 1000 && broken_streams > 20,
        "{replies} {whole_streams} {broken_streams}"
    );
}
