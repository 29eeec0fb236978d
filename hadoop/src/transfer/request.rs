//! Reads the request with which a client begins each operation on a block.

use std::io;

use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::malformed;
use crate::Gate;
use crate::messages::transfer::{ChecksumBlock, ReadBlock, WriteBlock};

/// The high byte of the version, or the start of a request for SASL.
pub const FIRST_BYTES: [u8; 2] = [0, SASL];
const SASL: u8 = 0xde;
const VERSION: u8 = 28;

/// The codes of the operations.
const WRITE: u8 = 80;
const READ: u8 = 81;
const CHECKSUM: u8 = 85;

/// What a client asks of a datanode.
#[allow(missing_docs, reason = "the names say it")]
pub enum Request {
    Read(ReadBlock),
    Write(WriteBlock),
    Checksum(ChecksumBlock),
    /// Of this feature.
    Unsupported(&'static str),
}

/// Reads a message that has its length before it as a varint, whose `first` byte has been read.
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
    /// Reads a request whose `first` byte has been read.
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

    /// Reads the request that follows a read, and skips the status of that read if one comes first.
    pub async fn read_next(input: &mut (impl AsyncRead + Unpin), gate: &Gate) -> io::Result<Self> {
        let mut first = input.read_u8().await?;
        if first != 0 {
            read_delimited(input, first, gate.limits().handshake_size).await?;
            first = input.read_u8().await?;
        }
        Self::read(input, first, gate).await
    }
}
