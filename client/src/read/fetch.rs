//! One range of one block, as checked packets. They come in one stream from one replica; if that
//! fails or is slow, another goes on from the same byte.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use verbline_protocol::checksum::Prefix;
use verbline_protocol::{Chunks, DatanodeAddress, DatanodeId, Failure, OpenedRead, packets_of};
use verbline_rpc::{Bulk, Streaming};

use super::located_file::{FileBlock, LocatedFile};
use super::replicas::{Candidates, ReplicaResult};
use crate::{ErrorKind, Result};

/// How long a read may be held up by telling a datanode of its bad replica.
const SUSPECT_TIME: Duration = Duration::from_secs(2);

type PacketStream = Streaming<Result<Chunks>>;

/// The rest of a range, as one datanode is sending it.
struct OpenStream {
    holder: DatanodeId,
    packets: PacketStream,
}

/// What becomes of bytes that do not match their checksums.
#[derive(Clone, Copy, PartialEq)]
enum Damage {
    Refused,
    Taken,
}

pub(super) struct RangeFetch {
    file: Arc<LocatedFile>,
    block: Arc<FileBlock>,
    /// The bytes yet to be returned, as offsets in the block.
    left: Range<u64>,
    stream: Option<OpenStream>,
}

impl RangeFetch {
    /// For the file's `bytes`, as far as they lie in one block. No datanode is asked yet.
    pub async fn new(file: Arc<LocatedFile>, bytes: Range<u64>) -> Result<Self> {
        let block = file.block_at(bytes.start).await?;
        let left = bytes.start - block.offset..bytes.end.min(block.end()) - block.offset;
        Ok(Self { file, block, left, stream: None })
    }

    /// The offset in the file at which it ends.
    pub fn end(&self) -> u64 {
        self.block.offset + self.left.end
    }

    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// At least one byte, unless it is done.
    pub async fn next(&mut self) -> Result<Bulk> {
        let mut open = self.stream.take();
        let first = open.as_ref().map(|open| open.holder);
        let candidates = Candidates { block: &self.block, takes_corrupt: true, first };
        let ask = |holder: DatanodeAddress| {
            let stream = open.take_if(|open| open.holder == holder.id);
            self.next_from(holder, stream.map(|open| open.packets), Damage::Refused)
        };
        let (data, stream) = match self.file.ask_replicas(candidates, ask).await {
            Err(error) if self.file.client.takes_damaged_bytes => {
                let ask = |holder| self.next_from(holder, None, Damage::Taken);
                let damaged = Box::pin(self.file.ask_replicas(candidates, ask)).await?;
                tracing::warn!("taking damaged bytes: {error}");
                damaged
            }
            sound => sound?,
        };
        self.left.start += data.len() as u64;
        self.stream = stream;
        Ok(data)
    }

    /// Also returns the stream of the packets after this one.
    async fn next_from(
        &self,
        holder: DatanodeAddress,
        stream: Option<PacketStream>,
        damage: Damage,
    ) -> ReplicaResult<(Bulk, Option<OpenStream>)> {
        let block = self.block.block;
        let before = Prefix::before_chunk_of(self.left.start);
        let OpenedRead { first: Chunks { data, checksums }, rest } = match stream {
            Some(stream) => self.receive(stream).await?,
            None => {
                let datanode = self.file.client.datanode(&holder);
                let bytes = before.length..self.left.end;
                let token = self.block.token();
                datanode.read(holder.addressee(), token, block.id, block.stamp, bytes).await?
            }
        };
        let end = packets_of(self.left.clone()).next().map_or(self.left.end, |packet| packet.end);
        let wanted = (self.left.start - before.length) as usize..(end - before.length) as usize;
        if data.len() < wanted.end {
            let text = format!("it sent {} bytes instead of {}", data.len(), wanted.end);
            return Err(ErrorKind::Corrupt.because(text).into());
        }
        if damage == Damage::Refused
            && let Err(corrupt) = before.verify(block.id, &data, &checksums)
        {
            Box::pin(self.report_damage(&holder)).await;
            return Err(corrupt.into());
        }
        Ok((data.slice(wanted), rest.map(|packets| OpenStream { holder: holder.id, packets })))
    }

    async fn receive(&self, mut stream: PacketStream) -> ReplicaResult<OpenedRead> {
        let limit = self.file.client.datanode_timeout;
        match tokio::time::timeout(limit, stream.next()).await {
            Ok(Some(packet)) => Ok(OpenedRead { first: packet??, rest: Some(stream) }),
            Ok(None) => Err(ErrorKind::Other.because("it ended its stream early").into()),
            Err(_) => Err(Failure::silence(format_args!("it sent nothing for {limit:?}"))),
        }
    }

    /// If this does not get through, the datanode's own scanner will find it.
    async fn report_damage(&self, holder: &DatanodeAddress) {
        let block = self.block.block;
        let datanode = self.file.client.datanode(holder).with_timeout(SUSPECT_TIME);
        let token = self.block.token();
        let _ = datanode.suspect(holder.addressee(), token, block.id, block.stamp).await;
    }
}
