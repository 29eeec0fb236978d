//! One packet as Hadoop's client sends it: two lengths, a header, checksums, and then the data.

use std::io;

use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};
use verbline_protocol::checksum::{CHUNK, WIDTH};

use super::checksums::Checksums;
use super::malformed;
use crate::messages::transfer::{PacketAck, PacketHeader};

/// As in HDFS.
const LONGEST_PACKET: usize = 16 << 20;
/// What the longest packet needs, with chunks of the usual size.
const MOST_CHECKSUM_BYTES: usize = LONGEST_PACKET / CHUNK * WIDTH;
const LONGEST_HEADER: usize = 64;

/// A packet of which only data is left to read.
pub(super) struct ClientPacket {
    pub header: PacketHeader,
    /// Where in the block the unread data starts.
    pub offset: u64,
    /// How many bytes of data are still in the socket.
    pub unread: usize,
    /// Those of the unread data.
    pub checksums: Vec<u8>,
}

impl ClientPacket {
    /// Reads all that comes before the data.
    pub async fn read_head(
        input: &mut (impl AsyncRead + Unpin),
        kind: Checksums,
    ) -> io::Result<Self> {
        let payload = input.read_u32().await? as usize;
        let mut header = [0; LONGEST_HEADER];
        let header = header.get_mut(..input.read_u16().await?.into());
        let header = header.ok_or_else(|| malformed("its header is too long"))?;
        input.read_exact(header).await?;
        let header = PacketHeader::decode(&*header)?;
        let offset =
            u64::try_from(header.offset).map_err(|_| malformed("its offset is negative"))?;
        let length = usize::try_from(header.length).ok().filter(|&length| length <= LONGEST_PACKET);
        let length = length.ok_or_else(|| malformed("it has over 16 MiB"))?;
        let checksum_bytes = kind.size_for(length);
        if payload != size_of::<u32>() + checksum_bytes + length {
            return Err(malformed("its lengths do not agree"));
        }
        if checksum_bytes > MOST_CHECKSUM_BYTES {
            return Err(malformed("it has too many checksums"));
        }
        let mut checksums = vec![0; checksum_bytes];
        input.read_exact(&mut checksums).await?;
        Ok(Self { header, offset, unread: length, checksums })
    }

    pub fn is_heartbeat(&self) -> bool {
        self.header.number == PacketAck::HEARTBEAT && self.unread == 0
    }
}
