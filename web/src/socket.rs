//! A connection's socket, with a bound on how long its client may leave an answer unread.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::connections::Connection;
use crate::timeouts::{HEAD_TIME, STALL_TIME};

pub(crate) struct Socket<S> {
    stream: S,
    connection: Arc<Connection>,
    /// `Some` while a write waits for the client.
    stall: Option<Stall>,
}

/// A wait is timed in steps of [`HEAD_TIME`]. Only a streamed answer gets more than one.
struct Stall {
    waited: Duration,
    step: Pin<Box<Sleep>>,
}

impl<S> Socket<S> {
    pub fn new(stream: S, connection: Arc<Connection>) -> Self {
        Self { stream, connection, stall: None }
    }

    /// Passes the outcome of a write on, unless the write has waited for too long.
    fn fail_if_stalled<T>(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        let Stall { waited, step } = self.stall.get_or_insert_with(|| Stall {
            waited: Duration::ZERO,
            step: Box::pin(sleep(HEAD_TIME)),
        });
        loop {
            ready!(step.as_mut().poll(context));
            *waited += HEAD_TIME;
            if *waited >= STALL_TIME || !self.connection.is_streaming() {
                let text = format!("the client has read nothing for {waited:?}");
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, text)));
            }
            step.set(sleep(HEAD_TIME));
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, out)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        self.fail_if_stalled(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn an_unread_answer_is_given_up_soon_and_a_download_much_later() {
    use tokio::io::AsyncWriteExt;

    for (is_download, limit) in [(false, HEAD_TIME), (true, STALL_TIME)] {
        let slot = crate::connections::Connections::with_limit(1).admit().await;
        slot.connection.set_streaming(is_download);
        let (stream, _client) = tokio::io::duplex(8);
        let start = tokio::time::Instant::now();
        let written = Socket::new(stream, Arc::clone(&slot.connection)).write_all(&[0; 9]).await;
        assert_eq!(
            (written.unwrap_err().kind(), start.elapsed()),
            (io::ErrorKind::TimedOut, limit)
        );
    }
}
