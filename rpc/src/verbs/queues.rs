//! A connection's two queue pairs and their shared completion queue, as one owner, so that a
//! completion can hand back the buffer that it frees.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::bindings::{IBV_WC_SUCCESS, ibv_wc};
use super::completion_queue::CompletionQueue;
use super::queue_pair::{QueuePair, QueuePairState};
use super::work::{Operation, QueuePairKind, ReceiveBuffer, SendData, Signalling, WorkId};
use super::{Depths, PathAttributes, ProtectionDomain, VerbError, WorkStatus};

/// Completions fetched by one poll.
const POLL_BATCH: usize = 16;

pub(crate) enum Completion {
    /// One for each send, signalled or not.
    Sent(QueuePairKind, SendData),
    /// With the number of bytes that have arrived.
    Received(QueuePairKind, ReceiveBuffer, usize),
    Failed(FailedWork),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct FailedWork {
    pub kind: QueuePairKind,
    pub operation: Operation,
    pub status: WorkStatus,
    pub vendor_code: u32,
}

impl std::fmt::Display for FailedWork {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let prefix = if self.kind == QueuePairKind::Bulk { "bulk " } else { "" };
        let operation = if self.operation == Operation::Send { "send" } else { "receive" };
        write!(out, "a {prefix}{operation} failed: {}", self.status)?;
        match self.vendor_code {
            0 => Ok(()),
            code => write!(out, ", vendor code {code:#x}"),
        }
    }
}

/// Where on a device a connection's queues go.
#[derive(Debug, Clone, Copy)]
pub(crate) struct QueuePlacement {
    pub port: u8,
    pub partition_index: u16,
    /// Counts up with each connection on the device.
    pub connection_number: u16,
}

/// Work is first *staged*, which costs no system call, and then [posted](Self::post) in chains.
pub(crate) struct Queues {
    pairs: [QueuePair; 2],
    completions: Arc<CompletionQueue>,
    entries: [ibv_wc; POLL_BATCH],
}

impl Queues {
    /// Creates the queue pairs, by [`QueuePairKind`], in the INIT state.
    pub fn new(
        domain: &Arc<ProtectionDomain>,
        depths: [Depths; 2],
        QueuePlacement { port, partition_index, connection_number }: QueuePlacement,
    ) -> Result<Self, VerbError> {
        // Room for every request at once, since an error flushes unsignalled ones too.
        let entries = depths.iter().map(|depths| depths.sends + depths.receives).sum();
        let completions =
            Arc::new(CompletionQueue::new(&domain.context, entries, connection_number)?);
        let pair = |kind| QueuePair::new(domain, &completions, kind, depths[kind as usize]);
        let mut pairs = [pair(QueuePairKind::Messages)?, pair(QueuePairKind::Bulk)?];
        // A bonded device assigns its ports round-robin at the move to INIT. In one fixed order,
        // every bulk queue pair would get the same port.
        let first = usize::from(connection_number % 2);
        for index in [first, 1 - first] {
            pairs[index].move_to_init(port, partition_index)?;
        }
        Ok(Self { pairs, completions, entries: [ibv_wc::default(); POLL_BATCH] })
    }

    pub fn numbers(&self) -> [u32; 2] {
        self.pairs.each_ref().map(QueuePair::number)
    }

    /// Moves to RTR and RTS. This blocks, for seconds if the peer's address does not resolve.
    pub fn connect(
        &mut self,
        path: &PathAttributes,
        peer_numbers: [u32; 2],
        peer_sequence: u32,
        own_sequence: u32,
        timeout: u8,
    ) -> Result<(), VerbError> {
        for (pair, peer_number) in self.pairs.iter_mut().zip(peer_numbers) {
            pair.move_to_ready_to_receive(path, peer_number, peer_sequence)?;
            pair.move_to_ready_to_send(own_sequence, timeout)?;
        }
        Ok(())
    }

    /// Records that only a graceful close is left to do.
    pub fn begin_draining(&mut self) {
        self.pairs.iter_mut().for_each(|pair| pair.note_state(QueuePairState::Draining));
    }

    pub fn stage_send(&mut self, kind: QueuePairKind, data: SendData, signalling: Signalling) {
        self.pairs[kind as usize].stage_send(data, signalling);
    }

    #[inline]
    pub fn stage_receive(&mut self, kind: QueuePairKind, target: ReceiveBuffer) {
        self.pairs[kind as usize].stage_receive(target);
    }

    #[inline]
    pub fn has_staged_sends(&self) -> bool {
        self.pairs.iter().any(QueuePair::has_staged_sends)
    }

