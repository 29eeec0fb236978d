//! The public writer. It gathers written bytes into pieces of up to a packet, and hands those to
//! its streamer, a task that does all calls to the cluster.

mod adding;
mod blame;
mod block;
mod leased_file;
mod streamer;
mod unsynced;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::AsyncWrite;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::sync::PollSender;
use verbline_protocol::{Block, PACKET_SIZE};
use verbline_rpc::{BulkMut, Endpoint};

pub(crate) use self::leased_file::LeasedFile;
use self::streamer::{NextStep, Piece, Streamer};
use crate::{Error, ErrorKind, Result};

/// A file that is open for writing. It goes on when a datanode fails or the namenode restarts.
///
/// [`Self::hflush`] makes the bytes so far readable, [`Self::hsync`] makes them durable, and
/// [`Self::close`], or `shutdown`, does both and lets go of the file. `flush` promises nothing, as
/// in HDFS. If a writer fails or is dropped, the file stays open until its lease is recovered, and
/// then has at least all that was flushed.
///
/// An [`io::Error`] from [`AsyncWrite`] wraps this crate's [`Error`].
#[must_use = "a file is not whole until its writer is closed"]
pub struct FileWriter {
    endpoint: Endpoint,
    block_size: u64,
    /// The bytes handed to the streamer, and those of the block that was appended to.
    sent: u64,
    buffer: Option<BulkMut>,
    pieces: PollSender<Piece>,
    streamer: StreamerTask,
}

#[derive(PartialEq)]
enum FlushKind {
    Visible,
    Durable,
}

enum StreamerTask {
    Running(JoinHandle<Result<()>>),
    Ended(Result<()>),
}

impl FileWriter {
    pub(crate) fn start(file: LeasedFile, last: Option<Block>, lease_time: Duration) -> Self {
        let (pieces, receiver) = tokio::sync::mpsc::channel(1);
        Self {
            endpoint: file.client.endpoint.clone(),
            block_size: file.block_size,
            sent: last.map_or(0, |last| last.length),
            buffer: None,
            pieces: PollSender::new(pieces),
            streamer: StreamerTask::Running(tokio::spawn(
                Streamer::new(file, last).run(receiver, lease_time),
            )),
        }
    }

    /// Returns once every datanode of the pipeline has the bytes so far. New readers then see them,
    /// and they survive the end of any process, but not a power cut. Cancel-safe.
    ///
    /// # Errors
    /// As [`Self::close`].
    pub async fn hflush(&mut self) -> Result<()> {
        self.flush_with(FlushKind::Visible).await
    }

    /// As [`Self::hflush`], and the bytes are also on the datanodes' disks and their length on the
    /// namenode's, so they survive a power cut. Cancel-safe.
    ///
    /// # Errors
    /// As [`Self::close`].
    pub async fn hsync(&mut self) -> Result<()> {
        self.flush_with(FlushKind::Durable).await
    }

    async fn flush_with(&mut self, kind: FlushKind) -> Result<()> {
        let sync = kind == FlushKind::Durable;
        let (done, is_done) = oneshot::channel();
        let has_slot = !self.is_stopped()
            && poll_fn(|context| self.pieces.poll_reserve(context)).await.is_ok();
        if has_slot && self.hand_over(NextStep::Flush { sync, done }) && is_done.await.is_ok() {
            return Ok(());
        }
        Err(poll_fn(|context| self.poll_refusal(context)).await)
    }

    /// Sends what is left, and returns once every replica is synced to disk and the namenode has
    /// recorded the file's length. Datanodes with `dfs.datanode.synconclose=false` skip that sync;
    /// [`Self::hsync`] makes them. If this future is dropped, the file may or may not be closed.
    ///
    /// # Errors
    /// If any part of the file could not be written; the error names the datanode.
    pub async fn close(mut self) -> Result<()> {
        poll_fn(|context| self.poll_close(context)).await
    }

    /// The size of the packet being filled: it ends with its block, or at a whole MiB of that.
    fn packet_size(&self) -> usize {
        let offset = self.sent % self.block_size;
        (self.block_size - offset).min(PACKET_SIZE as u64 - offset % PACKET_SIZE as u64) as usize
    }

    fn poll_end(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let result = match &mut self.streamer {
            StreamerTask::Ended(result) => return Poll::Ready(result.clone()),
            StreamerTask::Running(task) => ready!(Pin::new(task).poll(context))
                .unwrap_or_else(|error| Err(ErrorKind::Other.because(error))),
        };
        self.streamer = StreamerTask::Ended(result.clone());
        Poll::Ready(result)
    }

    /// Why the streamer takes no more.
    fn poll_refusal(&mut self, context: &mut Context<'_>) -> Poll<Error> {
        self.poll_end(context).map(|result| {
            result.err().unwrap_or_else(|| ErrorKind::InvalidArgument.because("the file is closed"))
        })
    }

    fn is_stopped(&self) -> bool {
        self.pieces.get_ref().is_none_or(|sender| sender.is_closed())
    }

    /// Hands the buffer to the streamer, once a slot in its channel is reserved; false if that has
    /// ended.
    fn hand_over(&mut self, then: NextStep) -> bool {
        let data = self.buffer.take().map(BulkMut::freeze).unwrap_or_default();
        self.sent += data.len() as u64;
        self.pieces.send_item(Piece { data, then }).is_ok()
    }

    fn poll_send(&mut self, context: &mut Context<'_>, then: NextStep) -> Poll<bool> {
        self.pieces.poll_reserve(context).map(|slot| slot.is_ok() && self.hand_over(then))
    }

    fn poll_close(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        if !self.is_stopped() {
            ready!(self.poll_send(context, NextStep::Close));
            self.pieces.close();
        }
        self.poll_end(context)
    }
}

impl AsyncWrite for FileWriter {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let is_full = this.buffer.as_ref().is_some_and(|buffer| buffer.len() == this.packet_size());
        if this.is_stopped() || (is_full && !ready!(this.poll_send(context, NextStep::More))) {
            return this.poll_refusal(context).map(|error| Err(error.into()));
        }
        let size = this.packet_size();
        let buffer = this.buffer.get_or_insert_with(|| this.endpoint.buffer(size));
        let count = bytes.len().min(size - buffer.len());
        buffer.extend_from_slice(&bytes[..count]);
        Poll::Ready(Ok(count))
    }

    /// Only reports a failure that has happened already.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_stopped() {
            self.poll_end(context).map_err(Into::into)
        } else {
            Poll::Ready(Ok(()))
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_close(context).map_err(Into::into)
    }
}

impl std::fmt::Debug for FileWriter {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("FileWriter").field("sent", &self.sent).finish_non_exhaustive()
    }
}
