//! Any bytes as frames, into a server's machine and a client's. Each has an application that
//! answers, reads and sends whatever it can.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crate::codec::Payload;
use crate::machine::frame::{Frame, Signal};
use crate::machine::{
    CallId, EncodedRequest, Event, Machine, Method, Methods, Role, StreamId, Terms,
};
use crate::{Error, ErrorKind, Limits};

/// The time between two frames: long enough for a conversation to cross ticks and deadlines.
const STEP: Duration = Duration::from_millis(200);

/// Frames are refused, or can be written again. No end takes more bytes than were sent or than its
/// limits allow, and each gives all memory back.
pub fn frames(bytes: &[u8]) {
    let mut input = bytes;
    while let Ok(Some(frame)) = Frame::read(&mut input) {
        let mut again = Vec::new();
        assert!(frame.write(&mut again));
        let reread = Frame::read(&mut &again[..]);
        // Text is made printable when it is read, and cut when it is long.
        let has_text = matches!(
            frame,
            Frame::Failure(..) | Frame::Abort(_) | Frame::Stream(_, Signal::Break(_))
        );
        assert!(reread == Ok(Some(frame)) || has_text && reread.is_ok());
    }
    assert!(serve(bytes) <= bytes.len());
    assert!(call(bytes) <= bytes.len());
}

fn terms() -> Terms {
    let limits = Limits { message_size: 1 << 20, buffered_bytes: 2 << 20, ..Limits::default() };
    Terms::with_limits(&limits)
}

fn payload(streams: u8) -> Payload {
    Payload::new(vec![7; 3000], Vec::new(), streams)
}

#[derive(Default)]
struct Application {
    readers: Vec<StreamId>,
    sources: Vec<StreamId>,
    received: usize,
}

impl Application {
    fn accept(&mut self, call: CallId, payload: &Payload) {
        self.received += payload.length();
        self.readers.extend(call.streams(payload.streams));
    }

    fn work<R: Role>(&mut self, machine: &mut Machine<R>) {
        for &reader in &self.readers {
            while let Poll::Ready(Some(Ok(batch))) = machine.poll_batch(reader, Waker::noop(), None)
            {
                self.received += batch.length();
            }
        }
        for &source in &self.sources {
            if let Poll::Ready(Some(_)) = machine.poll_room(source, Waker::noop()) {
                machine.send_batch(source, payload(0));
            }
        }
        machine.outbox().fill(&mut Vec::new());
        machine.collect_wakers().clear();
    }
}

/// Feeds the frames, with `react` after each. Returns how many bytes reached the application.
fn feed<R: Role>(
    mut input: &[u8],
    mut machine: Machine<R>,
    terms: &Terms,
    mut application: Application,
    mut react: impl FnMut(&mut Machine<R>, &mut Application),
) -> usize {
    while let Ok(Some(frame)) = Frame::read(&mut input) {
        let now = machine.time() + STEP;
        machine.note_input(now);
        if machine.on_frame(frame).and_then(|()| machine.advance(now)).is_err() {
            break;
        }
        react(&mut machine, &mut application);
        application.work(&mut machine);
    }
    machine.close(&Error::new(ErrorKind::ConnectionLost, "the input has ended"));
    application.readers.into_iter().for_each(|reader| machine.drop_reader(reader));
    assert_eq!(terms.outgoing.used(), 0);
    drop(machine);
    assert_eq!(terms.incoming.used(), 0);
    application.received
}

pub(super) fn serve(input: &[u8]) -> usize {
    let terms = terms();
    let method = Method { name: "a.b", is_inline: false, takes_context: true };
    let methods = Arc::new(Methods::new(vec![method]).expect("one name is unique"));
    let server = Machine::server(methods, 8, &terms, Instant::now());
    feed(input, server, &terms, Application::default(), |server, application| {
        assert!(terms.incoming.used() <= terms.incoming.limit());
        let mut events = Vec::new();
        server.take_events(&mut events);
        for event in events {
            if let Event::Arrived(arrival, request) = event {
                application.accept(arrival.id, &request);
                let opened = server.open_reply_streams(arrival.id, 1);
                server.answer(arrival.id, opened.map(|()| payload(1)));
                application.sources.extend(arrival.id.streams(1));
            }
        }
    })
}

pub(super) fn call(input: &[u8]) -> usize {
    let terms = terms();
    let now = Instant::now();
    let mut client = Machine::client(&terms, now);
    let mut calls = Vec::new();
    for timeout in [10 * STEP, 1000 * STEP] {
        let request = EncodedRequest::plain("a.b", payload(1));
        calls.extend(client.start_call(request, now, timeout, Waker::noop()));
    }
    let sources = calls.iter().map(|call| call.stream(1)).collect();
    let application = Application { sources, ..Application::default() };
    feed(input, client, &terms, application, |client, application| {
        calls.retain(|&call| match client.poll_reply(call, Waker::noop()) {
            Poll::Ready(reply) => {
                reply.iter().for_each(|payload| application.accept(call, payload));
                false
            }
            Poll::Pending => true,
        });
    })
}