    /// Posts what is staged: all receives first, because a send may announce them.
    pub fn post(&mut self) -> Result<(), VerbError> {
        self.pairs.iter_mut().try_for_each(QueuePair::post_receives)?;
        self.pairs.iter_mut().try_for_each(QueuePair::post_sends)
    }

    /// Empties the completion queue into `out`. A failed request keeps its buffer until the
    /// queue pair is destroyed.
    pub fn drain(&mut self, out: &mut VecDeque<Completion>) -> Result<(), VerbError> {
        loop {
            let entries = self.completions.poll(&mut self.entries)?;
            for entry in entries {
                let WorkId { kind, operation, sequence } = entry.wr_id.into();
                let pair = &mut self.pairs[kind as usize];
                if entry.status != IBV_WC_SUCCESS {
                    pair.note_state(QueuePairState::Error);
                    let status = WorkStatus(entry.status);
                    // A provider that flushes in software leaves an earlier entry's code there.
                    let vendor_code = if status.is_flush() { 0 } else { entry.vendor_err };
                    out.push_back(Completion::Failed(FailedWork {
                        kind,
                        operation,
                        status,
                        vendor_code,
                    }));
                } else if operation == Operation::Send {
                    while let Some(data) = pair.release_send(sequence) {
                        out.push_back(Completion::Sent(kind, data));
                    }
                } else if let Some(target) = pair.release_receive(sequence) {
                    let length = target.len().min(entry.byte_len as usize);
                    out.push_back(Completion::Received(kind, target, length));
                }
            }
            if entries.len() < POLL_BATCH {
                return Ok(());
            }
        }
    }
}

impl AsRawFd for Queues {
    fn as_raw_fd(&self) -> RawFd {
        self.completions.as_raw_fd()
    }
}

impl Drop for Queues {
    /// Stops and drains the pairs. The fields then go in order: each pair with its buffers,
    /// the completion queue, its channel.
    fn drop(&mut self) {
        let stopped = self.pairs.iter_mut().try_for_each(QueuePair::move_to_error);
        if let Err(error) = stopped.and_then(|()| self.drain(&mut VecDeque::new())) {
            tracing::debug!("{error}; destroying the queue pairs all the same");
        }
    }
}

/// [`Queues`] whose completions wake a task.
pub(crate) struct WatchedQueues {
    queues: AsyncFd<Queues>,
    armed: bool,
}

impl WatchedQueues {
    /// Needs a tokio runtime.
    pub fn new(queues: Queues) -> Result<Self, VerbError> {
        // SAFETY: the queues own their channel's descriptor, and are never swapped for others.
        let queues = unsafe { AsyncFd::register_with_interest(queues, Interest::READABLE) };
        let queues =
            queues.map_err(|error| VerbError { verb: "epoll_ctl", cause: error.into() })?;
        Ok(Self { queues, armed: false })
    }

    pub fn get_mut(&mut self) -> &mut Queues {
        self.queues.get_mut()
    }

    #[inline]
    pub fn get_ref(&self) -> &Queues {
        self.queues.get_ref()
    }

    /// Moves completions into the empty `out`, or else arranges a wake-up for the next one. The
    /// queue is thus armed only after its completions have been answered, and not at all while they
    /// keep coming. An armed queue is not polled until its event comes, so no other wake-up can
    /// hide a lost one.
    pub fn drain_or_watch(
        &mut self,
        context: &mut Context<'_>,
        out: &mut VecDeque<Completion>,
    ) -> Result<(), VerbError> {
        debug_assert!(out.is_empty(), "earlier completions are handled before it looks for more");
        while out.is_empty() && (!self.armed || self.poll_event(context)?.is_ready()) {
            self.armed = false;
            // Before arming, because some cards raise an event for entries still in the queue.
            self.get_mut().drain(out)?;
            if out.is_empty() {
                self.queues.get_ref().completions.arm()?;
                self.armed = true;
                // After arming, so that a completion is either seen here or raises the event.
                self.get_mut().drain(out)?;
            }
        }
        Ok(())
    }

    fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Result<(), VerbError>> {
        loop {
            let mut readiness = ready!(self.queues.poll_read_ready(context))
                .map_err(|cause| VerbError { verb: "epoll_wait", cause })?;
            let hung_up = readiness.ready().is_read_closed();
            let taken = readiness.get_inner().completions.take_event()?;
            // One arming gives one event, so the channel is empty now in either case.
            readiness.clear_ready();
            if taken {
                return Poll::Ready(Ok(()));
            } else if hung_up {
                return Poll::Ready(Err(VerbError {
                    verb: "ibv_get_cq_event",
                    cause: rustix::io::Errno::IO.into(),
                }));
            }
        }
    }
}
