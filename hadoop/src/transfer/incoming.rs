//! A writer's packets, as the packets of a pipeline.
//!
//! Most have 64 KiB, and a pipeline has only a few in flight, so those that are waiting are merged. One
//! that is too large is cut. After a flush, most clients send their last partial chunk again; what the
//! pipeline has already is dropped.

use std::io;

use futures_util::FutureExt;
use prost::Message;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio::time::timeout;
use verbline_protocol::checksum::{CHUNK, Prefix, WIDTH};
use verbline_protocol::{Chunks, ErrorKind, FsError, FsResult, Packet};
use verbline_rpc::BulkMut;

use super::checksums::Checksums;
use super::malformed;
use crate::Gate;
use crate::gate::{Room, SMALL_PIECE};
use crate::messages::transfer::{ChecksumKind, PacketAck, PacketHeader};

/// As in HDFS.
const LONGEST_PACKET: usize = 16 << 20;
/// Those of the longest packet, with the usual chunks.
const MOST_CHECKSUM_BYTES: usize = LONGEST_PACKET / CHUNK * WIDTH;
const LONGEST_HEADER: usize = 64;
const MOST_MERGED: usize = 64;
/// A packet under this is what was left at a flush, or at the end, so no other is about to follow.
const SHORT_PACKET: usize = 16 << 10;

/// What a writer has sent.
#[derive(Debug)]
pub enum Arrival {
    /// It only says that it is alive.
    Heartbeat,
    /// A packet for the pipeline.
    Packet(Packet, Receipt),
}

/// To be kept until the pipeline has acknowledged its packet.
#[derive(Debug)]
pub struct Receipt {
    /// Those of the client's packets that end in that one.
    pub numbers: Vec<i64>,
    _room: Option<Room>,
}

/// Reads one write's packets.
pub struct IncomingPackets<'a, R> {
    input: R,
    gate: &'a Gate,
    checksums: Checksums,
    /// What the first datanode had when the write was opened.
    stored: Prefix,
    /// What the pipeline has been given. `None` before the first packet.
    sent: Option<Prefix>,
    unfinished: Option<Unread>,
}

/// A client's packet, as far as its data is still in the socket.
struct Unread {
    header: PacketHeader,
    offset: u64,
    length: usize,
    checksums: Vec<u8>,
}

/// The client's packets that go into one of the pipeline's.
struct Merged {
    offset: u64,
    data: BulkMut,
    capacity: usize,
    /// `None` if the client's do not serve a replica. They are then checked here.
    checksums: Option<Vec<u8>>,
    receipt: Receipt,
    sync: bool,
    last: bool,
}

fn ended(cause: io::Error) -> FsError {
    ErrorKind::WriteEnded.because(format_args!("cannot read the client's packet: {cause}"))
}

impl Merged {
    fn end(&self) -> u64 {
        self.offset + self.data.len() as u64
    }

    fn room(&self) -> usize {
        self.capacity - self.data.len()
    }

    fn may_grow(&self) -> bool {
        let is_aligned = self.checksums.is_none() || self.data.len().is_multiple_of(CHUNK);
        !self.sync && !self.last && is_aligned && self.receipt.numbers.len() < MOST_MERGED
    }
}

impl<'a, R: AsyncBufRead + Unpin> IncomingPackets<'a, R> {
    /// Fails if the client's checksums are of a `kind` that cannot be checked.
    pub fn check_kind(kind: &ChecksumKind) -> FsResult<()> {
        Checksums::new(kind).map(drop)
    }

    /// The first datanode has `stored` this much of the block.
    pub fn new(input: R, gate: &'a Gate, kind: &ChecksumKind, stored: Prefix) -> FsResult<Self> {
        let checksums = Checksums::new(kind)?;
        Ok(Self { input, gate, checksums, stored, sent: None, unfinished: None })
    }

    /// Waits for a packet with no limit, but not for the rest of one that has begun.
    pub async fn next(&mut self) -> FsResult<Arrival> {
        if self.unfinished.is_none() {
            self.input.fill_buf().await.map_err(ended)?;
        }
        let patience = self.gate.limits().peer_silence;
        timeout(patience, self.read_arrival()).await.map_err(|late| ended(late.into()))?
    }

