//! Turns the packets of one of Hadoop's writers into those of a pipeline.
//!
//! Most have 64 KiB, and a pipeline has only a few in flight, so those that are waiting are merged.

use std::io;

use futures_util::FutureExt;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio::time::timeout;
use verbline_protocol::checksum::{CHUNK, Prefix, WIDTH};
use verbline_protocol::{Chunks, ErrorKind, FsError, FsResult, Packet};
use verbline_rpc::BulkMut;

use super::checksums::Checksums;
use super::client_packet::ClientPacket;
use crate::Gate;
use crate::memory::{PieceReservation, SMALL_PIECE};
use crate::messages::transfer::ChecksumKind;

/// The most of the client's packets in one of the pipeline's.
const MOST_MERGED: usize = 64;
/// A packet of fewer bytes is what was left at a flush, or at the end, so no other is about to
/// follow, and no piece is reserved for merging.
const SHORT_PACKET: usize = 16 << 10;

/// What a writer has sent.
#[derive(Debug)]
pub enum Arrival {
    /// It only says that it is alive.
    Heartbeat,
    /// A packet for the pipeline.
    Packet(Packet, Receipt),
}

/// Holds a packet's share of the memory budget. Keep it until the pipeline has acknowledged that
/// packet.
#[derive(Debug)]
pub struct Receipt {
    /// The numbers of the client's packets to acknowledge then: those that end in this one.
    pub numbers: Vec<i64>,
    _reservation: Option<PieceReservation>,
}

/// Reads one write's packets.
///
/// The packets that it gives follow on from each other with no gap or overlap, fit a pipeline, and
/// have the checksums that a replica stores. To that end:
///
/// - A packet that is too large is cut between two chunks.
/// - Bytes that the pipeline has been given already are dropped. After a flush, most clients send
///   their last partial chunk again.
/// - Checksums that a replica can store are passed on, for the datanodes to check. Any others are
///   checked here, and replaced.
///
/// After an error, or a [`Self::next`] that was cancelled, it must not be used again.
pub struct IncomingPackets<'a, R> {
    input: R,
    gate: &'a Gate,
    checksums: Checksums,
    /// What the first datanode had when the write was opened.
    stored: Prefix,
    /// What the pipeline has been given. `None` before the first packet.
    sent: Option<Prefix>,
    /// A packet that was begun, but did not go whole into the last of the pipeline's.
    unfinished: Option<ClientPacket>,
}

/// One of the pipeline's packets, while the client's are gathered into it.
struct MergedPacket {
    offset: u64,
    data: BulkMut,
    capacity: usize,
    /// The client's checksums; `None` if a replica cannot store those.
    checksums: Option<Vec<u8>>,
    receipt: Receipt,
    sync: bool,
    last: bool,
}

fn write_ended(cause: io::Error) -> FsError {
    ErrorKind::WriteEnded.because(format_args!("cannot read the client's packet: {cause}"))
}

impl MergedPacket {
    fn end(&self) -> u64 {
        self.offset + self.data.len() as u64
    }

    fn spare_capacity(&self) -> usize {
        self.capacity - self.data.len()
    }

    /// The client's checksums can be joined only at the end of a whole chunk.
    fn may_grow(&self) -> bool {
        let is_aligned = self.checksums.is_none() || self.data.len().is_multiple_of(CHUNK);
        !self.sync && !self.last && is_aligned && self.receipt.numbers.len() < MOST_MERGED
    }
}

