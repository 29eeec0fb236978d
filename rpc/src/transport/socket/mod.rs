//! Frames over a stream of bytes: a TCP socket, or a pipe in memory.
//!
//! The bytes of a large value are not copied here, unless they are sealed. They are written from
//! where they are, and read into the buffer that becomes the value.

mod input;
mod output;
mod records;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::BufMut;
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};

use self::input::InputBuffer;
use self::output::OutputBuffer;
use self::records::RecordLayer;
use super::locked_machine::LockedMachine;
use super::turn::ReceiveOutcome;
use crate::machine::frame::{Frame, PartialFragment, RawFrame};
use crate::machine::{LentBuffer, Machine, PieceData, Role, Sink, aborted};
use crate::seal::Ciphers;
use crate::sockets::ByteStream;
use crate::stats::Counters;
use crate::{Error, ErrorKind, Sealing};

/// Writes in a row before other tasks get a turn.
const BURST: usize = 8;
/// Frames that are taken before their answers go out.
const FRAMES_PER_RECEIVE: usize = 32;
/// How long a closing end waits for the peer's close.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct SocketLink {
    stream: Box<dyn ByteStream>,
    input: InputBuffer,
    /// Whether `input` may hold whole frames.
    has_frames: bool,
    /// The fragment whose bytes come next on the stream.
    fragment: Option<PartialFragment>,
    output: OutputBuffer,
    seal: Option<Box<RecordLayer>>,
    /// A write has found the connection closed. It is left to the reading side to report that, so
    /// that replies which came before the close are still delivered.
    is_broken: bool,
}

impl SocketLink {
    pub fn new(stream: Box<dyn ByteStream>) -> Self {
        Self {
            stream,
            input: InputBuffer::default(),
            has_frames: false,
            fragment: None,
            output: OutputBuffer::default(),
            seal: None,
            is_broken: false,
        }
    }

    /// Before anything is sent or received.
    pub fn seal(&mut self, ciphers: Ciphers, sealing: Sealing) {
        self.seal = Some(Box::new(RecordLayer::new(ciphers, sealing)));
    }

    #[inline]
    pub(super) fn receive<R: Role + ?Sized>(
        &mut self,
        context: &mut Context<'_>,
        machine: &LockedMachine<R>,
        counters: &Counters,
        now: Instant,
    ) -> Result<ReceiveOutcome, Error> {
        if !self.has_frames {
            if let Some(fragment) = self.fragment
                && let Some(lent) =
                    machine.with(|machine| machine.lend(fragment.position, fragment.length))?
            {
                return self.read_into_value(context, machine, counters, fragment, lent);
            }
            let input = count_read(self.input.poll_fill(context, &mut *self.stream), counters)?;
            if input != ReceiveOutcome::Received {
                return Ok(input);
            }
        }
        if self.seal.is_some() {
            self.pass_sealed(machine, now)?;
        } else {
            machine.with(|machine| {
                machine.note_input(now);
                self.pass_frames(machine)
            })?;
        }
        Ok(ReceiveOutcome::Received)
    }

    /// Passes on some of the next record, or of the unsealed bytes before it.
    fn pass_sealed<R: Role + ?Sized>(
        &mut self,
        machine: &LockedMachine<R>,
        now: Instant,
    ) -> Result<(), Error> {
        if self.fragment.is_some() {
            machine.with(|machine| self.pass_part_of_fragment(machine))?;
        } else if let Some(seal) = &mut self.seal {
            if !seal.reader.open(&mut self.input)? {
                self.has_frames = false;
                return Ok(());
            }
            let mut unread = seal.reader.frames(&self.input);
            let has_more = machine.with(|machine| {
                machine.note_input(now);
                pass_whole_frames(&mut unread, machine)
            })?;
            if !has_more && !unread.is_empty() {
                self.fragment = Frame::read_start_of_fragment(&mut unread);
                if self.fragment.is_none() || !unread.is_empty() {
                    return Err(Error::violation("a frame is cut short"));
                }
            }
            let left = unread.len();
            seal.reader.keep_last(&mut self.input, left);
        }
        self.has_frames = !self.input.unread().is_empty();
        Ok(())
    }

