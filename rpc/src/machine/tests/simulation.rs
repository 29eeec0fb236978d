//! Two machines, the frames between them, and a clock that moves only when a test says so.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use crate::codec::Payload;
use crate::machine::frame::{Frame, MAX_FRAME};
use crate::machine::*;
use crate::{Bulk, Error, Limits};

pub const MIB: usize = 1 << 20;
pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(86_400);
const METHODS: [&str; 3] = ["t.first", "t.second", "t.third"];

/// Remembers that it was woken.
#[derive(Default)]
pub struct Task(AtomicBool);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Task {
    pub fn new() -> (Arc<Self>, Waker) {
        let task = Arc::new(Self::default());
        (Arc::clone(&task), task.into())
    }

    pub fn was_woken(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

/// One end, with what its driver would keep.
pub struct End<R> {
    pub machine: Machine<R>,
    pub terms: Terms,
    /// It is told the time only when it has asked for that, or when something has arrived.
    timer: Instant,
    pub timeouts: usize,
    pub ending: Option<Ending>,
    /// While set, it takes no frames.
    pub is_deaf: bool,
}

impl<R: Role> End<R> {
    fn new(machine: Machine<R>, terms: Terms) -> Self {
        let timer = machine.time();
        Self { machine, terms, timer, timeouts: 0, ending: None, is_deaf: false }
    }

    /// Does what a driver does at the end of a turn.
    fn advance(&mut self, now: Instant) {
        if self.ending.is_none() {
            match self.machine.advance(now) {
                Ok(Progress::Closing) if self.machine.outbox().is_empty() => {
                    self.end(Ending::Orderly);
                }
                Ok(Progress::Open | Progress::Closing) => {}
                Ok(Progress::Closed) => self.end(Ending::Orderly),
                Err(error) => self.end(Ending::Failed(error)),
            }
        }
        self.timer = self.machine.take_new_timeout().unwrap_or(self.timer);
        self.wake_tasks();
    }

    pub fn wake_tasks(&mut self) {
        self.machine.collect_wakers().drain(..).for_each(Waker::wake);
    }

    pub fn end(&mut self, ending: Ending) {
        self.machine.close(&ending.error());
        self.ending = Some(ending);
        self.wake_tasks();
    }

    pub fn receive(&mut self, mut frames: &[u8], now: Instant) {
        self.machine.note_input(now);
        while self.ending.is_none()
            && let Some(frame) = Frame::read(&mut frames).unwrap()
        {
            if let Err(error) = self.machine.on_frame(frame) {
                self.end(Ending::Failed(error));
            }
        }
        self.advance(now);
    }

    /// Moves one send of at most `room` bytes to `peer`; false if there was none.
    pub fn send_to<P: Role>(&mut self, peer: &mut End<P>, room: usize, now: Instant) -> bool {
        if self.machine.must_advance() {
            self.advance(now);
        }
        if peer.is_deaf || !self.machine.outbox().has_frames() {
            return false;
        }
        let mut buffer = vec![0; room];
        let mut free = &mut buffer[..];
        self.machine.outbox().fill(&mut free);
        let length = room - free.len();
        self.wake_tasks();
        peer.receive(&buffer[..length], now);
        true
    }

    pub fn failure(&self) -> String {
        match &self.ending {
            Some(Ending::Failed(error)) => error.to_string(),
            other => panic!("it has not failed: {other:?}"),
        }
    }

    /// Offers the stream one batch, if it has room.
    pub fn try_send(&mut self, stream: StreamId, batch: &Payload) -> bool {
        let has_room =
            matches!(self.machine.poll_room(stream, Waker::noop()), Poll::Ready(Some(_)));
        if has_room {
            self.machine.send_batch(stream, batch.clone());
        }
        has_room
    }

    pub fn read(&mut self, stream: StreamId) -> Poll<Option<Result<Payload, Error>>> {
        self.machine.poll_batch(stream, Waker::noop(), None)
    }

    pub fn is_stopped(&mut self, stream: StreamId) -> bool {
        self.machine.poll_room(stream, Waker::noop()) == Poll::Ready(None)
    }
}

pub struct Simulation {
    pub client: End<Calling>,
    pub server: End<Serving>,
    pub now: Instant,
    pub refusals: usize,
    arrivals: VecDeque<(Arrival, Payload)>,
}

impl Simulation {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        change(&mut limits);
        Self::between(Terms::with_limits(&limits), Terms::with_limits(&limits), limits.streams)
    }

    /// Another connection to the same server.
    pub fn beside(&self) -> Self {
        let own = &self.server.terms;
        let copy =
            |incoming, outgoing| Terms { incoming, outgoing, counters: Arc::default(), ..*own };
        let client = copy(Quota::new(own.incoming.limit()), Quota::new(own.outgoing.limit()));
        let server = copy(Arc::clone(&own.incoming), Arc::clone(&own.outgoing));
        Self::between(client, server, Limits::default().streams)
    }

    pub fn between(client: Terms, server: Terms, max_streams: usize) -> Self {
        let now = Instant::now();
        let methods = METHODS.map(|name| Method { name, is_inline: false, takes_context: true });
        let methods = Arc::new(Methods::new(methods.into()).unwrap());
        Self {
            client: End::new(Machine::client(&client, now), client),
            server: End::new(Machine::server(methods, max_streams, &server, now), server),
            now,
            refusals: 0,
            arrivals: VecDeque::new(),
        }
    }

    pub fn step_to_server(&mut self, room: usize) -> bool {
        self.client.send_to(&mut self.server, room, self.now)
    }

    pub fn step_to_client(&mut self, room: usize) -> bool {
        self.server.send_to(&mut self.client, room, self.now)
    }

    /// Moves frames until neither end has any.
    pub fn settle(&mut self) {
        while self.step_to_server(MAX_FRAME) | self.step_to_client(MAX_FRAME) {}
    }

    /// Lets `time` pass, with each timeout at its moment.
    pub fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        loop {
            self.settle();
            let client = self.client.ending.is_none().then_some(self.client.timer);
            let server = self.server.ending.is_none().then_some(self.server.timer);
            let next = client.into_iter().chain(server).min().filter(|&next| next <= end);
            self.now = next.unwrap_or(end).max(self.now);
            if next.is_none() {
                return;
            } else if next == client {
                self.client.timeouts += 1;
                self.client.advance(self.now);
            } else {
                self.server.timeouts += 1;
                self.server.advance(self.now);
            }
        }
    }

