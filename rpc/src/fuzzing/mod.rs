//! What must hold for any bytes at each decoder. The property tests below and the targets in
//! `fuzz/` share these; neither is part of the library.

mod frames;

use std::collections::BTreeMap;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};

pub use self::frames::frames;
use crate::codec::{self, BatchReader, COMPACT, EVOLVABLE, Form, Payload};
use crate::fabric::{self, Goal, Hints, History, Offering, Pair, Search, Side};
use crate::handshake::message::HandshakeMessage;
use crate::region::Destination;
use crate::{Bulk, Error, Streaming};

const NESTING: usize = 64;

/// A handshake message is refused, or survives being sent on; and its ports can be paired.
pub fn handshake(bytes: &[u8]) {
    let Ok(message) = HandshakeMessage::decode(bytes) else { return };
    // Not compared, because long text is cut when it is sent.
    assert!(HandshakeMessage::decode(&message.encode()).is_ok());
    if let HandshakeMessage::Terms(terms) = message
        && let Ok(Offering { candidates, .. }) = terms.ports
    {
        let (clients, servers) = candidates.split_at(candidates.len() / 2);
        let now = Instant::now();
        let hints = Hints { history: &History::default(), now, route_sources: &[] };
        let Ok(choices) = fabric::rank(clients, servers, &hints, |_, _| true) else { return };
        let count = choices.len();
        let search = Search::new((clients, servers), choices, Goal::EveryPair, 1, (now, now));
        for Pair { client, server } in (0..count).map(|place| search.pair(place)) {
            let pair = Pair::new(client, server).expect("only pairs that match are ranked");
            assert!(fabric::MTUS.contains(&pair.destination(Side::Client, 0, 0).mtu));
        }
    }
}

/// One of each thing that serde can ask a decoder for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Value {
    Unit,
    Numbers(u8, i32, u64, i128, char, bool),
    Text(String),
    Bytes(Bulk),
    Empties(Vec<()>),
    List(Vec<Value>),
    Fields { map: BTreeMap<String, Value>, next: Option<Box<Value>> },
}

/// The first byte says how many attachments there are, and the rest is the body.
fn payload(bytes: &[u8]) -> Option<Payload> {
    let (attachments, body) = bytes.split_first()?;
    let attachments = vec![Bulk::from(&b"beside"[..]); usize::from(attachments % 3)];
    Some(Payload::new(body.to_vec(), attachments, 0))
}

fn encode(value: &impl Serialize) -> Result<Payload, Error> {
    codec::encode::<_, COMPACT>(value, Form::Reply, usize::MAX, &mut Vec::new())
}

fn decode(payload: Payload) -> Result<Value, Error> {
    codec::decode::<_, COMPACT>(payload, &mut [], Form::Reply, NESTING)
}

/// A stream that has one batch.
struct OneBatch(Option<Payload>);

impl BatchReader for OneBatch {
    fn count_copied(&self, _: usize) {}

    fn poll_batch(
        &mut self,
        _: &mut Context<'_>,
        _: Option<&Destination>,
    ) -> Poll<Option<Result<Payload, Error>>> {
        Poll::Ready(self.0.take().map(Ok))
    }

    fn nesting(&self) -> usize {
        NESTING
    }

    fn describe(&self, error: Error) -> Error {
        error
    }
}

fn read_batch(batch: Payload) -> Vec<Result<Value, Error>> {
    let stream = Streaming::new(futures_util::stream::empty::<Value>());
    let reply = encode(&stream).expect("a stream is a reply");
    let reader: Box<dyn BatchReader> = Box::new(OneBatch(Some(batch)));
    let items: Streaming<Value> =
        codec::decode::<_, COMPACT>(reply, &mut [Some(reader)], Form::Reply, NESTING)
            .expect("it has its reader");
    items.collect().now_or_never().expect("its batch is there")
}

/// A batch gives at least one item or an error, no more items than it has bytes, and nothing
/// after an error.
pub fn items(bytes: &[u8]) {
    let Some(batch) = payload(bytes) else { return };
    let items = read_batch(batch);
    assert!((1..=bytes.len()).contains(&items.len()));
    assert!(items[..items.len() - 1].iter().all(Result::is_ok));
}

/// A body is refused, or its value survives being sent on.
pub fn value(bytes: &[u8]) {
    if let Some(Ok(value)) = payload(bytes).map(decode) {
        let again = encode(&value).and_then(decode);
        // A shorter body may have less allowance for empty elements than the peer's padded one.
        assert!(
            again.as_ref().map_or_else(
                |error| error.to_string().contains("more elements"),
                |again| *again == value
            ),
            "{again:?}"
        );
    }
}

