//! A connection's socket, with a bound on how long its client may leave an answer unread.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::crowd::Guest;
use crate::listener::{HEAD_TIME, STALL_TIME};

pub(crate) struct Socket<S> {
    stream: S,
    guest: Arc<Guest>,
    /// While a write waits: how long it has, in steps of [`HEAD_TIME`], and the next step.
    stall: Option<(Duration, Pin<Box<Sleep>>)>,
}

impl<S> Socket<S> {
    pub fn new(stream: S, guest: Arc<Guest>) -> Self {
        Self { stream, guest, stall: None }
    }

    /// Passes the outcome of a write on, unless the write has waited for too long.
    fn bounded<T>(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        let (waited, step) =
            self.stall.get_or_insert_with(|| (Duration::ZERO, Box::pin(sleep(HEAD_TIME))));
        loop {
            ready!(step.as_mut().poll(context));
            *waited += HEAD_TIME;
            if *waited >= STALL_TIME || !self.guest.is_streaming() {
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
        self.bounded(context, written)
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
        let seat = crate::crowd::Crowd::of(1).seat().await.unwrap();
        seat.guest.set_streaming(is_download);
        let (stream, _client) = tokio::io::duplex(8);
        let start = tokio::time::Instant::now();
        let written = Socket::new(stream, Arc::clone(&seat.guest)).write_all(&[0; 9]).await;
        assert_eq!(
            (written.unwrap_err().kind(), start.elapsed()),
            (io::ErrorKind::TimedOut, limit)
        );
    }
}
