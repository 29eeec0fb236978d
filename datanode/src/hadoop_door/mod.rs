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

/// Enough for a packet's header and checksums. Its data is read past the buffer.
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

/// The block that a request is about, and the ticket that gives the right to ask.
struct Credentials {
    block: Block,
    to: Addressee,
    ticket: Ticket,
}

impl Credentials {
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
        let request_time = self.replicas.endpoint.limits().handshake_time;
        let stream = &mut BufReader::with_capacity(BUFFER, socket);
        let first = Request::read(stream, first_byte, &self.gate);
        let mut request = timeout_at((began + request_time).into(), first).await??;
        let mut is_admitted = false;
        loop {
            let header = match &request {
                Request::Read(read) => &read.header.base,
                Request::Write(write) => &write.header.base,
                Request::Checksum(checksum) => &checksum.header,
                Request::Unsupported(feature) => return self.refuse_feature(stream, feature).await,
            };
            let admitted = self.check_credentials(header).and_then(|credentials| {
                if !is_admitted {
                    place.admit()?;
                    is_admitted = true;
                }
                Ok(credentials)
            });
            match (admitted, request) {
                (Err(refusal), _) => return self.answer(stream, refusal.into()).await,
                (Ok(credentials), Request::Read(read)) => {
                    self.read(stream, &credentials, read).await?
                }
                (Ok(credentials), Request::Write(write)) => {
                    return self.write(stream, credentials, write).await;
                }
                (Ok(credentials), Request::Checksum(asked)) => {
                    self.digest(stream, &credentials, asked).await?
                }
                (Ok(_), Request::Unsupported(_)) => return Ok(()),
            }
            let next = timeout(request_time, Request::read_next(stream, &self.gate));
            let Some(next) = stopping.run_until_cancelled(next).await else { return Ok(()) };
            request = next??;
        }
    }

    /// No request names its datanode, but each names its cluster.
    fn check_credentials(&self, header: &BlockHeader) -> FsResult<Credentials> {
        if let Some(why) = self.gate.why_shut() {
            return Err(ErrorKind::Other.because(why));
        }
        Ok(Credentials {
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
    async fn read_piece(
        &self,
        credentials: &Credentials,
        bytes: std::ops::Range<u64>,
    ) -> FsResult<Chunks> {
        let Block { id, stamp, .. } = credentials.block;
        credentials.ticket.check_holder(&self.gate)?;
        // An expired ticket gives `RetryLater`, but Hadoop's client gets a new one only on a
        // denial.
        let as_denial = |error: verbline_protocol::FsError| match error.kind() {
            ErrorKind::RetryLater => ErrorKind::PermissionDenied.because(error),
            _ => error,
        };
        let reading = self.replicas.read_piece(credentials.caller(), id, stamp, bytes);
        reading.map_err(as_denial)?.await
    }

    async fn read(
        &self,
        stream: &mut Stream,
        credentials: &Credentials,
        asked: ReadBlock,
    ) -> io::Result<()> {
        let bytes = asked.offset..asked.offset.saturating_add(asked.length);
        transfer::send_block(stream, &self.gate, bytes, |piece| self.read_piece(credentials, piece))
            .await
    }

    async fn digest(
        &self,
        stream: &mut Stream,
        credentials: &Credentials,
        asked: ChecksumBlock,
    ) -> io::Result<()> {
        let is_composite =
            asked.options.is_some_and(|options| options.combination() == COMPOSITE_CRC);
        let digest = if is_composite {
            let crc = self.replicas.whole_crc(credentials.caller(), credentials.block).await;
            crc.map(|WholeCrc(crc)| crc.to_be_bytes().to_vec())
        } else {
            self.replicas.digest(credentials.caller(), credentials.block).await.map(Vec::from)
        };
        let outcome = match digest {
            Ok(digest) => {
                let checksum = BlockChecksum {
                    chunk_size: CHUNK as u32,
                    chunks: credentials.block.length.div_ceil(CHUNK as u64),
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
