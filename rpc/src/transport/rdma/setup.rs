//! Takes a connection's queues from nothing to a proven path.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use super::parameters::{NUMBER_BITS, QueueParameters};
use super::sizing::Sizing;
use crate::fabric::Candidate;
use crate::host::{DeviceInUse, RdmaHost, device_error};
use crate::memory::{Budget, CHUNK_SIZE, Pool, Purpose, Receipt, charge_with_eviction};
use crate::verbs::{
    Buffer, Completion, PathAttributes, QueuePairKind, QueuePlacement, Queues, ReceiveBuffer,
    SendData, Signalling, VerbError, WatchedQueues,
};
use crate::{Error, ErrorKind};

/// One end's queues and buffers. `Q` is [`Queues`] until they are connected.
pub(crate) struct Setup<Q> {
    pub(super) queues: Q,
    pub(super) send_buffers: Vec<Buffer>,
    pub(super) device: Arc<DeviceInUse>,
    pub(super) sizing: Sizing,
    pub parameters: QueueParameters,
    /// What the peer has sent while the path is being proven.
    arrived: Vec<Vec<u8>>,
}

/// The memory for a connection's buffers. It is set aside first, so that attempts at many pairs of
/// ports cannot use it up.
pub(crate) struct Reservation {
    pub sizing: Sizing,
    receipt: Receipt,
}

impl Reservation {
    pub fn new(budget: &Arc<Budget>) -> Result<Self, Error> {
        let sizing = Sizing::choose(budget);
        let bytes = sizing.locked_bytes() - sizing.attempt_bytes();
        let receipt = charge_with_eviction(budget, bytes, Purpose::Connection)
            .ok_or_else(|| budget.shortfall(sizing.locked_bytes()))?;
        Ok(Self { sizing, receipt })
    }
}

/// Runs `lock`, and again for as long as the kernel refuses and the pools have memory to give up.
/// Other code in this process may have locked memory too.
fn with_locked_memory<T>(
    budget: &Budget,
    device: &DeviceInUse,
    sizing: Sizing,
    mut lock: impl FnMut() -> Result<T, VerbError>,
) -> Result<T, Error> {
    loop {
        match lock() {
            Ok(locked) => return Ok(locked),
            Err(error) if !matches!(error.errno(), Some(libc::ENOMEM | libc::EPERM)) => {
                return Err(device_error(&device.name(), &error));
            }
            Err(_) if Pool::give_up_idle_slab(None) => {}
            Err(error) => return Err(budget.shortfall(sizing.locked_bytes()).fact(error)),
        }
    }
}

impl Setup<Queues> {
    /// Creates the queues in the INIT state, with the buffers for a proof. This blocks.
    pub fn allocate(host: &Arc<RdmaHost>, port: &Candidate, sizing: Sizing) -> Result<Self, Error> {
        let device = host.use_device(&port.device)?;
        let receipt =
            charge_with_eviction(&host.budget, sizing.attempt_bytes(), Purpose::Connection)
                .ok_or_else(|| host.budget.shortfall(sizing.locked_bytes()))?;
        let receipt = Arc::new(receipt);
        let create = || Self::create(&device, port, sizing, Arc::clone(&receipt));
        with_locked_memory(&host.budget, &device, sizing, create)
    }

    fn create(
        device: &Arc<DeviceInUse>,
        port: &Candidate,
        sizing: Sizing,
        receipt: Arc<Receipt>,
    ) -> Result<Self, VerbError> {
        let mut send_buffers =
            device.domain.register(Sizing::PROOF_BUFFERS, sizing.buffer_size, receipt)?;
        let placement = QueuePlacement {
            port: port.port,
            partition_index: port.partition_index,
            connection_number: device.next_turn(),
        };
        let mut queues = Queues::new(&device.domain, sizing.depths(), placement)?;
        for buffer in send_buffers.split_off(1) {
            queues.stage_receive(QueuePairKind::Messages, ReceiveBuffer::Owned(buffer));
        }
        queues.post()?;
        let parameters = QueueParameters {
            numbers: queues.numbers(),
            // Random, so that late packets of an earlier pair with the same number are dropped.
            first_sequence: getrandom::u32().unwrap_or_else(|_| fastrand::u32(..)) & NUMBER_BITS,
            receives: sizing.receives,
            buffer_size: sizing.buffer_size as u32,
            transfers: sizing.transfers,
            bulk_buffer_size: CHUNK_SIZE as u32,
        };
        Ok(Self {
            queues,
            send_buffers,
            device: Arc::clone(device),
            sizing,
            parameters,
            arrived: Vec::new(),
        })
    }

