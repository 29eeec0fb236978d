use bytes::BufMut;
use prost::Message;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{BlockId, ErrorKind, FsResult, PACKET_SIZE, Packet};

use super::{Arrival, IncomingPackets};
use crate::fuzzing::open_gate;
use crate::messages::transfer::{ChecksumKind, PacketHeader};

const USUAL: ChecksumKind = ChecksumKind { algorithm: 2, chunk_size: 512 };

/// An empty one with a number of its own is the last.
pub fn client_packet(kind: &ChecksumKind, number: i64, offset: usize, data: &[u8]) -> Vec<u8> {
    let chunks = data.chunks(kind.chunk_size as usize);
    let checksums: Vec<u8> = match kind.algorithm {
        0 => Vec::new(),
        1 => chunks.flat_map(|chunk| crc32fast::hash(chunk).to_be_bytes()).collect(),
        _ => chunks.flat_map(|chunk| crc32c::crc32c(chunk).to_be_bytes()).collect(),
    };
    let is_last = data.is_empty() && number >= 0;
    let length = data.len() as i32;
    let header = PacketHeader { offset: offset as i64, number, is_last, length, sync: None };
    let mut packet = Vec::new();
    packet.put_u32((4 + checksums.len() + data.len()) as u32);
    packet.put_u16(header.encoded_len() as u16);
    [packet, header.encode_to_vec(), checksums, data.to_vec()].concat()
}

fn content(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(7);
    std::iter::repeat_with(|| random.u8(..)).take(length).collect()
}

/// The client's packets for these ranges of `block`, and then its last.
fn sent(kind: &ChecksumKind, block: &[u8], ranges: &[(usize, usize)]) -> Vec<u8> {
    let all = ranges.iter().copied().chain([(block.len(), block.len())]).zip(0..);
    all.flat_map(|((start, end), number)| client_packet(kind, number, start, &block[start..end]))
        .collect()
}

/// Checks each packet as a datanode would.
async fn receive(
    kind: &ChecksumKind,
    input: &[u8],
    stored: Prefix,
) -> FsResult<Vec<(Packet, Vec<i64>)>> {
    let gate = open_gate();
    let mut incoming = IncomingPackets::new(input, &gate, kind, stored)?;
    let mut packets: Vec<(Packet, _)> = Vec::new();
    while packets.last().is_none_or(|(packet, _)| !packet.last) {
        if let Arrival::Packet(packet, receipt) = incoming.next().await? {
            packet.after.verify(BlockId(1), &packet.chunks.data, &packet.chunks.checksums)?;
            packets.push((packet, receipt.numbers));
        }
    }
    Ok(packets)
}

fn data_of(packets: &[(Packet, Vec<i64>)]) -> Vec<u8> {
    packets.iter().flat_map(|(packet, _)| packet.chunks.data.to_vec()).collect()
}

#[tokio::test]
async fn waiting_packets_are_merged_and_a_large_one_is_cut() {
    let block = content(3 * PACKET_SIZE);
    let ranges = [(0, 65_536), (65_536, 131_072), (131_072, block.len())];
    let packets = receive(&USUAL, &sent(&USUAL, &block, &ranges), Prefix::default()).await.unwrap();
    let shape =
        |(packet, numbers): &(Packet, Vec<i64>)| (packet.chunks.data.len(), numbers.clone());
    assert_eq!(
        packets.iter().map(shape).collect::<Vec<_>>(),
        [
            (131_072, vec![0, 1]),
            (PACKET_SIZE, vec![]),
            (PACKET_SIZE, vec![]),
            (PACKET_SIZE - 131_072, vec![2, 3])
        ]
    );
    assert!(data_of(&packets) == block);
}

#[tokio::test]
async fn each_byte_reaches_the_pipeline_once_however_the_client_flushes_and_sums() {
    let block = content(100_000);
    let resending_the_partial_chunk = [(0, 700), (512, 900), (512, 900), (512, 100_000)];
    let going_on_in_mid_chunk = [(0, 700), (700, 1024), (1024, 50_001), (50_001, 100_000)];
    for (algorithm, chunk_size) in [(2, 512), (2, 100), (1, 512), (1, 4096), (0, 512)] {
        let kind = ChecksumKind { algorithm, chunk_size };
        for ranges in [resending_the_partial_chunk, going_on_in_mid_chunk] {
            let packets = receive(&kind, &sent(&kind, &block, &ranges), Prefix::default()).await;
            let packets = packets.unwrap();
            assert!(data_of(&packets) == block, "{kind:?} {ranges:?}");
            let numbers: Vec<_> = packets.into_iter().flat_map(|(_, numbers)| numbers).collect();
            assert_eq!(numbers, [0, 1, 2, 3, 4]);
        }
    }
}

#[tokio::test]
async fn after_a_recovery_the_pipeline_gets_all_that_the_client_sends_again() {
    let block = content(3000);
    let stored = Prefix::default().followed_by(&block[..2000]);
    for start in [1024, 2000] {
        let packets = receive(&USUAL, &sent(&USUAL, &block, &[(start, 3000)]), stored).await;
        assert_eq!(data_of(&packets.unwrap()), block[start..]);
    }
}

#[tokio::test]
async fn after_a_recovery_a_sync_may_come_first_from_within_a_chunk() {
    let block = content(3000);
    let stored = Prefix::default().followed_by(&block[..2000]);
    let header = PacketHeader { offset: 700, number: 7, sync: Some(true), ..Default::default() };
    let mut input = Vec::new();
    input.put_u32(4);
    input.put_u16(header.encoded_len() as u16);
    input.extend(header.encode_to_vec());
    input.extend(sent(&USUAL, &block, &[(512, 3000)]));
    let packets = receive(&USUAL, &input, stored).await.unwrap();
    let (sync, numbers) = &packets[0];
    assert!(sync.sync && sync.after.length <= 700 && *numbers == [7]);
    assert_eq!(data_of(&packets), block[512..]);
}

#[tokio::test]
async fn packets_are_small_while_many_large_ones_await_their_pipelines() {
    let gate = open_gate();
    let block = content(PACKET_SIZE);
    let input = sent(&USUAL, &block, &[(0, PACKET_SIZE)]);
    let first_packet = async || {
        let incoming = IncomingPackets::new(&input[..], &gate, &USUAL, Prefix::default());
        match incoming.unwrap().next().await.unwrap() {
            Arrival::Packet(packet, receipt) => (packet.chunks.data.len(), receipt),
            Arrival::Heartbeat => panic!("none was sent"),
        }
    };
    let mut unacknowledged = Vec::new();
    for _ in 0..gate.limits().buffered_bytes / 8 / PACKET_SIZE {
        unacknowledged.push(first_packet().await);
    }
    assert_eq!(first_packet().await.0, 64 << 10);
    unacknowledged.pop();
    assert_eq!(first_packet().await.0, PACKET_SIZE);
}

#[tokio::test]
async fn a_damaged_packet_or_a_gap_is_refused() {
    let block = content(3000);
    let outcome = async |kind: &ChecksumKind, input: &[u8]| {
        receive(kind, input, Prefix::default()).await.map(drop).map_err(|error| error.kind())
    };
    for kind in [USUAL, ChecksumKind { algorithm: 1, chunk_size: 1000 }] {
        let mut input = sent(&kind, &block, &[(0, 3000)]);
        input[2000] ^= 1;
        assert_eq!(outcome(&kind, &input).await, Err(ErrorKind::Corrupt));
        let input = sent(&kind, &block, &[(0, 1024), (2048, 3000)]);
        assert_eq!(outcome(&kind, &input).await, Err(ErrorKind::InvalidArgument));
    }
}
