//! One pair of ports that a connection uses: its queues, and its transfers in both directions.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;

use tokio_util::sync::WaitForCancellationFutureOwned;

use super::bulk_receiver::BulkReceiver;
use super::bulk_sender::BulkSender;
use super::parameters::QueueParameters;
use super::setup::Setup;
use super::window::RailRate;
use crate::fabric::{Pair, Side};
use crate::host::{DeviceInUse, PortUse};
use crate::seal::{Channel, Ciphers, Keys};
use crate::stats::RailCounters;
use crate::verbs::{Buffer, WatchedQueues};
use crate::{Error, PortState, Sealing};

/// A pair of ports over which messages have passed both ways.
pub(crate) struct ProvenRail {
    pub setup: Setup<WatchedQueues>,
    pub peer: QueueParameters,
    pub pair: Pair,
    pub port_use: PortUse,
}

pub(super) struct ActiveRail {
    pub queues: WatchedQueues,
    pub sender: BulkSender,
    pub receiver: BulkReceiver,
    pub pair: Pair,
    pub counters: Arc<RailCounters>,
    device: Arc<DeviceInUse>,
    /// `None` once the device is lost.
    device_lost: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    _port_use: PortUse,
}

impl ActiveRail {
    /// Returns it with its buffers for sending messages. `fastest` is the weight of the
    /// connection's fastest rail.
    pub fn new(number: u8, proven: ProvenRail, fastest: u64) -> (Self, Vec<Buffer>) {
        let ProvenRail { setup, peer, pair, port_use } = proven;
        let Setup { queues, send_buffers, device, sizing, .. } = setup;
        let counters = Arc::<RailCounters>::default();
        let rate = RailRate { own: pair.rate().weight(), fastest };
        let rail = Self {
            queues,
            sender: BulkSender::new(number, &device, &counters, sizing.transfers, &peer, rate),
            receiver: BulkReceiver::new(number, &device, &counters, sizing.transfers),
            pair,
            counters,
            device_lost: Some(Box::pin(device.lost.child_token().cancelled_owned())),
            device,
            _port_use: port_use,
        };
        (rail, send_buffers)
    }

    pub fn seal(&mut self, number: u8, keys: &Keys, sealing: Sealing) {
        let Ciphers { sending, receiving } = keys.ciphers(Channel::BulkQueuePair { rail: number });
        self.sender.seal(sending, sealing);
        self.receiver.seal(receiving);
    }

    /// Whether its device is lost. If not, `context` is woken when it is.
    pub fn poll_lost(&mut self, context: &mut Context<'_>) -> bool {
        self.device_lost.take_if(|lost| lost.as_mut().poll(context).is_ready());
        self.device_lost.is_none()
    }

    pub fn is_idle(&self) -> bool {
        self.sender.is_idle() && self.receiver.is_idle()
    }

    /// Adds to `error` what is wrong with this end's port, if anything is.
    pub fn add_port_state(&self, error: Error, side: Side) -> Error {
        let own = self.pair.at(side);
        match self.device.port_state(own.port) {
            Some(PortState::Active) => error,
            Some(state) => {
                error.fact(format_args!("the {side}'s port {} is {state}", own.port_name()))
            }
            None => error
                .fact(format_args!("the {side}'s device {} has failed or was removed", own.device)),
        }
    }
}
