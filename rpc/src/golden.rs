//! One of each handshake message and frame, and the bytes that they have in every release.
//! A line of `wire-1.golden` never changes; a new message adds one.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::codec::{self, Payload};
use crate::fabric::{Candidate, Gid, GidKind};
use crate::handshake::message::{Hello, Message, Terms};
use crate::metadata::Metadata;
use crate::transport::frame::{Frame, Head, Place};
use crate::transport::rdma::QueueParameters;
use crate::transport::{CallId, Heading};
use crate::{Bulk, Error, ErrorKind, Secret};

pub(crate) fn handshakes() -> Vec<(&'static str, Message)> {
    let error = Error::new(ErrorKind::PortDown, "down").advice("up");
    let port = |kind| Candidate {
        device: "rxe0".into(),
        port: 1,
        gid: Gid {
            index: 2,
            value: [0xfe80, 0, 0, 0, 0, 0, 0, 3].into(),
            kind,
            interface: Some("eth0".into()),
            prefix_length: Some(64),
        },
        mtu: 1024,
        lid: 4,
        needs_global_route: false,
        partition_key: 0xffff,
        partition_index: 5,
    };
    let ports = [GidKind::InfiniBand, GidKind::RoceV2, GidKind::RoceV1, GidKind::RoceV2].map(port);
    let terms =
        Terms { message_size: 4096, calls: 2, requires_rdma: true, ports: Ok(ports.into()) };
    let parameters = QueueParameters {
        numbers: [1, 2],
        first_sequence: 3,
        receives: 14,
        buffer_size: 4096,
        transfers: 4,
        bulk_buffer_size: 1 << 20,
    };
    let time_left = Duration::from_secs(4);
    vec![
        (
            "hello",
            Message::Hello(Hello {
                versions: 1..=2,
                features: 1,
                has_secret: true,
                nonce: [9; 32],
            }),
        ),
        ("refusal", Message::Refusal(error.clone())),
        ("proof", Message::Proof([5; 32])),
        (
            "terms-without-ports",
            Message::Terms(Terms { ports: Err(error.clone()), ..terms.clone() }),
        ),
        ("terms", Message::Terms(terms)),
        ("attempt", Message::Attempt { client: 0, server: 1, time_left, parameters }),
        ("parameters", Message::Parameters(parameters)),
        ("step-done", Message::StepDone),
        ("step-failed", Message::StepFailed(error.clone())),
        ("use-tcp", Message::UseTcp(error)),
    ]
}

/// In an order that a connection could have.
pub(crate) fn frames() -> Vec<(&'static str, Frame<'static>)> {
    let (id, error) = (CallId(1), Error::new(ErrorKind::Overloaded, "busy"));
    let heading = Heading::Request {
        method: "a.b",
        timeout: Duration::from_secs(1),
        metadata: Metadata::default().with("k", "v"),
    };
    let request = Head { id, heading, body_length: 4, attachment_lengths: vec![3], data: b"ab" };
    let reply = Head {
        id,
        heading: Heading::Reply,
        body_length: 9,
        attachment_lengths: Vec::new(),
        data: b"e",
    };
    vec![
        ("request", Frame::Head(request)),
        ("attachment", Frame::Fragment(Place { id, part: 1, offset: 0 }, b"xyz")),
        ("probe", Frame::Probe),
        ("fragment", Frame::Fragment(Place { id, part: 0, offset: 2 }, b"cd")),
        ("reply", Frame::Head(reply)),
        ("cancel", Frame::Cancel(id)),
        ("failure", Frame::Failure(id, error.clone().with_may_have_run(true))),
        ("offer", Frame::Offer(Place { id, part: 2, offset: 3 }, 9)),
        ("accept", Frame::Accept),
        ("decline", Frame::Decline),
        ("probe-answer", Frame::ProbeAnswer),
        ("goodbye", Frame::Goodbye),
        ("abort", Frame::Abort(error)),
    ]
}

/// Checks `found` against the line called `name`.
fn golden(name: &str, found: &[u8]) {
    let line = format!("{name} {}", hex::encode(found));
    assert!(
        include_str!("wire-1.golden").lines().any(|golden| golden == line),
        "not golden: {line}"
    );
}

#[test]
fn every_handshake_message_has_its_golden_bytes_and_may_gain_an_extension() {
    for (name, message) in handshakes() {
        golden(name, &message.encode());
        for extension in [&[][..], &[200, 2, 0, 7, 7]] {
            assert_eq!(
                Message::decode(&[&message.encode(), extension].concat()).as_ref(),
                Ok(&message)
            );
        }
    }
}

#[test]
fn every_frame_has_its_golden_bytes() {
    for (name, frame) in frames() {
        let mut bytes = Vec::new();
        frame.write(&mut bytes);
        golden(name, &bytes);
        assert_eq!(Frame::read(&mut &bytes[..]), Ok(Some(frame)));
    }
}

#[test]
fn a_body_has_its_golden_bytes() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Body {
        numbers: (u8, i32, u64, f32, bool, char),
        map: BTreeMap<String, Vec<Option<u16>>>,
        outcome: Result<(), Duration>,
        inside: Bulk,
        beside: Bulk,
    }
    let body = Body {
        numbers: (255, -2, 1 << 40, 0.5, true, 'é'),
        map: [("key".into(), vec![None, Some(300)])].into(),
        outcome: Err(Duration::from_millis(1500)),
        inside: vec![7; 2].into(),
        beside: vec![8; 1 << 20].into(),
    };
    let payload: Payload = codec::encode(&body, usize::MAX).unwrap();
    golden("body", &payload.body);
    assert_eq!(codec::decode(payload, 64), Ok(body));
}

#[test]
fn every_kind_of_error_keeps_its_code() {
    for kind in (0..256).map(ErrorKind::from_code) {
        golden(&format!("{kind:?}"), &(kind as u16).to_le_bytes());
    }
}

#[test]
fn a_derived_key_never_changes() {
    golden("derived-key", &Secret::new([b's'; 16]).unwrap().derive("purpose"));
}
