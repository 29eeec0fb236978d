//! Frames over an RDMA queue pair, and large values over one more on each rail. This file has the
//! link's state, its start and its end; `receiving` and `sending` have its two directions.

mod bulk_receiver;
mod bulk_sender;
mod errors;
mod flow;
mod parameters;
mod polling;
mod rail;
mod rails;
mod receiving;
mod sending;
mod setup;
mod sizing;
mod window;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

pub(crate) use parameters::QueueParameters;
pub(crate) use rail::ProvenRail;
pub(crate) use setup::{Reservation, Setup};
pub(crate) use sizing::Sizing;

use self::flow::FlowControl;
use self::polling::Polling;
use self::rails::Rails;
use super::now;
use super::socket::SocketLink;
use crate::fabric::Side;
use crate::machine::frame::MIN_ROOM;
use crate::seal::{Channel, Ciphers, Keys, TAG_LENGTH};
use crate::stats::RailCounters;
use crate::verbs::{Buffer, Completion};
use crate::{Error, ErrorKind, Sealing};

/// Each send starts with the credits that it grants, as 16 bits. A bare credit message ends there.
const SEND_HEADER: usize = 2;
const _: () = assert!(SEND_HEADER + MIN_ROOM + TAG_LENGTH <= Sizing::MIN_BUFFER_SIZE);
pub(crate) struct RdmaLink {
    rails: Rails,
    completions: VecDeque<Completion>,
    send_buffers: Vec<Buffer>,
    /// The smaller of the two ends' buffer sizes, less any tag.
    send_size: usize,
    /// For the message queue pair, where each send is sealed whole.
    ciphers: Option<Ciphers>,
    flow: FlowControl,
    /// Whether frames waited for credits after the last send, so that a stall is counted once.
    is_stalled: bool,
    /// The handshake's socket. It carries nothing more, but closes at once if the peer's process
    /// ends.
    socket: SocketLink,
    /// Set once the socket has closed, with the cause if there is one.
    socket_ending: Option<Result<(), Error>>,
    polling: Polling,
    /// Whether it has sent since it last looked for input, and should poll for the answer.
    wants_to_poll: bool,
    sizing: Sizing,
    side: Side,
}

impl RdmaLink {
    /// For one or more `rails`, of which the first has all of its buffers.
    pub fn new(
        mut rails: Vec<ProvenRail>,
        socket: SocketLink,
        side: Side,
        spin: Option<Duration>,
    ) -> Self {
        let first = rails.remove(0);
        let sizing = first.setup.sizing;
        let peer = first.peer;
        let (rails, send_buffers) = Rails::new(first, rails);
        Self {
            rails,
            completions: VecDeque::new(),
            send_buffers,
            send_size: sizing.buffer_size.min(peer.buffer_size as usize),
            ciphers: None,
            flow: FlowControl::new(sizing.receives, peer.receives, sizing.sends),
            is_stalled: false,
            socket,
            socket_ending: None,
            polling: Polling::new(spin, now()),
            wants_to_poll: false,
            sizing,
            side,
        }
    }

    /// Before anything is sent or received.
    pub fn seal(&mut self, keys: &Keys, sealing: Sealing) {
        debug_assert!(self.ciphers.is_none(), "a second seal would start its nonces again");
        self.ciphers = Some(keys.ciphers(Channel::MessageQueuePair));
        self.send_size -= TAG_LENGTH;
        for (number, rail) in (0..).zip(self.rails.iter_mut()) {
            rail.seal(number, keys, sealing);
        }
    }

    pub(super) fn registered_bytes(&self) -> usize {
        self.sizing.locked_bytes() + self.rails.iter().skip(1).count() * self.sizing.attempt_bytes()
    }

    pub(super) fn rail_counters(&self) -> Vec<Arc<RailCounters>> {
        self.rails.iter().map(|rail| Arc::clone(&rail.counters)).collect()
    }

    pub(super) fn watch(&mut self, context: &mut Context<'_>) {
        if self.socket_ending.is_none()
            && let Poll::Ready(ending) = self.socket.poll_closed(context)
        {
            self.socket_ending = Some(ending);
        }
        self.rails.watch(context);
    }

    #[inline]
    pub(super) fn wants_to_poll(&self) -> bool {
        self.wants_to_poll
    }

    #[inline]
    pub(super) fn has_own_work(&self) -> bool {
        self.rails.has_work() || self.flow.wants_credit_message()
    }

    pub(super) fn explain(&self, error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::PathFailed | ErrorKind::PeerSilent) {
            return error;
        }
        let peer_gave_cause = matches!(self.socket_ending, Some(Err(_)));
        self.rails.explain(error, self.side, peer_gave_cause)
    }

    pub(super) async fn close(self: Box<Self>, cause: Option<&Error>) {
        let Self { socket, rails, completions, send_buffers, .. } = *self;
        // A card takes milliseconds to destroy queues and unregister memory.
        let teardown =
            tokio::task::spawn_blocking(move || drop((rails, completions, send_buffers)));
        socket.close(cause).await;
        // If the runtime is shutting down, dropping the task tears down just the same.
        let _ = teardown.await;
    }
}
