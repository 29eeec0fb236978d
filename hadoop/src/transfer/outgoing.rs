//! The packets of a read.

use std::io;
use std::ops::Range;
use std::time::Duration;

use bytes::{Buf, BufMut};
use prost::Message;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use verbline_protocol::checksum::{CHUNK, Prefix};
use verbline_protocol::{Chunks, FsResult};

use super::replies::send;
use crate::Gate;
use crate::memory::PieceReservation;
use crate::messages::CRC32C;
use crate::messages::transfer::{BlockOutcome, ChecksumKind, PacketHeader, ReadStart};

/// A reader takes its time between two reads of one stream. This is HDFS's limit.
const STALL_TIME: Duration = Duration::from_secs(8 * 60);

/// The data of one packet.
struct Piece {
    offset: u64,
    chunks: Chunks,
    _reservation: PieceReservation,
}

/// Adds all of a packet that comes before its data. An empty packet is the last.
fn put_header(out: &mut Vec<u8>, offset: u64, number: i64, chunks: &Chunks) {
    let length = chunks.data.len();
    // With no `sync`, since some clients take the header's length for granted.
    let header = PacketHeader {
        offset: offset as i64,
        number,
        is_last: length == 0,
        length: length as i32,
        sync: None,
    };
    out.put_u32((size_of::<u32>() + chunks.checksums.len() + length) as u32);
    out.put_u16(header.encoded_len() as u16);
    out.extend(header.encode_to_vec());
    out.extend_from_slice(&chunks.checksums);
}

/// Answers a request for `bytes` of a block, with whole chunks and then an empty packet. `read`
/// gives a range from a chunk's start, and goes on to the end of its last chunk.
///
/// The protocol has no way to tell of a failure once the packets have begun, but to close.
pub async fn send_block<F>(
    output: &mut (impl AsyncWrite + Unpin),
    gate: &Gate,
    bytes: Range<u64>,
    read: impl Fn(Range<u64>) -> F,
) -> io::Result<()>
where
    F: Future<Output = FsResult<Chunks>>,
{
    let read_from = |offset: u64| {
        let reservation = gate.memory.reserve_piece();
        let reading = read(offset..bytes.end.min(offset.saturating_add(reservation.size as u64)));
        async move { reading.await.map(|chunks| Piece { offset, chunks, _reservation: reservation }) }
    };
    let start = Prefix::before_chunk_of(bytes.start).length;
    let mut piece = match read_from(start).await {
        Ok(piece) => piece,
        Err(error) => {
            send(output, [BlockOutcome::from(error.clone())], STALL_TIME).await?;
            return Err(error.into());
        }
    };
    let checksum = ChecksumKind { algorithm: CRC32C, chunk_size: CHUNK as u32 };
    let outcome = BlockOutcome {
        read: Some(ReadStart { checksum, offset: start }),
        ..BlockOutcome::success()
    };
    let mut head = outcome.encode_length_delimited_to_vec();
    for number in 0.. {
        let Piece { offset, chunks, .. } = &piece;
        let end = offset + chunks.data.len() as u64;
        let has_more = end < bytes.end && !chunks.data.is_empty();
        put_header(&mut head, *offset, number, chunks);
        let mut end_marker = Vec::new();
        if !has_more && !chunks.data.is_empty() {
            put_header(&mut end_marker, end, number + 1, &Chunks::default());
        }
        let mut packet = Buf::chain(&head[..], &chunks.data[..]).chain(&end_marker[..]);
        let sending = timeout(STALL_TIME, output.write_all_buf(&mut packet));
        if !has_more {
            return sending.await?;
        }
        // The next piece is read while this one is sent.
        let (next, sent) = tokio::join!(read_from(end), sending);
        sent??;
        piece = next?;
        head.clear();
    }
    Ok(())
}
