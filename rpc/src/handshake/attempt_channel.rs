//! One attempt's share of the handshake's socket, which the switchboard serves.

use tokio::sync::mpsc;

use super::message::{HandshakeMessage, StepReport};

/// An end is never more than one step ahead of the other.
const MOST_UNREAD_STEPS: usize = 2;

pub(super) struct AttemptChannel {
    pub number: u16,
    /// An attempt sends only after it has received, so this stays short.
    outgoing: mpsc::UnboundedSender<HandshakeMessage>,
    incoming: mpsc::Receiver<StepReport>,
}

impl AttemptChannel {
    /// Also returns the sender for the steps that the peer reports.
    pub fn new(
        number: u16,
        outgoing: mpsc::UnboundedSender<HandshakeMessage>,
    ) -> (Self, mpsc::Sender<StepReport>) {
        let (peers_steps, incoming) = mpsc::channel(MOST_UNREAD_STEPS);
        (Self { number, outgoing, incoming }, peers_steps)
    }

    pub fn send(&self, message: HandshakeMessage) {
        // The switchboard outlives its attempts.
        let _ = self.outgoing.send(message);
    }

    pub fn report(&self, progress: StepReport) {
        self.send(HandshakeMessage::Progress(self.number, progress));
    }

    pub async fn receive(&mut self) -> StepReport {
        match self.incoming.recv().await {
            Some(progress) => progress,
            None => std::future::pending().await,
        }
    }
}
