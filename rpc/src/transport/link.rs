//! What moves one connection's frames: RDMA queue pairs, or a stream of bytes.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use super::locked_machine::LockedMachine;
use super::rdma::RdmaLink;
use super::socket::SocketLink;
use super::turn::{ReceiveOutcome, SendMode};
use crate::Error;
use crate::machine::Role;
use crate::stats::{Counters, RailCounters};

pub(crate) enum Link {
    Rdma(Box<RdmaLink>),
    Socket(Box<SocketLink>),
}

impl Link {
    pub fn registered_bytes(&self) -> usize {
        match self {
            Self::Rdma(link) => link.registered_bytes(),
            Self::Socket(_) => 0,
        }
    }

    pub fn rail_counters(&self) -> Vec<Arc<RailCounters>> {
        match self {
            Self::Rdma(link) => link.rail_counters(),
            Self::Socket(_) => Vec::new(),
        }
    }

    pub fn has_bulk_path(&self) -> bool {
        matches!(self, Self::Rdma(_))
    }

    /// Passes some of what has arrived to the machine.
    #[inline]
    pub(super) fn receive<R: Role + ?Sized>(
        &mut self,
        context: &mut Context<'_>,
        machine: &LockedMachine<R>,
        counters: &Counters,
        now: Instant,
    ) -> Result<ReceiveOutcome, Error> {
        match self {
            Self::Rdma(link) => link.receive(context, machine, counters, now),
            Self::Socket(link) => link.receive(context, machine, counters, now),
        }
    }

    /// Looks for signs, apart from its input, that the link has ended, such as a lost device.
    /// `context` is woken when there is a new one.
    pub(super) fn watch(&mut self, context: &mut Context<'_>) {
        match self {
            Self::Rdma(link) => link.watch(context),
            Self::Socket(_) => {}
        }
    }

    /// Whether, after a send, the driver should poll for the answer instead of sleeping.
    #[inline]
    pub(super) fn wants_to_poll(&self) -> bool {
        matches!(self, Self::Rdma(link) if link.wants_to_poll())
    }

    /// Whether it has something to send, even if the outbox has no frame.
    #[inline]
    pub(super) fn has_own_work(&self) -> bool {
        match self {
            Self::Rdma(link) => link.has_own_work(),
            Self::Socket(link) => link.has_unwritten(),
        }
    }

    /// Sends what it can. In [`SendMode::Closing`] it is ready once the outbox is empty and all of
    /// it has left this host; otherwise only an error counts. `context` must be the driver's.
    #[inline]
    pub(super) fn poll_send<R: Role + ?Sized>(
        &mut self,
        context: &mut Context<'_>,
        machine: &LockedMachine<R>,
        counters: &Counters,
        mode: SendMode,
    ) -> Poll<Result<(), Error>> {
        match self {
            Self::Rdma(link) => link.poll_send(context, machine, counters, mode),
            Self::Socket(link) => link.poll_send(context, machine, counters),
        }
    }

    /// Adds what the link knows about its path to the error that ended it.
    pub(super) fn explain(&self, error: Error) -> Error {
        match self {
            Self::Rdma(link) => link.explain(error),
            Self::Socket(_) => error,
        }
    }

    /// Closes, telling the peer the `cause` if there is one, so that both ends log the same.
    pub(super) async fn close(self, cause: Option<&Error>) {
        match self {
            Self::Rdma(link) => link.close(cause).await,
            Self::Socket(link) => link.close(cause).await,
        }
    }
}
