//! One of each handshake message and frame, for tests to send and to damage.

use std::time::Duration;

use crate::fabric::{
    Candidate, DownPort, Gid, GidKind, LinkLayer, Offering, Rate, Remark, RemarkKind, Standing,
};
use crate::handshake::message::{HandshakeMessage, Hello, Proposal, StatedTerms, StepReport};
use crate::machine::CallId;
use crate::machine::frame::{Frame, Head, Heading, MessagePosition, Offer, Signal};
use crate::transport::rdma::QueueParameters;
use crate::{Error, ErrorKind, Sealing};

pub(crate) fn handshakes() -> Vec<HandshakeMessage> {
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
            standing: Standing::OnSharedSubnet,
        },
        mtu: 1024,
        lid: 4,
        needs_global_route: false,
        partition_key: 0xffff,
        partition_index: 5,
        manager_lid: 6,
        rate: Rate(7),
        preference: 8,
        has_socket_address: true,
        connections: 9,
    };
    let ports = [GidKind::InfiniBand, GidKind::RoceV2, GidKind::RoceV1, GidKind::RoceV2].map(port);
    let terms = StatedTerms {
        message_size: 4096,
        calls: 2,
        sealing: Sealing::All,
        requires_rdma: true,
        ports: Ok(Offering {
            candidates: ports.into(),
            down: vec![DownPort { name: "rxe1:1".into(), link_layer: LinkLayer::Ethernet }],
            rails: 2,
        }),
    };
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
        HandshakeMessage::Hello(Hello { version: 2, has_secret: true, nonce: [9; 32] }),
        HandshakeMessage::Refusal(error.clone()),
        HandshakeMessage::Proof([5; 48], b"identity".into()),
        HandshakeMessage::Terms(StatedTerms { ports: Err(error.clone()), ..terms.clone() }),
        HandshakeMessage::Terms(terms),
        HandshakeMessage::Attempt(Proposal {
            number: 3,
            indexes: [0, 1],
            is_trial: true,
            time_left,
            parameters,
        }),
        HandshakeMessage::Progress(3, StepReport::Parameters(parameters)),
        HandshakeMessage::Progress(3, StepReport::Done),
        HandshakeMessage::Progress(3, StepReport::Failed(error.clone())),
        HandshakeMessage::Use { attempts: vec![3, 1], remark: None },
        HandshakeMessage::Use {
            attempts: vec![3],
            remark: Some(Remark { kind: RemarkKind::Detour, cause: error.clone() }),
        },
        HandshakeMessage::Ready,
        HandshakeMessage::NotReady(error.clone()),
        HandshakeMessage::UseTcp(error),
    ]
}

/// What a client could send, in that order: a call in pieces, with a stream each way.
pub(crate) fn client_frames() -> Vec<Frame<'static>> {
    let heading = Heading::Request { method: b"a.b", timeout_ms: 1000, metadata_length: 4 };
    let mut frames = message_and_stream(heading);
    frames.extend([Frame::Cancel(CallId(0)), Frame::Goodbye]);
    frames
}

/// What a server could answer to those.
pub(crate) fn server_frames() -> Vec<Frame<'static>> {
    let error = Error::new(ErrorKind::Overloaded, "busy");
    let mut frames = message_and_stream(Heading::Reply);
    frames.extend([
        Frame::Failure(CallId(1), error.clone().with_may_have_run(true)),
        Frame::Goodbye,
        Frame::Abort(error),
    ]);
    frames
}

/// Those that only the RDMA link knows.
fn bulk_frames() -> [Frame<'static>; 4] {
    let position = MessagePosition { id: CallId(1).stream(2).batch(3), part: 4, offset: 5 };
    let offer = |tag| Frame::Offer(Offer { rail: 1, position, length: 9, tag });
    let answer = |is_accepted| Frame::Answer { rail: 2, is_accepted };
    [offer(None), offer(Some([6; 16])), answer(true), answer(false)]
}

fn message_and_stream(heading: Heading<'static>) -> Vec<Frame<'static>> {
    let call = CallId(0);
    let first = call.stream(1);
    let second = call.stream(2);
    let message = Head {
        id: call.message(),
        heading,
        body_length: 4,
        attachment_lengths: &[[3, 0, 0, 0]],
        streams: 2,
        data: b"ab",
    };
    let items = |sequence, data| Head {
        id: first.batch(sequence),
        heading: Heading::Items,
        body_length: 4,
        attachment_lengths: &[],
        streams: 0,
        data,
    };
    vec![
        Frame::Head(message),
        Frame::Fragment(MessagePosition { id: call.message(), part: 1, offset: 0 }, b"xyz"),
        Frame::Probe,
        Frame::Head(items(0, b"ef")),
        Frame::Fragment(MessagePosition { id: call.message(), part: 0, offset: 2 }, b"cd"),
        Frame::Head(items(1, b"ijkl")),
        Frame::Stream(first, Signal::Want { bytes: 100_000, can_wait: true }),
        Frame::Stream(first, Signal::Credit(5000)),
        Frame::Stream(first, Signal::Return(7)),
        Frame::Stream(first, Signal::End),
        Frame::Fragment(MessagePosition { id: first.batch(0), part: 0, offset: 2 }, b"gh"),
        Frame::Stream(second, Signal::Break(Error::new(ErrorKind::SourceFailed, "broke"))),
        Frame::Stream(first, Signal::Stop),
        Frame::ProbeAnswer,
    ]
}

pub(crate) fn written(frames: &[Frame<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    frames.iter().for_each(|frame| assert!(frame.write(&mut bytes)));
    bytes
}

#[test]
fn every_handshake_message_is_read_as_it_was_written_and_may_have_nothing_after_it() {
    for message in handshakes() {
        let mut bytes = message.encode();
        assert_eq!(HandshakeMessage::decode(&bytes), Ok(message));
        bytes.extend([200, 0, 0]);
        assert!(HandshakeMessage::decode(&bytes).is_err());
    }
}

#[test]
fn every_frame_is_read_as_it_was_written() {
    for frame in [client_frames(), server_frames(), bulk_frames().into()].concat() {
        let mut bytes = Vec::new();
        frame.write(&mut bytes);
        assert_eq!(Frame::read(&mut &bytes[..]), Ok(Some(frame)));
    }
}