    pub fn call(&mut self, method: usize, payload: Payload) -> CallId {
        self.call_within(method, payload, DAY)
    }

    pub fn call_within(&mut self, method: usize, payload: Payload, timeout: Duration) -> CallId {
        let request = EncodedRequest::plain(METHODS[method], payload);
        self.client.machine.start_call(request, self.now, timeout, Waker::noop()).unwrap()
    }

    pub fn reply(&mut self, call: CallId) -> Poll<Result<Payload, Unanswered>> {
        self.client.machine.poll_reply(call, Waker::noop())
    }

    pub fn failure_of(&mut self, call: CallId) -> Error {
        match self.reply(call) {
            Poll::Ready(Err(Unanswered::Failed(error))) => error,
            other => panic!("it has not failed: {other:?}"),
        }
    }

    /// The oldest request that has reached the server and has not been taken.
    pub fn next_arrival(&mut self) -> Option<(Arrival, Payload)> {
        let mut events = Vec::new();
        self.server.machine.take_events(&mut events);
        for event in events {
            match event {
                Event::Arrived(arrival, payload) => self.arrivals.push_back((arrival, payload)),
                Event::Refused(_) => self.refusals += 1,
            }
        }
        self.arrivals.pop_front()
    }

    /// Settles, and takes all the calls that have reached the server.
    pub fn arrivals(&mut self) -> Vec<CallId> {
        self.settle();
        std::iter::from_fn(|| self.next_arrival()).map(|(arrival, _)| arrival.id).collect()
    }

    pub fn answer(&mut self, call: CallId, reply: Payload) {
        let opened = self.server.machine.open_reply_streams(call, reply.streams);
        self.server.machine.answer(call, opened.map(|()| reply));
    }

    /// Makes a call with one stream to the server or from it, and sees it to its reply.
    pub fn open_stream(&mut self, is_upload: bool) -> StreamId {
        let call = self.call(0, with_streams(is_upload.into()));
        assert_eq!(self.arrivals(), [call]);
        self.answer(call, with_streams((!is_upload).into()));
        self.settle();
        assert!(matches!(self.reply(call), Poll::Ready(Ok(_))));
        call.stream(1)
    }

    pub fn assert_open(&self) {
        assert_eq!((&self.client.ending, &self.server.ending), (&None, &None));
    }
}

pub fn body(length: usize) -> Payload {
    Payload::new(vec![7; length], Vec::new(), 0)
}

pub fn with_streams(streams: u8) -> Payload {
    Payload::new(vec![7; 10], Vec::new(), streams)
}

pub fn attached(value: &Bulk) -> Payload {
    Payload::new(vec![7; 10], vec![value.clone()], 0)
}

pub fn zeros(length: usize) -> Bulk {
    vec![0; length].into()
}

pub fn random_payload(random: &mut fastrand::Rng) -> Payload {
    let bytes = |random: &mut fastrand::Rng, length| {
        let mut bytes = vec![0; length];
        random.fill(&mut bytes);
        bytes
    };
    let attachments = (0..random.usize(..8).saturating_sub(5))
        .map(|_| {
            let length = random.usize(32 << 10..90_000);
            Bulk::from(bytes(random, length))
        })
        .collect();
    let longest = 1 << random.u8(..17);
    let length = random.usize(1..=longest);
    Payload::new(bytes(random, length), attachments, 0)
}
