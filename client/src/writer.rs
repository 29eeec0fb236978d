//! Gathers written bytes into packets.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;
use tokio::task::JoinHandle;
use tokio_util::sync::PollSender;
use verbline_protocol::{Lease, PACKET_SIZE};
use verbline_rpc::{BulkMut, Endpoint};

use crate::client::Shared;
use crate::pipeline::{Pipeline, Segment};
use crate::{Error, ErrorKind, Result};

/// A file that is open for writing.
///
/// Only [`Self::close`], or `shutdown`, makes the file whole and durable; `flush` promises
/// nothing, as in HDFS. If a writer is dropped before that, the file stays open, with the blocks
/// that were finished, until it is deleted.
///
/// An [`io::Error`] from [`AsyncWrite`] wraps this crate's [`Error`].
#[must_use = "a file is not whole until its writer is closed"]
pub struct FileWriter {
    endpoint: Endpoint,
    block_size: u64,
    /// The bytes handed to the pipeline.
    sent: u64,
    buffer: Option<BulkMut>,
    segments: PollSender<Segment>,
    state: State,
}

enum State {
    Writing(JoinHandle<Result<()>>),
    Ended(Result<()>),
}

impl FileWriter {
    pub(crate) fn start(
        client: Arc<Shared>,
        lease: Lease,
        block_size: u64,
        replication: u16,
    ) -> Self {
        let (segments, receiver) = tokio::sync::mpsc::channel(1);
        Self {
            endpoint: client.endpoint.clone(),
            block_size,
            sent: 0,
            buffer: None,
            segments: PollSender::new(segments),
            state: State::Writing(tokio::spawn(
                Pipeline { client, lease, block_size, replication }.run(receiver),
            )),
        }
    }

    /// Sends what is left, and returns once every replica is synced to disk and the namenode has
    /// recorded the file's length. If this future is dropped, the file may or may not be closed.
    ///
    /// # Errors
    /// If any part of the file could not be written; the error names the datanode.
    pub async fn close(mut self) -> Result<()> {
        std::future::poll_fn(|context| self.poll_close(context)).await
    }

    /// The size of the packet being filled: a packet ends where its block does.
    fn packet_size(&self) -> usize {
        (self.block_size - self.sent % self.block_size).min(PACKET_SIZE as u64) as usize
    }

    fn poll_end(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let result = match &mut self.state {
            State::Ended(result) => return Poll::Ready(result.clone()),
            State::Writing(task) => ready!(Pin::new(task).poll(context))
                .unwrap_or_else(|error| Err(ErrorKind::Other.because(error))),
        };
        self.state = State::Ended(result.clone());
        Poll::Ready(result)
    }

    /// Why the pipeline takes no more.
    fn poll_refusal(&mut self, context: &mut Context<'_>) -> Poll<Error> {
        self.poll_end(context).map(|result| {
            result.err().unwrap_or_else(|| ErrorKind::InvalidArgument.because("the file is closed"))
        })
    }

    fn is_stopped(&self) -> bool {
        self.segments.get_ref().is_none_or(|sender| sender.is_closed())
    }

    /// Hands the buffer to the pipeline; false if that has ended.
    fn poll_send(&mut self, context: &mut Context<'_>, ends_file: bool) -> Poll<bool> {
        if ready!(self.segments.poll_reserve(context)).is_err() {
            return Poll::Ready(false);
        }
        let data = self.buffer.take().map(BulkMut::freeze).unwrap_or_default();
        self.sent += data.len() as u64;
        Poll::Ready(self.segments.send_item(Segment { data, ends_file }).is_ok())
    }

    fn poll_close(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        if !self.is_stopped() {
            ready!(self.poll_send(context, true));
            self.segments.close();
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
        if this.is_stopped() || (is_full && !ready!(this.poll_send(context, false))) {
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
