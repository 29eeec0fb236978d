//! The whole state of one end: routes frames and timeouts to its parts, and ends the connection.

use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::ending::{Ending, aborted};
use super::exchange::Exchange;
use super::frame::{Frame, Head, Heading, MessagePosition, RawFrame};
use super::ids::{CallId, StreamId};
use super::inbox::{Inbox, LentBuffer, PieceData};
use super::liveness::Liveness;
use super::outbox::Outbox;
use super::role::Role;
use super::streams::Streams;
use super::terms::Terms;
use super::window::CallWindow;
use crate::Error;
use crate::codec::Payload;
use crate::fabric::Side;
use crate::region::WeakDestination;

/// How long a finished connection may take to get its last frames out.
const CLOSE_TIME: Duration = Duration::from_secs(5);

/// What [`Machine::advance`] says of the connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Open,
    /// The connection ends once the outbox has been sent.
    Closing,
    /// [`CLOSE_TIME`] has passed while closing, so it ends with what has been sent.
    Closed,
}

/// One end of a connection. The [module](super) states its contract.
///
/// `R` may be `dyn Role`, for streams, which work alike at both ends.
pub(crate) struct Machine<R: ?Sized> {
    pub(super) exchange: Exchange,
    pub(super) streams: Streams,
    liveness: Liveness,
    /// The ceiling of the window of calls.
    most_calls: usize,
    peer_said_goodbye: bool,
    /// Set once the role has nothing more to do.
    close_by: Option<Instant>,
    pub(super) role: R,
}

impl<R: Role> Machine<R> {
    pub(super) fn new(role: R, side: Side, terms: &Terms, now: Instant) -> Self {
        Self {
            exchange: Exchange::new(terms, now),
            streams: Streams::new(side, terms),
            liveness: Liveness::new(terms.peer_silence, now),
            most_calls: CallWindow::new(terms.agreement.calls).ceiling(),
            peer_said_goodbye: false,
            close_by: None,
            role,
        }
    }
}

/// What a link calls.
impl<R: Role + ?Sized> Machine<R> {
    #[inline]
    pub fn outbox(&mut self) -> &mut Outbox {
        &mut self.exchange.outbox
    }

    /// The latest time that the machine has been told.
    #[inline]
    pub fn time(&self) -> Instant {
        self.exchange.now
    }

    /// Notes that something has come from the peer's process at `now`. While a message is
    /// unfinished only its progress counts as a sign of life, so that a peer cannot tie up its
    /// memory for ever by answering probes.
    #[inline]
    pub fn note_input(&mut self, now: Instant) {
        self.exchange.now = now;
        self.liveness.has_had_input |= self.exchange.inbox.is_empty();
    }

    #[inline]
    pub fn on_raw_frame(&mut self, frame: RawFrame<'_>) -> Result<(), Error> {
        if frame.is_head() {
            self.on_head(&frame.decode_head()?)
        } else {
            self.on_frame(frame.decode()?)
        }
    }

    #[inline]
    fn on_head(&mut self, head: &Head<'_>) -> Result<(), Error> {
        let Self { exchange, streams, role, .. } = self;
        if head.heading == Heading::Items {
            streams.receivers.on_head(exchange, head)
        } else {
            role.on_head(exchange, streams, head)
        }
    }

    #[inline(never)]
    pub fn on_frame(&mut self, frame: Frame<'_>) -> Result<(), Error> {
        match frame {
            Frame::Head(head) => self.on_head(&head)?,
            Frame::Fragment(position, data) => {
                self.on_piece(position, PieceData::Borrowed(data))?
            }
            Frame::Failure(id, error) => self.on_ended_by_peer(id, Some(error)),
            Frame::Cancel(id) => self.on_ended_by_peer(id, None),
            Frame::Stream(id, signal) => self.streams.on_signal(&mut self.exchange, id, signal)?,
            Frame::Probe => self.exchange.outbox.answer_probe(),
            Frame::ProbeAnswer => {}
            Frame::Goodbye => {
                self.peer_said_goodbye = true;
                self.role.on_goodbye(&mut self.exchange);
            }
            Frame::Abort(cause) => return Err(aborted(cause)),
            Frame::Offer(..) | Frame::Answer { .. } => {
                return Err(Error::violation("a bulk frame came over TCP"));
            }
        }
        Ok(())
    }

    fn on_ended_by_peer(&mut self, id: CallId, error: Option<Error>) {
        self.exchange.inbox.abandon(id.message().as_range());
        self.role.on_ended_by_peer(&mut self.exchange, &mut self.streams, id, error);
    }

    /// The length of the part at `position`, or `None` if it is not wanted.
    pub fn part_length(&self, position: MessagePosition) -> Option<usize> {
        self.exchange.inbox.part_length(position)
    }

    /// See [`Inbox::lend`]. With it, a link can fill in a piece while the machine does other work.
    pub fn lend(
        &mut self,
        position: MessagePosition,
        length: usize,
    ) -> Result<Option<LentBuffer>, Error> {
        self.exchange.inbox.lend(position, length)
    }

    /// Whether the part at `position` arrives in the application's memory.
    pub fn is_placed(&self, position: MessagePosition) -> bool {
        self.exchange.inbox.is_placed(position)
    }

    pub fn on_piece(
        &mut self,
        position: MessagePosition,
        data: PieceData<'_>,
    ) -> Result<(), Error> {
        self.liveness.has_had_input |=
            data.length(position) > 0 && self.part_length(position).is_some();
        let Self { exchange, streams, role, .. } = self;
        let Some(payload) = exchange.inbox.add(position, data)? else { return Ok(()) };
        if position.id.stream > 0 {
            streams.receivers.on_payload(exchange, position.id, payload);
        } else {
            role.on_payload(exchange, streams, position.id.call, payload);
        }
        Ok(())
    }
}