    fn read_into_value<R: Role + ?Sized>(
        &mut self,
        context: &mut Context<'_>,
        machine: &LockedMachine<R>,
        counters: &Counters,
        PartialFragment { position, length }: PartialFragment,
        lent: LentBuffer,
    ) -> Result<ReceiveOutcome, Error> {
        let stream = Pin::new(&mut self.stream);
        let (read, data) = match lent {
            LentBuffer::Tail(mut buffer) => {
                let space = &mut (&mut buffer).limit(length);
                (tokio_util::io::poll_read_buf(stream, context, space), PieceData::Appended(buffer))
            }
            LentBuffer::Region(mut room) => {
                let mut space = ReadBuf::new(&mut room);
                let read = stream.poll_read(context, &mut space);
                let filled = space.filled().len();
                (read.map_ok(|()| filled), PieceData::Placed(room, filled))
            }
        };
        if let Poll::Ready(Ok(bytes)) = read {
            self.advance_fragment(bytes);
        }
        machine.with(|machine| machine.on_piece(position, data))?;
        count_read(read, counters)
    }

    fn advance_fragment(&mut self, bytes: usize) {
        if let Some(fragment) = &mut self.fragment {
            fragment.position = fragment.position.after(bytes);
            fragment.length -= bytes;
        }
        self.fragment.take_if(|fragment| fragment.length == 0);
    }

    #[inline]
    fn pass_frames<R: Role + ?Sized>(&mut self, machine: &mut Machine<R>) -> Result<(), Error> {
        if self.fragment.is_some() {
            self.pass_part_of_fragment(machine)?;
        }
        let mut unread = self.input.unread();
        self.has_frames = pass_whole_frames(&mut unread, machine)?;
        if self.has_frames || unread.is_empty() {
            self.input.keep_last(unread.len());
            return Ok(());
        }
        self.fragment = Frame::read_start_of_fragment(&mut unread);
        self.input.keep_last(unread.len());
        self.pass_part_of_fragment(machine)
    }

    /// Passes on what the input buffer has of the fragment under way.
    fn pass_part_of_fragment<R: Role + ?Sized>(
        &mut self,
        machine: &mut Machine<R>,
    ) -> Result<(), Error> {
        let Some(PartialFragment { position, length }) = self.fragment else { return Ok(()) };
        let unread = self.input.unread();
        let (data, rest) = unread.split_at(length.min(unread.len()));
        let taken = data.len();
        let left = rest.len();
        // Room for all of the fragment at once, so that the buffer need not move.
        if let Some(lent) = machine.lend(position, length)? {
            machine.on_piece(position, lent.filled_with(data))?;
            self.input.expect_large_values();
        } else {
            machine.on_piece(position, PieceData::Borrowed(data))?;
        }
        self.input.keep_last(left);
        self.advance_fragment(taken);
        Ok(())
    }

    /// For a socket that carries no calls: ready once the peer has closed it, with the cause if
    /// it gave one.
    pub(super) fn poll_closed(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let misused = || Error::violation("it used the TCP socket of an RDMA connection");
        loop {
            match ready!(self.input.poll_fill(context, &mut *self.stream)) {
                Ok(0) => return Poll::Ready(Ok(())),
                Ok(_) => {}
                Err(error) if is_close(&error) => return Poll::Ready(Ok(())),
                Err(error) => return Poll::Ready(Err(socket_error(&error))),
            }
            let mut frames = if let Some(seal) = &mut self.seal {
                seal.reader.open(&mut self.input)?;
                seal.reader.frames(&self.input)
            } else {
                self.input.unread()
            };
            match Frame::read(&mut frames)? {
                Some(Frame::Abort(cause)) => return Poll::Ready(Err(aborted(cause))),
                Some(_) => return Poll::Ready(Err(misused())),
                None => {}
            }
        }
    }

