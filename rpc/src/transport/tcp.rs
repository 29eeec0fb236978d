//! Frames over a TCP socket.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BufMut;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

use super::Input;
use super::exchange::{Exchange, Role};
use super::frame::{Frame, MAX_FRAME};
use super::outbox::Outbox;
use crate::stats::Counters;
use crate::{Error, ErrorKind};

/// The read buffer starts small, for the sake of idle connections, and doubles when it fills.
const FIRST_READ_BUFFER: usize = 8 << 10;
/// The most that one read or write moves.
const BATCH: usize = 4 * MAX_FRAME;
/// Reads or writes in a row before other tasks get a turn.
const BURST: usize = 8;
/// Frames that are taken before their answers go out. Were a burst taken whole, each end would
/// wait while the other works on it.
const FRAMES_PER_TURN: usize = 16;
/// How long a closing end waits for the peer's close.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct TcpLink {
    stream: TcpStream,
    input: Vec<u8>,
    parsed: usize,
    filled: usize,
    output: Vec<u8>,
    written: usize,
}

impl TcpLink {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            input: vec![0; FIRST_READ_BUFFER],
            parsed: 0,
            filled: 0,
            output: Vec::new(),
            written: 0,
        }
    }

    pub(super) fn receive<R: Role>(
        &mut self,
        context: &mut Context<'_>,
        exchange: &mut Exchange<R>,
        counters: &Counters,
    ) -> Result<Input, Error> {
        self.read_frames(context, |frame, length| {
            exchange.hear();
            counters.frame_bytes_received.add(length);
            exchange.on_frame(frame)
        })
    }

    /// Passes each whole frame that has arrived, with its length, to `on_frame`.
    pub(super) fn read_frames(
        &mut self,
        context: &mut Context<'_>,
        mut on_frame: impl FnMut(Frame<'_>, usize) -> Result<(), Error>,
    ) -> Result<Input, Error> {
        let mut allowance = FRAMES_PER_TURN;
        for _ in 0..BURST {
            let mut unread = &self.input[self.parsed..self.filled];
            while allowance > 0
                && !unread.is_empty()
                && let Some(frame) = Frame::read(&mut unread)?
            {
                let end = self.filled - unread.len();
                on_frame(frame, end - std::mem::replace(&mut self.parsed, end))?;
                allowance -= 1;
            }
            if allowance == 0 && self.parsed < self.filled {
                break;
            }
            let was_full = self.filled == self.input.len();
            if (1..self.filled).contains(&self.parsed) {
                self.input.copy_within(self.parsed..self.filled, 0);
            }
            self.filled -= std::mem::take(&mut self.parsed);
            if was_full && self.input.len() < BATCH {
                self.input.resize(self.input.len() * 2, 0);
            }
            let mut space = ReadBuf::new(&mut self.input[self.filled..]);
            match Pin::new(&mut self.stream).poll_read(context, &mut space) {
                Poll::Pending => return Ok(Input::Waiting),
                Poll::Ready(Ok(())) if space.filled().is_empty() => return Ok(Input::Closed),
                Poll::Ready(Ok(())) => self.filled += space.filled().len(),
                Poll::Ready(Err(error)) if is_close(&error) => return Ok(Input::Closed),
                Poll::Ready(Err(error)) => return Err(socket_error(&error)),
            }
        }
        Ok(Input::Unfinished)
    }

    pub(super) fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        outbox: &mut Outbox,
        counters: &Counters,
    ) -> Poll<Result<(), Error>> {
        for _ in 0..BURST {
            if self.written == self.output.len() {
                self.output.clear();
                self.written = 0;
                if !outbox.has_frames() {
                    return Poll::Ready(Ok(()));
                }
                outbox.fill(&mut (&mut self.output).limit(BATCH));
            }
            match ready!(
                Pin::new(&mut self.stream).poll_write(context, &self.output[self.written..])
            ) {
                Ok(count) => {
                    self.written += count;
                    counters.sends.add(1);
                    counters.frame_bytes_sent.add(count);
                }
                // The reading side finds the same close, after the last replies before it.
                Err(error) if is_close(&error) => break,
                Err(error) => return Poll::Ready(Err(socket_error(&error))),
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }

    /// Closing a socket with unread input resets it, which can destroy what was last written.
    /// So this end only stops writing, and reads on until the peer has closed too.
    pub(super) async fn close(mut self, cause: Option<&Error>) {
        if let Some(cause) = cause {
            Frame::Abort(cause.clone()).write(&mut self.output);
        }
        let farewell = async {
            self.stream.write_all(&self.output[self.written..]).await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        // The peer may well be gone; there is nothing more to do for it.
        let _ = tokio::time::timeout(LINGER, farewell).await;
    }
}

fn is_close(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe)
}

fn socket_error(error: &io::Error) -> Error {
    Error::new(ErrorKind::ConnectionLost, format_args!("the TCP connection failed: {error}"))
}
