//! What must hold for any bytes at each decoder. The property tests below and the targets in
//! `fuzz/` share these; neither is part of the library.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Bulk;
use crate::codec::{self, Payload};
use crate::fabric::{self, Pair, Side};
use crate::handshake::message::Message;
use crate::transport::Collector;
use crate::transport::frame::Frame;

/// A handshake message is refused, or survives being sent on; and its ports can be paired.
pub fn handshake(bytes: &[u8]) {
    let Ok(message) = Message::decode(bytes) else { return };
    // Not compared, because long text is cut when it is sent.
    assert!(Message::decode(&message.encode()).is_ok());
    if let Message::Terms(terms) = message
        && let Ok(ports) = terms.ports
    {
        let (clients, servers) = ports.split_at(ports.len() / 2);
        for (client, server) in fabric::pairs(clients, servers).unwrap_or_default() {
            let pair = Pair::new(clients[client].clone(), servers[server].clone())
                .expect("`pairs` returns only pairs that match");
            assert!(fabric::MTUS.contains(&pair.destination(Side::Client, 0, 0).mtu));
        }
    }
}

/// Frames are refused, or can be written again; and no message has more bytes than were sent.
pub fn frames(bytes: &[u8]) {
    let (mut input, mut receiver) = (bytes, Collector::exchange());
    while let Ok(Some(frame)) = Frame::read(&mut input) {
        let mut again = Vec::new();
        assert!(frame.write(&mut again));
        let reread = Frame::read(&mut &again[..]);
        assert!(
            reread.as_ref() == Ok(&Some(frame.clone()))
                || matches!(frame, Frame::Failure(..) | Frame::Abort(_)) && reread.is_ok(),
            "{frame:?}"
        );
        if receiver.on_frame(frame).is_err() {
            break;
        }
    }
    assert!(
        Collector::delivered(&receiver).iter().map(|(_, payload)| payload.length()).sum::<usize>()
            <= bytes.len()
    );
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

/// A body is refused, or its value survives being sent on.
pub fn value(bytes: &[u8]) {
    let Some((attachments, body)) = bytes.split_first() else { return };
    let payload = Payload {
        body: Bytes::copy_from_slice(body),
        attachments: vec![Bulk::from(&b"beside"[..]); usize::from(attachments % 3)],
    };
    if let Ok(value) = codec::decode::<Value>(payload, 64) {
        let again = codec::encode(&value, usize::MAX)
            .and_then(|payload| codec::decode::<Value>(payload, 64));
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::fabric::{Candidate, Gid, GidKind};
    use crate::handshake::message::{Hello, Terms};
    use crate::metadata::Metadata;
    use crate::transport::frame::{Head, Place};
    use crate::transport::rdma::QueueParameters;
    use crate::transport::{CallId, Heading};
    use crate::{Error, ErrorKind};

    fn handshakes() -> Vec<Message> {
        let error = Error::new(ErrorKind::PortDown, "down").advice("up");
        let gid = Gid {
            index: 1,
            value: [0xfe80, 0, 0, 0, 0, 0, 0, 1].into(),
            kind: GidKind::RoceV2,
            interface: Some("eth0".into()),
            prefix_length: Some(64),
        };
        let port = Candidate {
            device: "rxe0".into(),
            port: 1,
            gid,
            mtu: 1024,
            lid: 0,
            needs_global_route: false,
            partition_key: 0xffff,
            partition_index: 0,
        };
        let terms =
            Terms { message_size: 4096, calls: 1, requires_rdma: true, ports: Ok(vec![port; 4]) };
        let parameters = QueueParameters {
            numbers: [1, 2],
            first_sequence: 3,
            receives: 14,
            buffer_size: 4096,
            transfers: 4,
            bulk_buffer_size: 1 << 20,
        };
        vec![
            Message::Hello(Hello {
                versions: 1..=2,
                features: 1,
                has_secret: true,
                nonce: [9; 32],
            }),
            Message::Proof([5; 32]),
            Message::Terms(Terms { ports: Err(error.clone()), ..terms.clone() }),
            Message::Terms(terms),
            Message::Attempt {
                client: 0,
                server: 1,
                time_left: Duration::from_secs(4),
                parameters,
            },
            Message::Parameters(parameters),
            Message::StepDone,
            Message::StepFailed(error.clone()),
            Message::UseTcp(error.clone()),
            Message::Refusal(error),
        ]
    }

    fn conversation() -> Vec<u8> {
        let (id, error) = (CallId(1), Error::new(ErrorKind::Overloaded, "busy"));
        let heading = Heading::Request {
            method: "a.b",
            timeout: Duration::from_secs(1),
            metadata: Metadata::default().with("k", "v"),
        };
        let mut bytes = Vec::new();
        for frame in [
            Frame::Head(Head {
                id,
                heading,
                body_length: 4,
                attachment_lengths: vec![3],
                data: b"ab",
            }),
            Frame::Fragment(Place { id, part: 1, offset: 0 }, b"xyz"),
            Frame::Probe,
            Frame::Fragment(Place { id, part: 0, offset: 2 }, b"cd"),
            Frame::Head(Head {
                id,
                heading: Heading::Reply,
                body_length: 9,
                attachment_lengths: Vec::new(),
                data: b"e",
            }),
            Frame::Cancel(id),
            Frame::Failure(id, error),
            Frame::Offer(Place { id, part: 1, offset: 0 }, 9),
        ] {
            frame.write(&mut bytes);
        }
        bytes
    }

    fn encoded_value() -> Vec<u8> {
        let leaves = vec![
            Value::Numbers(1, -2, 3, 4, 'é', true),
            Value::Text("t".into()),
            Value::Bytes(vec![1].into()),
            Value::Empties(vec![(); 3]),
        ];
        let value = Value::Fields {
            map: [("k".into(), Value::List(leaves))].into(),
            next: Some(Value::Unit.into()),
        };
        [&[0], &codec::encode(&value, usize::MAX).unwrap().body[..]].concat()
    }

    /// One of `samples`, mutated, with lengths made enormous, and cut short or padded.
    fn damaged(samples: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
        let edits = prop::collection::vec(
            (any::<Index>(), prop_oneof![any::<u8>(), 0..4_u8, 250..=255_u8], 1..5_usize),
            0..4,
        );
        (select(samples), edits, prop::option::of(any::<Index>())).prop_map(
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

    #[test]
    fn every_handshake_message_survives_the_wire_with_or_without_an_extension() {
        for message in handshakes() {
            for extension in [&[][..], &[200, 2, 0, 7, 7]] {
                assert_eq!(
                    Message::decode(&[&message.encode(), extension].concat()).as_ref(),
                    Ok(&message)
                );
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn damaged_handshake_messages_are_safe(bytes in damaged(handshakes().iter().map(Message::encode).collect())) {
            handshake(&bytes);
        }

        #[test]
        fn damaged_frames_are_safe(bytes in damaged(vec![conversation()])) {
            frames(&bytes);
        }

        #[test]
        fn damaged_values_are_safe(bytes in damaged(vec![encoded_value()])) {
            value(&bytes);
        }
    }
}
