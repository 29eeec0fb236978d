//! A link on a stream that shows which memory each read and write has touched.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use tokio::io::ReadBuf;

use tokio::io::AsyncWrite;

use super::*;
use crate::codec::Payload;
use crate::machine::{EncodedRequest, Event, Method, Methods, Terms};
use crate::seal::{Channel, Keys};
use crate::{Bulk, Limits};

#[derive(Default)]
struct Wire {
    bytes: VecDeque<u8>,
    /// The most that one read or write moves.
    chunk: usize,
    written_from: Vec<Range<usize>>,
    read_into: Vec<Range<usize>>,
}

#[derive(Clone)]
struct Stream(Arc<Mutex<Wire>>);

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        space: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut wire = self.0.lock();
        let count = wire.chunk.min(wire.bytes.len()).min(space.remaining());
        space.put_slice(&wire.bytes.drain(..count).collect::<Vec<_>>());
        wire.read_into.push(addresses(space.filled()));
        if count > 0 { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut wire = self.0.lock();
        let mut count = 0;
        for slice in slices {
            let taken = &slice[..slice.len().min(wire.chunk - count)];
            wire.bytes.extend(taken);
            wire.written_from.push(addresses(taken));
            count += taken.len();
        }
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Sends requests from a client's link to a server's, `chunk` bytes at a time.
fn carry(requests: &[Payload], chunk: usize, sealing: Sealing) -> (Vec<Payload>, Wire) {
    let [client_keys, server_keys] = Keys::pair();
    let terms = Terms::with_limits(&Limits::default());
    let now = Instant::now();
    let context = &mut Context::from_waker(Waker::noop());
    let stream = Stream(Arc::new(Mutex::new(Wire { chunk, ..Wire::default() })));

    let mut client = Machine::client(&terms, now);
    for payload in requests.iter().cloned() {
        let request = EncodedRequest::plain("a.b", payload);
        client.start_call(request, now, Duration::from_secs(1), Waker::noop()).unwrap();
    }
    let client = LockedMachine::new(client);
    let new_link = |keys: Keys| {
        let mut link = SocketLink::new(Box::new(stream.clone()));
        if sealing > Sealing::None {
            link.seal(keys.ciphers(Channel::Socket), sealing);
        }
        link
    };
    let mut link = new_link(client_keys);
    while link.poll_send(context, &client, &terms.counters).is_pending() {}

    let method = Method { name: "a.b", is_inline: false, takes_context: false };
    let methods = Arc::new(Methods::new(vec![method]).unwrap());
    let server = LockedMachine::new(Machine::server(methods, 0, &terms, now));
    let mut link = new_link(server_keys);
    while link.receive(context, &server, &terms.counters, now).unwrap() == ReceiveOutcome::Received
    {
    }

    let mut events = Vec::new();
    server.with(|server| server.take_events(&mut events));
    let mut received = vec![Payload::default(); requests.len()];
    for event in events {
        let Event::Arrived(arrival, payload) = event else { panic!("a call was refused") };
        received[arrival.id.0 as usize] = payload;
    }
    (received, std::mem::take(&mut stream.0.lock()))
}

fn random_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

fn request(body: usize, attachments: &[usize]) -> Payload {
    let attachments = attachments.iter().map(|&length| Bulk::from(random_bytes(length))).collect();
    Payload::new(random_bytes(body), attachments, 0)
}

/// How many bytes of `value` lie in the `touched` stretches.
fn overlap(touched: &[Range<usize>], value: &[u8]) -> usize {
    let value = addresses(value);
    touched.iter().map(|range| (range.start.max(value.start)..range.end.min(value.end)).len()).sum()
}

#[test]
fn a_large_value_is_written_from_where_it_is_and_read_into_its_own_buffer() {
    let lengths = [100_000, 1 << 20, (5 << 20) + 3000];
    let cases =
        [Sealing::None, Sealing::Messages].map(|level| lengths.map(|length| (level, length)));
    for (sealing, length) in cases.into_iter().flatten() {
        let sent = [request(20, &[length])];
        let (received, wire) = carry(&sent, 300_000, sealing);
        assert_eq!(received, sent);
        assert_eq!(overlap(&wire.written_from, &sent[0].attachments[0]), length);
        // The read that finds a fragment's header brings the start of its bytes too.
        let copied = length - overlap(&wire.read_into, &received[0].attachments[0]);
        let fragments = length.div_ceil(1 << 20);
        assert!(copied <= fragments * 2 * input::SMALLEST_READ, "{copied} of {length}");
    }
}

#[test]
fn messages_arrive_whole_wherever_reads_and_writes_are_cut() {
    let mut sent =
        vec![request(70_000, &[33_000, 40_000]), request(300_000, &[]), request(5000, &[32_768])];
    sent.extend((0..70).map(|length| request(9 + length, &[])));
    for sealing in Sealing::LEVELS {
        for chunk in (1..30).chain([4095, 4096, 4097, 70_001]) {
            assert!(carry(&sent, chunk, sealing).0 == sent, "{sealing}: {chunk} bytes at a time");
        }
    }
}
