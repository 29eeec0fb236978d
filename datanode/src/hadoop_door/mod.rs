//! Hadoop's data transfer and IPC, as a door: it finds out who is calling, and hands the request to
//! [`Replicas`]. A write goes on down its pipeline by Verbline's own RPC.

mod lengths;
mod write;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::time::{timeout, timeout_at};
use verbline_hadoop::messages::CRC32C;
use verbline_hadoop::messages::transfer::{
    BlockChecksum, BlockHeader, BlockOutcome, ChecksumBlock, ChecksumOptions, ReadBlock,
};
use verbline_hadoop::transfer::{self, Request, Status};
use verbline_hadoop::{Exception, Gate, Ticket, ipc};
use verbline_protocol::checksum::{CHUNK, WholeCrc};
use verbline_protocol::{Addressee, Block, Chunks, ErrorKind, FsResult};
use verbline_rpc::ServerBuilder;
use verbline_rpc::network::{Socket, Visitor};

use crate::guard::Caller;
use crate::replicas::Replicas;

/// Enough for a packet's header and checksums. Its data passes the buffer by.
const BUFFER: usize = 2 << 10;
/// Of `BlockChecksumTypeProto`.
const COMPOSITE_CRC: i32 = 2;

type Stream = BufReader<Box<dyn Socket>>;

struct HadoopDoor {
    replicas: Arc<Replicas>,
    gate: Gate,
    /// For the last datanode of a pipeline, and for a client that does not read its answers.
    timeout: Duration,
}

/// What a request is about, and the right to ask it.
struct Pass {
    block: Block,
    to: Addressee,
    ticket: Ticket,
}

impl Pass {
    fn caller(&self) -> Caller<'_> {
        Caller { user: self.ticket.user(), to: self.to, token: Some(&self.ticket.token) }
    }
}

/// Has `server` take Hadoop's clients too.
pub(crate) fn open(
    replicas: &Arc<Replicas>,
    gate: Gate,
    timeout: Duration,
    server: ServerBuilder,
) -> ServerBuilder {
    let door = Arc::new(HadoopDoor { replicas: Arc::clone(replicas), gate, timeout });
    let first_bytes = [&transfer::FIRST_BYTES[..], &[ipc::FIRST_BYTE]].concat();
    server.share_port(&first_bytes, move |visitor| {
        let door = Arc::clone(&door);
        async move {
            if visitor.first_byte == ipc::FIRST_BYTE {
                return ipc::serve(&*door, visitor).await;
            }
            let peer = visitor.peer;
            match door.serve_transfers(visitor).await {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    tracing::warn!("cannot serve the Hadoop client at {peer}: {error}");
                }
                ended => tracing::debug!("the Hadoop client at {peer} has left: {ended:?}"),
            }
        }
    })
}

impl HadoopDoor {
    /// A client may use the socket again after a read, for a moment.
    async fn serve_transfers(&self, visitor: Visitor) -> io::Result<()> {
        let Visitor { socket, first_byte, began, mut place, stopping, .. } = visitor;
        let patience = self.replicas.endpoint.limits().handshake_time;
        let stream = &mut BufReader::with_capacity(BUFFER, socket);
        let first = Request::read(stream, first_byte, &self.gate);
        let mut request = timeout_at((began + patience).into(), first).await??;
        let mut is_admitted = false;
        loop {
            let header = match &request {
                Request::Read(read) => &read.header.base,
                Request::Write(write) => &write.header.base,
                Request::Checksum(checksum) => &checksum.header,
                Request::Unsupported(feature) => return self.refuse_feature(stream, feature).await,
            };
            let admitted = self.check_pass(header).and_then(|pass| {
                if !std::mem::replace(&mut is_admitted, true) {
                    place.admit()?;
                }
                Ok(pass)
            });
            match (admitted, request) {
                (Err(refusal), _) => return self.answer(stream, refusal.into()).await,
                (Ok(pass), Request::Read(read)) => self.read(stream, &pass, read).await?,
                (Ok(pass), Request::Write(write)) => return self.write(stream, pass, write).await,
                (Ok(pass), Request::Checksum(asked)) => self.digest(stream, &pass, asked).await?,
                (Ok(_), Request::Unsupported(_)) => return Ok(()),
            }
            let next = timeout(patience, Request::read_next(stream, &self.gate));
            let Some(next) = stopping.run_until_cancelled(next).await else { return Ok(()) };
            request = next??;
        }
    }

    /// No request names its datanode, but each names its cluster.
    fn check_pass(&self, header: &BlockHeader) -> FsResult<Pass> {
        if let Some(why) = self.gate.why_shut() {
            return Err(ErrorKind::Other.because(why));
        }
        Ok(Pass {
            block: header.block.to_own(),
            to: Addressee { cluster: header.block.cluster()?, datanode: self.replicas.store.id },
            ticket: Ticket::from_message(&header.token, &self.gate)?,
        })
    }

    async fn answer(&self, stream: &mut Stream, outcome: BlockOutcome) -> io::Result<()> {
        transfer::send(stream, [outcome], self.timeout).await
    }

    async fn refuse_feature(&self, stream: &mut Stream, feature: &str) -> io::Result<()> {
        let text = Exception::unsupported(feature).message;
        self.answer(stream, BlockOutcome::failure(Status::Unsupported, text)).await
    }

    /// Each piece is checked anew, so a read ends soon after its user's token does.
    async fn read_piece(&self, pass: &Pass, bytes: std::ops::Range<u64>) -> FsResult<Chunks> {
        let Block { id, stamp, .. } = pass.block;
        pass.ticket.check_holder(&self.gate)?;
        // A client asks for a new ticket on this alone, and one that has expired is no other.
        let as_denial = |error: verbline_protocol::FsError| match error.kind() {
            ErrorKind::RetryLater => ErrorKind::PermissionDenied.because(error),
            _ => error,
        };
        let reading = self.replicas.read_piece(pass.caller(), id, stamp, bytes);
        reading.map_err(as_denial)?.await
    }

    async fn read(&self, stream: &mut Stream, pass: &Pass, asked: ReadBlock) -> io::Result<()> {
        let bytes = asked.offset..asked.offset.saturating_add(asked.length);
        transfer::send_block(stream, &self.gate, bytes, |piece| self.read_piece(pass, piece)).await
    }

    async fn digest(
        &self,
        stream: &mut Stream,
        pass: &Pass,
        asked: ChecksumBlock,
    ) -> io::Result<()> {
        let is_composite =
            asked.options.is_some_and(|options| options.combination() == COMPOSITE_CRC);
        let digest = if is_composite {
            let crc = self.replicas.whole_crc(pass.caller(), pass.block).await;
            crc.map(|WholeCrc(crc)| crc.to_be_bytes().to_vec())
        } else {
            self.replicas.digest(pass.caller(), pass.block).await.map(Vec::from)
        };
        let outcome = match digest {
            Ok(digest) => {
                let checksum = BlockChecksum {
                    chunk_size: CHUNK as u32,
                    chunks: pass.block.length.div_ceil(CHUNK as u64),
                    digest,
                    options: is_composite
                        .then_some(ChecksumOptions { combination: Some(COMPOSITE_CRC) }),
                    algorithm: Some(CRC32C),
                };
                BlockOutcome { checksum: Some(checksum), ..BlockOutcome::success() }
            }
            Err(error) => error.into(),
        };
        self.answer(stream, outcome).await
    }
}