    /// Moves the queue pairs to RTR and RTS. This blocks, and needs a tokio runtime.
    pub fn connect(
        self,
        path: &PathAttributes,
        peer: &QueueParameters,
        timeout: u8,
    ) -> Result<Setup<WatchedQueues>, VerbError> {
        let Self { mut queues, send_buffers, device, sizing, parameters, arrived } = self;
        queues.connect(
            path,
            peer.numbers,
            peer.first_sequence,
            parameters.first_sequence,
            timeout,
        )?;
        Ok(Setup {
            queues: WatchedQueues::new(queues)?,
            send_buffers,
            device,
            sizing,
            parameters,
            arrived,
        })
    }
}

/// The bytes of a proving message, which depend on its sender's random sequence number.
fn pattern(sender: &QueueParameters, length: usize) -> impl Iterator<Item = u8> {
    let seed = sender.first_sequence.to_le_bytes();
    (0..length).map(move |index| seed[index % 3].wrapping_add(index as u8))
}

impl Setup<WatchedQueues> {
    /// Sends `length` bytes, and waits until the peer's card has acknowledged them.
    pub async fn send_proof(&mut self, length: usize) -> Result<(), Error> {
        let mut buffer = self
            .send_buffers
            .pop()
            .ok_or_else(|| Error::new(ErrorKind::Other, "no send buffer is free"))?;
        buffer
            .iter_mut()
            .zip(pattern(&self.parameters, length))
            .for_each(|(byte, value)| *byte = value);
        self.queues.get_mut().stage_send(
            QueuePairKind::Messages,
            SendData::Owned(buffer, length),
            Signalling::Signalled,
        );
        self.wait_until(|setup| !setup.send_buffers.is_empty()).await
    }

    /// Waits for the peer's proving messages, and checks them byte by byte.
    pub async fn check_proofs(
        &mut self,
        peer: &QueueParameters,
        lengths: [usize; 2],
    ) -> Result<(), Error> {
        self.wait_until(|setup| setup.arrived.len() >= lengths.len()).await?;
        let expected = lengths.map(|length| pattern(peer, length).collect::<Vec<_>>());
        if self.arrived == expected {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::PathFailed, "a test message arrived with the wrong bytes"))
        }
    }

    /// Registers the rest of a connection's buffers, and posts the receives. This blocks.
    pub fn register_remaining_buffers(
        &mut self,
        budget: &Budget,
        reservation: Reservation,
    ) -> Result<(), Error> {
        let Reservation { sizing, receipt } = reservation;
        let receipt = Arc::new(receipt);
        let count = sizing.buffer_count() - Sizing::PROOF_BUFFERS;
        let register =
            || self.device.domain.register(count, sizing.buffer_size, Arc::clone(&receipt));
        let buffers = with_locked_memory(budget, &self.device, sizing, register)?;
        self.send_buffers.extend(buffers);
        for buffer in self.send_buffers.split_off(sizing.sends.into()) {
            self.queues
                .get_mut()
                .stage_receive(QueuePairKind::Messages, ReceiveBuffer::Owned(buffer));
        }
        self.queues.get_mut().post().map_err(|error| device_error(&self.device.name(), &error))
    }

    async fn wait_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), Error> {
        let mut completions = VecDeque::new();
        poll_fn(|context| {
            let failed = |error| device_error(&self.device.name(), &error);
            self.queues.drain_or_watch(context, &mut completions).map_err(failed)?;
            let is_watching = completions.is_empty();
            for completion in completions.drain(..) {
                match completion {
                    Completion::Sent(_, SendData::Owned(buffer, _)) => {
                        self.send_buffers.push(buffer)
                    }
                    Completion::Sent(..) => {}
                    Completion::Received(..) if self.arrived.len() == 2 => {
                        return Poll::Ready(Err(Error::violation(
                            "it sent before the path was proven",
                        )));
                    }
                    Completion::Received(kind, buffer, length) => {
                        self.arrived.push(buffer[..length].to_vec());
                        self.queues.get_mut().stage_receive(kind, buffer);
                    }
                    Completion::Failed(work) => {
                        return Poll::Ready(Err(Error::new(ErrorKind::PathFailed, work)));
                    }
                }
            }
            self.queues.get_mut().post().map_err(failed)?;
            if done(self) {
                return Poll::Ready(Ok(()));
            }
            if !is_watching {
                context.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }
}