    async fn read_arrival(&mut self) -> FsResult<Arrival> {
        let mut unread = match self.unfinished.take() {
            Some(unread) => unread,
            None => self.read_header().await.map_err(ended)?,
        };
        if unread.is_heartbeat() {
            return Ok(Arrival::Heartbeat);
        }
        let room = (unread.length >= SHORT_PACKET).then(|| self.gate.room_for_writing());
        let capacity = room.as_ref().map_or(unread.length, |room| room.size);
        let mut merged = Merged {
            offset: unread.offset,
            data: self.gate.endpoint.buffer(capacity),
            capacity,
            checksums: self.checksums.are_stored_as_sent(unread.offset).then(Vec::new),
            receipt: Receipt { numbers: Vec::new(), _room: room },
            sync: false,
            last: false,
        };
        self.unfinished = loop {
            self.read_data(&mut unread, &mut merged).await?;
            if unread.length > 0 {
                break Some(unread);
            }
            merged.receipt.numbers.push(unread.header.number);
            merged.sync = unread.header.sync();
            merged.last = unread.header.is_last;
            if !merged.may_grow() || self.input.fill_buf().now_or_never().is_none() {
                break None;
            }
            unread = self.read_header().await.map_err(ended)?;
            let follows = !unread.is_heartbeat() && unread.offset == merged.end();
            if !follows || unread.length > merged.room() {
                break Some(unread);
            }
        };
        self.finish(merged)
    }

    async fn read_header(&mut self) -> io::Result<Unread> {
        let payload = self.input.read_u32().await? as usize;
        let mut header = [0; LONGEST_HEADER];
        let header = header.get_mut(..self.input.read_u16().await?.into());
        let header = header.ok_or_else(|| malformed("its header is too long"))?;
        self.input.read_exact(header).await?;
        let header = PacketHeader::decode(&*header)?;
        let offset =
            u64::try_from(header.offset).map_err(|_| malformed("its offset is negative"))?;
        let length = usize::try_from(header.length).ok().filter(|&length| length <= LONGEST_PACKET);
        let length = length.ok_or_else(|| malformed("it has over 16 MiB"))?;
        let checksum_bytes = self.checksums.size_for(length);
        if payload != size_of::<u32>() + checksum_bytes + length {
            return Err(malformed("its lengths do not agree"));
        }
        if checksum_bytes > MOST_CHECKSUM_BYTES {
            return Err(malformed("it has too many checksums"));
        }
        let mut checksums = vec![0; checksum_bytes];
        self.input.read_exact(&mut checksums).await?;
        Ok(Unread { header, offset, length, checksums })
    }

    /// Reads all that is `unread`, or else as many whole chunks of it as there is room for.
    async fn read_data(&mut self, unread: &mut Unread, merged: &mut Merged) -> FsResult<()> {
        const { assert!(SHORT_PACKET <= SMALL_PIECE) };
        let room = merged.room();
        let whole_chunks = room - room % self.checksums.chunk_size;
        let length = if unread.length <= room { unread.length } else { whole_chunks };
        let start = merged.data.len();
        let mut input = (&mut self.input).take(length as u64);
        while input.limit() > 0 {
            if input.read_buf(&mut merged.data).await.map_err(ended)? == 0 {
                return Err(ended(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        let sent = unread.checksums.drain(..self.checksums.size_for(length));
        match &mut merged.checksums {
            Some(checksums) => checksums.extend(sent),
            None if self.checksums.are_right(&merged.data[start..], sent.as_slice()) => {}
            None => {
                return Err(ErrorKind::Corrupt.because(format_args!(
                    "the client's packet at offset {} fails its checksum",
                    unread.offset
                )));
            }
        }
        unread.offset += length as u64;
        unread.length -= length;
        Ok(())
    }

    /// What a packet at `offset` follows on from. After a recovery, later datanodes may have less than
    /// the first, so nothing that the client sends again is dropped.
    fn start_for(&self, offset: u64) -> Prefix {
        self.sent.unwrap_or(match offset {
            _ if offset >= self.stored.length => self.stored,
            _ => Prefix::before_chunk_of(offset),
        })
    }

    fn finish(&mut self, merged: Merged) -> FsResult<Arrival> {
        let after = self.start_for(merged.offset);
        let is_bare_sync = merged.data.is_empty() && !merged.last;
        if is_bare_sync && self.sent.is_none() && after.length < merged.offset {
            // It is sent again after a recovery, from within a chunk. Its place does not matter.
            let packet =
                Packet { after, chunks: Chunks::default(), sync: merged.sync, last: false };
            return Ok(Arrival::Packet(packet, merged.receipt));
        }
        if !(merged.offset..=merged.end()).contains(&after.length) {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "a packet at offset {} does not follow on from {} bytes",
                merged.offset, after.length
            )));
        }
        let repeated = (after.length - merged.offset) as usize;
        let data = merged.data.freeze().slice(repeated..);
        let checksums = match merged.checksums {
            Some(mut sent) if !data.is_empty() => {
                sent.drain(..repeated / CHUNK * WIDTH);
                sent
            }
            _ => after.compute(&data),
        };
        self.sent = Some(after.extended(data.len(), &checksums));
        let chunks = Chunks { data, checksums: checksums.into() };
        let packet = Packet { after, chunks, sync: merged.sync, last: merged.last };
        Ok(Arrival::Packet(packet, merged.receipt))
    }
}

impl Unread {
    fn is_heartbeat(&self) -> bool {
        self.header.number == PacketAck::HEARTBEAT && self.length == 0
    }
}
