//! Hadoop's data transfer: requests on one socket, one after the other, each with its packets.

mod checksums;
mod incoming;
mod outgoing;
#[cfg(test)]
pub(crate) mod tests;

use std::io;
use std::time::Duration;

use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use verbline_protocol::{ErrorKind, FsError};

pub use self::incoming::{Arrival, IncomingPackets, Receipt};
pub use self::outgoing::send_block;
use crate::Gate;
use crate::messages::transfer::{BlockOutcome, ChecksumBlock, PacketAck, ReadBlock, WriteBlock};

/// The high byte of the version, or the start of a request for SASL.
pub const FIRST_BYTES: [u8; 2] = [0, SASL];
const SASL: u8 = 0xde;
const VERSION: u8 = 28;

const WRITE: u8 = 80;
const READ: u8 = 81;
const CHECKSUM: u8 = 85;

/// How a request or a packet has fared at one datanode.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Status {
    Success = 0,
    Error = 1,
    BadChecksum = 2,
    BadToken = 5,
    Unsupported = 7,
    /// Java's client waits for the datanode, if that is on its own host or the last of its pipeline.
    Restarting = 8,
}

impl Status {
    /// For a failure of this `kind`.
    pub fn of(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::PermissionDenied => Self::BadToken,
            ErrorKind::Corrupt => Self::BadChecksum,
            _ => Self::Error,
        }
    }
}

/// What a client asks of a datanode.
#[allow(missing_docs, reason = "the names say it")]
pub enum Request {
    Read(ReadBlock),
    Write(WriteBlock),
    Checksum(ChecksumBlock),
    /// Of this feature.
    Unsupported(&'static str),
}

impl BlockOutcome {
    /// The link is there though it is empty, since Go's client hangs on a shorter answer.
    pub fn success() -> Self {
        Self { first_bad_link: Some(String::new()), ..Self::default() }
    }

    /// A refusal.
    pub fn failure(status: Status, message: impl ToString) -> Self {
        Self { status: status as i32, message: Some(message.to_string()), ..Self::success() }
    }
}

impl From<FsError> for BlockOutcome {
    fn from(error: FsError) -> Self {
        Self::failure(Status::of(error.kind()), error)
    }
}

impl PacketAck {
    /// The number that heartbeats have.
    pub const HEARTBEAT: i64 = -1;
    /// For a failure that answers no packet.
    const UNASKED: i64 = -2;

    /// All `nodes` of the pipeline have the packet.
    pub fn success(number: i64, nodes: usize) -> Self {
        Self { number, statuses: vec![Status::Success as i32; nodes] }
    }

    /// The node at this `place` in the pipeline has failed.
    pub fn failure(place: usize, status: Status) -> Self {
        let mut ack = Self::success(Self::UNASKED, place);
        ack.statuses.push(status as i32);
        ack
    }
}

fn malformed(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

/// Reads a message behind its length, of which the `first` byte has been read.
async fn read_delimited(
    input: &mut (impl AsyncRead + Unpin),
    first: u8,
    longest: usize,
) -> io::Result<Vec<u8>> {
    let mut prefix = vec![first];
    while prefix.len() < 4 && prefix[prefix.len() - 1] >= 0x80 {
        prefix.push(input.read_u8().await?);
    }
    let length = prost::decode_length_delimiter(&prefix[..])?;
    if length > longest {
        return Err(malformed("a request is longer than ipc.limits.handshake-size"));
    }
    let mut message = vec![0; length];
    input.read_exact(&mut message).await?;
    Ok(message)
}

impl Request {
    /// Reads one whose `first` byte has been read.
    pub async fn read(
        input: &mut (impl AsyncRead + Unpin),
        first: u8,
        gate: &Gate,
    ) -> io::Result<Self> {
        if first == SASL {
            return Err(malformed(
                "it asks for dfs.data.transfer.protection, which is unsupported",
            ));
        }
        if [first, input.read_u8().await?] != [0, VERSION] {
            return Err(malformed("it does not speak version 28 of Hadoop's data transfer"));
        }
        let operation = input.read_u8().await?;
        let first = input.read_u8().await?;
        let message = &read_delimited(input, first, gate.limits().handshake_size).await?[..];
        Ok(match operation {
            READ => Self::Read(Message::decode(message)?),
            WRITE => Self::Write(Message::decode(message)?),
            CHECKSUM => Self::Checksum(Message::decode(message)?),
            _ => Self::Unsupported("this operation of Hadoop's data transfer"),
        })
    }

    /// Reads the one that follows a read. The client may first say how the read has gone.
    pub async fn read_next(input: &mut (impl AsyncRead + Unpin), gate: &Gate) -> io::Result<Self> {
        let mut first = input.read_u8().await?;
        if first != 0 {
            read_delimited(input, first, gate.limits().handshake_size).await?;
            first = input.read_u8().await?;
        }
        Self::read(input, first, gate).await
    }
}

/// Sends `messages`, each behind its length.
pub async fn send<M: Message>(
    output: &mut (impl AsyncWrite + Unpin),
    messages: impl IntoIterator<Item = M>,
    patience: Duration,
) -> io::Result<()> {
    let encoded = messages.into_iter().flat_map(|message| message.encode_length_delimited_to_vec());
    let bytes: Vec<u8> = encoded.collect();
    timeout(patience, output.write_all(&bytes)).await?
}