    #[inline]
    pub(super) fn has_unwritten(&self) -> bool {
        !self.output.is_empty()
    }

    #[inline]
    pub(super) fn poll_send<R: Role + ?Sized>(
        &mut self,
        context: &mut Context<'_>,
        machine: &LockedMachine<R>,
        counters: &Counters,
    ) -> Poll<Result<(), Error>> {
        let mut has_more = true;
        for _ in 0..BURST {
            if self.is_broken {
                return Poll::Pending;
            }
            if self.output.is_empty() && has_more {
                has_more = match &mut self.seal {
                    Some(seal) => {
                        seal.writer.write(&mut self.output, |out| fill_from_outbox(machine, out))
                    }
                    None => fill_from_outbox(machine, &mut self.output),
                };
            }
            if self.output.is_empty() {
                return Poll::Ready(Ok(()));
            }
            match ready!(self.output.poll_write(context, &mut *self.stream)) {
                Ok(count) => {
                    counters.sends.add(1);
                    counters.frame_bytes_sent.add(count);
                }
                Err(error) if is_close(&error) => self.is_broken = true,
                Err(error) => return Poll::Ready(Err(socket_error(&error))),
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }

    /// Closing a socket with unread input resets it, which can destroy what was last written.
    /// So this end only stops writing, and reads on until the peer has closed too.
    pub(super) async fn close(mut self, cause: Option<&Error>) {
        let abort = cause.cloned().map(Frame::Abort);
        let shutdown = async {
            self.write_output().await?;
            if let Some(frame) = abort {
                match &mut self.seal {
                    Some(seal) => seal.writer.write(&mut self.output, |out| frame.write(out)),
                    None => frame.write(&mut self.output),
                };
                self.write_output().await?;
            }
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        // The peer may well be gone; there is nothing more to do for it.
        let _ = tokio::time::timeout(LINGER, shutdown).await;
    }

    async fn write_output(&mut self) -> io::Result<()> {
        while !self.output.is_empty() {
            poll_fn(|context| self.output.poll_write(context, &mut *self.stream)).await?;
        }
        Ok(())
    }
}

/// Takes some frames off the front of `unread`; true if it has stopped with others perhaps left.
#[inline]
fn pass_whole_frames<R: Role + ?Sized>(
    unread: &mut &[u8],
    machine: &mut Machine<R>,
) -> Result<bool, Error> {
    for _ in 0..FRAMES_PER_RECEIVE {
        let Some(frame) = RawFrame::read(unread)? else { return Ok(false) };
        machine.on_raw_frame(frame)?;
    }
    Ok(!unread.is_empty())
}

/// Returns whether frames are left.
#[inline]
fn fill_from_outbox<R: Role + ?Sized>(machine: &LockedMachine<R>, out: &mut impl Sink) -> bool {
    machine.with(|machine| {
        machine.outbox().fill(out);
        machine.outbox().has_frames()
    })
}

/// Counts the bytes of a read, and says what it has found.
#[inline]
fn count_read(read: Poll<io::Result<usize>>, counters: &Counters) -> Result<ReceiveOutcome, Error> {
    match read {
        Poll::Pending => Ok(ReceiveOutcome::Waiting),
        Poll::Ready(Ok(0)) => Ok(ReceiveOutcome::Closed),
        Poll::Ready(Ok(bytes)) => {
            counters.frame_bytes_received.add(bytes);
            Ok(ReceiveOutcome::Received)
        }
        Poll::Ready(Err(error)) if is_close(&error) => Ok(ReceiveOutcome::Closed),
        Poll::Ready(Err(error)) => Err(socket_error(&error)),
    }
}

fn is_close(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe)
}

fn socket_error(error: &io::Error) -> Error {
    Error::new(ErrorKind::ConnectionLost, format_args!("the TCP connection failed: {error}"))
}