impl<'a, R: AsyncBufRead + Unpin> IncomingPackets<'a, R> {
    /// Fails if the client's checksums are of a `kind` that cannot be checked. [`Self::new`] needs
    /// an open pipeline, so this lets a write be refused before any replica is made.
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
            self.input.fill_buf().await.map_err(write_ended)?;
        }
        let time_limit = self.gate.limits().peer_silence;
        timeout(time_limit, self.read_arrival()).await.map_err(|late| write_ended(late.into()))?
    }

    async fn read_arrival(&mut self) -> FsResult<Arrival> {
        let mut packet = match self.unfinished.take() {
            Some(packet) => packet,
            None => self.read_head().await?,
        };
        if packet.is_heartbeat() {
            return Ok(Arrival::Heartbeat);
        }
        let reservation =
            (packet.unread >= SHORT_PACKET).then(|| self.gate.write_memory.reserve_piece());
        let capacity = reservation.as_ref().map_or(packet.unread, |piece| piece.size);
        let mut merged = MergedPacket {
            offset: packet.offset,
            data: self.gate.endpoint.buffer(capacity),
            capacity,
            checksums: self.checksums.are_stored_as_sent(packet.offset).then(Vec::new),
            receipt: Receipt { numbers: Vec::new(), _reservation: reservation },
            sync: false,
            last: false,
        };
        self.unfinished = loop {
            self.read_data(&mut packet, &mut merged).await?;
            if packet.unread > 0 {
                break Some(packet);
            }
            merged.receipt.numbers.push(packet.header.number);
            merged.sync = packet.header.sync();
            merged.last = packet.header.is_last;
            if !merged.may_grow() || !self.is_input_ready() {
                break None;
            }
            packet = self.read_head().await?;
            let follows = !packet.is_heartbeat() && packet.offset == merged.end();
            if !follows || packet.unread > merged.spare_capacity() {
                break Some(packet);
            }
        };
        self.pass_on(merged)
    }

    fn is_input_ready(&mut self) -> bool {
        self.input.fill_buf().now_or_never().is_some()
    }

    async fn read_head(&mut self) -> FsResult<ClientPacket> {
        ClientPacket::read_head(&mut self.input, self.checksums).await.map_err(write_ended)
    }

    /// Reads the rest of `packet`, or else as many whole chunks of it as there is room for.
    async fn read_data(
        &mut self,
        packet: &mut ClientPacket,
        merged: &mut MergedPacket,
    ) -> FsResult<()> {
        const { assert!(SHORT_PACKET <= SMALL_PIECE) };
        debug_assert_eq!(packet.offset, merged.end(), "only what follows on is merged");
        let room = merged.spare_capacity();
        let whole_chunks = room - room % self.checksums.chunk_size;
        let length = if packet.unread <= room { packet.unread } else { whole_chunks };
        debug_assert!(length > 0 || packet.unread == 0, "a piece has room for at least one chunk");
        let start = merged.data.len();
        let mut input = (&mut self.input).take(length as u64);
        while input.limit() > 0 {
            if input.read_buf(&mut merged.data).await.map_err(write_ended)? == 0 {
                return Err(write_ended(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        let sent = packet.checksums.drain(..self.checksums.size_for(length));
        match &mut merged.checksums {
            Some(checksums) => checksums.extend(sent),
            None if self.checksums.matches(&merged.data[start..], sent.as_slice()) => {}
            None => {
                return Err(ErrorKind::Corrupt.because(format_args!(
                    "the client's packet at offset {} fails its checksum",
                    packet.offset
                )));
            }
        }
        packet.offset += length as u64;
        packet.unread -= length;
        Ok(())
    }

    /// What a packet at `offset` follows on from. After a recovery, later datanodes may have less
    /// than the first, so nothing that the client sends again is dropped.
    fn prefix_before(&self, offset: u64) -> Prefix {
        match self.sent {
            Some(sent) => sent,
            None if offset >= self.stored.length => self.stored,
            None => Prefix::before_chunk_of(offset),
        }
    }

    fn pass_on(&mut self, merged: MergedPacket) -> FsResult<Arrival> {
        debug_assert!(merged.data.len() <= merged.capacity, "a packet stays within its buffer");
        debug_assert!(
            merged.checksums.is_none() || merged.offset.is_multiple_of(CHUNK as u64),
            "the client's checksums are kept only from a chunk's start"
        );
        let after = self.prefix_before(merged.offset);
        let is_bare_sync = merged.data.is_empty() && !merged.last;
        if is_bare_sync && self.sent.is_none() && after.length < merged.offset {
            // After a recovery, a client may first repeat a sync from within a chunk. That has no
            // data, so its offset does not matter.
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
