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

use crate::Gate;
use crate::gate::Room;
use crate::messages::CRC32C;
use crate::messages::transfer::{BlockOutcome, ChecksumKind, PacketHeader, ReadStart};

/// A reader takes its time between two reads of one stream. This is HDFS's limit.
const STALL_TIME: Duration = Duration::from_secs(8 * 60);

struct Piece {
    offset: u64,
    chunks: Chunks,
    _room: Room,
}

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

/// Answers a request for `bytes` of a block, with whole chunks and then an empty packet. `read` gives
/// a range from a chunk's start, and goes on to the end of its last chunk.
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
        let room = gate.room_for_reading();
        let reading = read(offset..bytes.end.min(offset.saturating_add(room.size as u64)));
        async move { reading.await.map(|chunks| Piece { offset, chunks, _room: room }) }
    };
    let start = Prefix::before_chunk_of(bytes.start).length;
    let mut piece = match read_from(start).await {
        Ok(piece) => piece,
        Err(error) => {
            super::send(output, [BlockOutcome::from(error.clone())], STALL_TIME).await?;
            return Err(error.into());
        }
    };
    let checksum = ChecksumKind { algorithm: CRC32C, chunk_size: CHUNK as u32 };
    let outcome = BlockOutcome {
        read: Some(ReadStart { checksum, offset: start }),
        ..BlockOutcome::success()
    };
    let mut before = outcome.encode_length_delimited_to_vec();
    for number in 0.. {
        let Piece { offset, chunks, .. } = &piece;
        let end = offset + chunks.data.len() as u64;
        let has_more = end < bytes.end && !chunks.data.is_empty();
        put_header(&mut before, *offset, number, chunks);
        let mut after = Vec::new();
        if !has_more && !chunks.data.is_empty() {
            put_header(&mut after, end, number + 1, &Chunks::default());
        }
        let mut packet = Buf::chain(&before[..], &chunks.data[..]).chain(&after[..]);
        let sending = timeout(STALL_TIME, output.write_all_buf(&mut packet));
        if !has_more {
            return sending.await?;
        }
        let (next, sent) = tokio::join!(read_from(end), sending);
        sent??;
        piece = next?;
        before.clear();
    }
    Ok(())
}