/// What the driver calls.
impl<R: Role + ?Sized> Machine<R> {
    /// Does what is due at `now`, and says whether the connection goes on.
    #[inline]
    pub fn advance(&mut self, now: Instant) -> Result<Progress, Error> {
        self.exchange.now = now;
        if now >= self.exchange.timeout {
            self.on_timeout(now)?;
        }
        if self.liveness.is_ticking_slowly() && (self.liveness.has_had_input || self.is_busy()) {
            self.liveness.resume_ticking(now);
            self.exchange.time_out_by(self.liveness.next_tick);
        }
        if self.exchange.outbox.queued_answers() > self.most_answers() {
            return Err(Error::violation("it keeps sending, but reads no answers"));
        }
        Ok(if self.role.is_winding_down() { self.wind_down(now) } else { Progress::Open })
    }

    fn on_timeout(&mut self, now: Instant) -> Result<(), Error> {
        if now >= self.liveness.next_tick {
            self.streams.senders.return_idle_credit(&mut self.exchange);
            let is_busy = self.is_busy();
            self.liveness.tick(now, is_busy, &mut self.exchange.outbox)?;
        }
        self.exchange.timeout = self.liveness.next_tick;
        self.exchange.timeout_has_moved = true;
        self.streams.receivers.grant_to_waiting(&mut self.exchange);
        self.role.on_timeout(&mut self.exchange, &mut self.streams)
    }

    fn is_busy(&self) -> bool {
        self.role.calls_in_flight() > 0
            || !self.exchange.outbox.is_empty()
            || !self.exchange.inbox.is_empty()
            || self.streams.senders.any_has_spare_credit()
    }

    /// A peer that keeps to its windows, and reads, cannot make the outbox longer than this.
    #[inline]
    fn most_answers(&self) -> usize {
        4 * self.most_calls + 8 * self.streams.most_at_once() + 64
    }

    fn wind_down(&mut self, now: Instant) -> Progress {
        if self.close_by.is_none() && !self.role.wind_down(&mut self.exchange, &self.streams) {
            return Progress::Open;
        }
        let close_by = *self.close_by.get_or_insert(now + CLOSE_TIME);
        if now >= close_by {
            return Progress::Closed;
        }
        self.exchange.time_out_by(close_by);
        Progress::Closing
    }

    /// When [`Self::advance`] must next be called, if that has changed since it was last taken.
    #[inline]
    pub fn take_new_timeout(&mut self) -> Option<Instant> {
        std::mem::take(&mut self.exchange.timeout_has_moved).then_some(self.exchange.timeout)
    }

    /// Whether [`Self::advance`] must be called soon, although nothing has arrived.
    #[inline]
    pub fn must_advance(&self) -> bool {
        self.exchange.timeout_has_moved || self.role.is_winding_down()
    }

    /// See [`Role::is_alone`].
    #[inline]
    pub fn call_is_alone(&self) -> bool {
        self.role.is_alone()
    }

    /// Whether a stream's frames are unlikely to be followed soon by those of another.
    pub fn stream_is_alone(&self) -> bool {
        self.streams.senders.len() <= 1 && self.streams.receivers.len() <= 1
    }

    pub fn calls_in_flight(&self) -> usize {
        self.role.calls_in_flight()
    }

    /// The tasks that can go on, which the caller must wake and remove. This first adds the one
    /// whose turn in the backlog has come.
    #[inline]
    pub fn collect_wakers(&mut self) -> &mut Vec<Waker> {
        if self.exchange.outbox.backlog.has_waiters() {
            let next = self.exchange.outbox.backlog.take_next_waker();
            self.exchange.wake(next);
        }
        &mut self.exchange.wakers
    }

    /// What it means that the peer has closed its end.
    pub fn ending_at_close(&self) -> Ending {
        if self.peer_said_goodbye || self.close_by.is_some() {
            Ending::Orderly
        } else {
            Ending::Vanished
        }
    }

    /// Fails everything that is under way, because the connection has ended with `cause`.
    pub fn close(&mut self, cause: &Error) {
        self.role.on_closed(&mut self.exchange, cause);
        self.streams.close(&mut self.exchange, cause);
        self.exchange.outbox.clear();
        self.exchange.inbox = Inbox::default();
    }
}

/// What the two ends of a stream call.
impl<R: Role + ?Sized> Machine<R> {
    /// Ready with how many bytes of items the next batch should have at most, or with `None` if
    /// the stream is over. `waker` is also woken if it is stopped later.
    pub fn poll_room(&mut self, id: StreamId, waker: &Waker) -> Poll<Option<usize>> {
        self.streams.senders.poll_room(&mut self.exchange, id, waker)
    }

    pub fn send_batch(&mut self, id: StreamId, batch: Payload) {
        self.streams.senders.send(&mut self.exchange, id, batch);
    }

    /// Ends a stream after the batches that it has been given.
    pub fn end_stream(&mut self, id: StreamId, outcome: Result<(), Error>) {
        self.streams.senders.end(&mut self.exchange, id, outcome);
    }

    /// The next batch; then `None` at the end, or why the stream broke. If it has yet to begin, its
    /// attachments arrive in `destination`.
    pub fn poll_batch(
        &mut self,
        id: StreamId,
        waker: &Waker,
        destination: Option<WeakDestination>,
    ) -> Poll<Option<Result<Payload, Error>>> {
        self.streams.receivers.poll_batch(&mut self.exchange, id, waker, destination)
    }

    /// The reader is done with the stream, whether or not that has ended.
    pub fn drop_reader(&mut self, id: StreamId) {
        self.streams.receivers.remove(&mut self.exchange, id);
    }
}