/// Those that only the evolvable decoder can be asked for. serde buffers all of their input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Buffered {
    One { maybe: Option<Option<u8>>, bulk: Bulk, bytes: Vec<u8> },
    Many { all: Vec<Buffered> },
}

/// The same for an evolvable body, without its mark.
pub fn evolvable(bytes: &[u8]) {
    let Some(mut payload) = payload(bytes) else { return };
    payload.body.extend(b"evolving");
    if let Ok(value) = decode_evolvable(payload) {
        assert_eq!(encode_evolvable(&value).and_then(decode_evolvable), Ok(value));
    }
}

fn encode_evolvable(value: &(Value, Buffered)) -> Result<Payload, Error> {
    codec::encode::<_, EVOLVABLE>(value, Form::Reply, usize::MAX, &mut Vec::new())
}

fn decode_evolvable(payload: Payload) -> Result<(Value, Buffered), Error> {
    codec::decode::<_, EVOLVABLE>(payload, &mut [], Form::Reply, NESTING)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::samples;

    fn handshakes() -> Vec<Vec<u8>> {
        samples::handshakes().iter().map(HandshakeMessage::encode).collect()
    }

    fn conversations() -> Vec<Vec<u8>> {
        vec![
            samples::written(&samples::client_frames()),
            samples::written(&samples::server_frames()),
        ]
    }

    fn batch() -> Vec<u8> {
        let body = &encoded_value()[1..];
        let item = [&(body.len() as u32).to_le_bytes(), body].concat();
        [&[0], &item[..], &item].concat()
    }

    /// Otherwise the damage below would never reach the later steps.
    #[test]
    fn the_intact_samples_are_taken_whole() {
        let [from_client, from_server] = &conversations()[..] else { panic!("there are two") };
        assert_eq!(frames::serve(from_client), 15);
        assert_eq!(frames::call(from_server), 15);
        let items = read_batch(payload(&batch()).unwrap());
        assert_eq!(items.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true]);
        let mut evolvable = payload(&evolvable_value()).unwrap();
        evolvable.body.extend(b"evolving");
        decode_evolvable(evolvable).unwrap();
    }

    fn sample_value() -> Value {
        let leaves = vec![
            Value::Numbers(1, -2, 3, 4, 'é', true),
            Value::Text("t".into()),
            Value::Bytes(vec![1].into()),
            Value::Empties(vec![(); 3]),
        ];
        Value::Fields {
            map: [("k".into(), Value::List(leaves))].into(),
            next: Some(Value::Unit.into()),
        }
    }

    fn encoded_value() -> Vec<u8> {
        [&[0], &encode(&sample_value()).unwrap().body[..]].concat()
    }

    fn evolvable_value() -> Vec<u8> {
        let one = Buffered::One { maybe: Some(None), bulk: vec![0; 40_000].into(), bytes: vec![1] };
        let encoded =
            encode_evolvable(&(sample_value(), Buffered::Many { all: vec![one] })).unwrap();
        [&[1], encoded.body.strip_suffix(b"evolving").unwrap()].concat()
    }

    /// One of `intact`, mutated, with lengths made enormous, and cut short or padded.
    fn damaged(intact: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
        let edits = prop::collection::vec(
            (any::<Index>(), prop_oneof![any::<u8>(), 0..4_u8, 250..=255_u8], 1..5_usize),
            0..4,
        );
        (select(intact), edits, prop::option::of(any::<Index>())).prop_map(
            |(mut bytes, edits, new_length)| {
                let length = bytes.len();
                for (place, byte, count) in edits {
                    bytes
                        .iter_mut()
                        .skip(place.index(length))
                        .take(count)
                        .for_each(|old| *old = byte);
                }
                bytes.resize(new_length.map_or(length, |new| new.index(2 * length)), 0);
                bytes
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn damaged_handshake_messages_are_safe(bytes in damaged(handshakes())) {
            handshake(&bytes);
        }

        #[test]
        fn damaged_frames_are_safe(bytes in damaged(conversations())) {
            frames(&bytes);
        }

        #[test]
        fn damaged_batches_are_safe(bytes in damaged(vec![batch()])) {
            items(&bytes);
        }

        #[test]
        fn damaged_values_are_safe(bytes in damaged(vec![encoded_value()])) {
            value(&bytes);
        }

        #[test]
        fn damaged_evolvable_values_are_safe(bytes in damaged(vec![evolvable_value()])) {
            evolvable(&bytes);
        }
    }
}
