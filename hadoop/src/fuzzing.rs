//! What must hold for any bytes at each parser. The tests below and the targets in `fuzz/` share
//! these; neither is part of the library.

use bytes::Bytes;
use prost::Message;
use verbline_conf::Config;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{BlockId, PACKET_SIZE};

use crate::digest_md5::{Challenge, Response};
use crate::ipc::Call;
use crate::ipc::frames::Frame;
use crate::messages::ipc::Sasl;
use crate::messages::transfer::ChecksumKind;
use crate::messages::{AddBlock, CRC32C};
use crate::transfer::{Arrival, IncomingPackets, Request};
use crate::{Gate, Ticket};

pub(crate) fn open_gate() -> Gate {
    let mut config = Config::new();
    config.set("ipc.auth", "none").set("ipc.transport", "tcp");
    let endpoint = config.endpoint().expect("the settings are valid");
    Gate::new(&config, &endpoint, None).expect("the settings are valid")
}

fn run(work: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.expect("a runtime with no threads can be made").block_on(work);
}

/// A frame of the IPC is parsed or refused, and no proof of a token is found in it.
pub fn frame(bytes: &[u8]) {
    let Ok(Frame { header, body }) = Frame::parse(Bytes::copy_from_slice(bytes)) else { return };
    if let Ok(call) = Call::parse(&header, body.clone()) {
        let _ = call.arguments::<AddBlock>();
    }
    let sasl = Sasl::decode_length_delimited(body).unwrap_or_default();
    if let Some(response) = Response::parse(sasl.token()) {
        let _ = response.identifier().map(|identifier| Ticket::decode(&identifier));
        let challenge = Challenge::new().expect("the system has random bytes");
        assert_eq!(challenge.verify(&response, "password"), None);
    }
}

/// A request of the data transfer, and its ticket, are parsed or refused.
pub fn request(mut bytes: &[u8]) {
    run(async {
        let gate = open_gate();
        if let Ok(Request::Write(write)) = Request::read_next(&mut bytes, &gate).await {
            let _ = Ticket::from_message(&write.header.base.token, &gate);
        }
    });
}

/// A writer's packets follow on from each other and fit a pipeline, until one is refused. The first
/// two bytes choose the checksums.
pub fn packets(bytes: &[u8]) {
    let Some((&[algorithm, chunk_size], input)) = bytes.split_first_chunk() else { return };
    let kind = ChecksumKind { algorithm: algorithm.into(), chunk_size: 4 * u32::from(chunk_size) };
    run(async {
        let gate = open_gate();
        let Ok(mut packets) = IncomingPackets::new(input, &gate, &kind, Prefix::default()) else {
            return;
        };
        let mut length = 0;
        while let Ok(arrival) = packets.next().await {
            let Arrival::Packet(packet, _) = arrival else { continue };
            let data = &packet.chunks.data;
            assert!(packet.after.length == length && data.len() <= PACKET_SIZE);
            if kind.algorithm != CRC32C {
                assert_eq!(packet.after.verify(BlockId(1), data, &packet.chunks.checksums), Ok(()));
            }
            length += data.len() as u64;
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::ipc::{MethodHeader, RequestHeader};
    use crate::messages::transfer::WriteBlock;
    use crate::transfer::tests::client_packet;

    /// Runs `check` on `sample`, and on many copies of it that are damaged or cut short.
    fn with_damage(sample: &[u8], check: fn(&[u8])) {
        let mut random = fastrand::Rng::with_seed(1);
        check(sample);
        for _ in 0..3000 {
            let mut bytes = sample.to_vec();
            for _ in 0..random.usize(1..4) {
                bytes[random.usize(..sample.len())] = random.u8(..);
            }
            bytes.truncate(random.usize(..2 * sample.len()));
            check(&bytes);
        }
    }

    #[test]
    fn no_frame_panics() {
        let header = RequestHeader { call_id: 1, client_id: vec![7; 16], retry_count: Some(0) };
        let header = header.encode_length_delimited_to_vec();
        let method = MethodHeader { method: "addBlock".into() }.encode_length_delimited_to_vec();
        let arguments = AddBlock::default().encode_length_delimited_to_vec();
        with_damage(&[&header[..], &method, &arguments].concat(), frame);
        let token = br#"username="AAAA",nc=1,cnonce="c",digest-uri="/d",response=0"#.to_vec();
        let sasl = Sasl { state: 2, token: Some(token), auths: Vec::new() };
        with_damage(&[header, sasl.encode_length_delimited_to_vec()].concat(), frame);
    }

    #[test]
    fn no_request_panics() {
        let mut write = WriteBlock::default();
        write.header.base.token.identifier = vec![1; 80];
        let bytes = [&[2, 8, 6, 0, 28, 80], &write.encode_length_delimited_to_vec()[..]].concat();
        with_damage(&bytes, request);
    }

    #[test]
    fn no_packets_panic_or_leave_a_gap() {
        for algorithm in 0..=2 {
            let kind = ChecksumKind { algorithm: algorithm.into(), chunk_size: 16 };
            let packet = |number, offset, data| client_packet(&kind, number, offset, data);
            let sent = [packet(0, 0, &[1; 20][..]), packet(-1, 0, &[]), packet(1, 16, &[1; 9])];
            with_damage(&[vec![algorithm, 4], sent.concat()].concat(), packets);
        }
    }
}
