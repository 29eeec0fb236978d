//! Runs several attempts at once over the handshake's one socket.

use std::collections::HashMap;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::Trail;
use super::attempt::{AttemptEnd, ProvenPair, SearchError};
use super::attempt_channel::AttemptChannel;
use super::channel::HandshakeChannel;
use super::message::{HandshakeMessage, StepReport};
use crate::Error;

pub(super) enum SwitchboardEvent {
    /// The peer has taken a step in the attempt with this number.
    Progressed(u16),
    /// The attempt with this number has ended.
    Ended(u16, Box<Result<ProvenPair, Error>>, Trail),
    /// A message that belongs to no attempt.
    Message(HandshakeMessage),
    TimeHasCome,
}

/// Dropping it gives up the attempts that are left.
pub(super) struct Switchboard<'a> {
    channel: &'a mut HandshakeChannel,
    sender: mpsc::UnboundedSender<HandshakeMessage>,
    outgoing: mpsc::UnboundedReceiver<HandshakeMessage>,
    /// By number, for each running attempt: where the steps that the peer reports go.
    peers_steps: HashMap<u16, mpsc::Sender<StepReport>>,
    attempts: FuturesUnordered<BoxFuture<'a, (u16, AttemptEnd)>>,
}

impl<'a> Switchboard<'a> {
    pub fn new(channel: &'a mut HandshakeChannel) -> Self {
        let (sender, outgoing) = mpsc::unbounded_channel();
        Self {
            channel,
            sender,
            outgoing,
            peers_steps: HashMap::new(),
            attempts: FuturesUnordered::new(),
        }
    }

    pub fn running(&self) -> usize {
        self.peers_steps.len()
    }

    pub fn is_running(&self, number: u16) -> bool {
        self.peers_steps.contains_key(&number)
    }

    pub fn start<F>(&mut self, number: u16, attempt: impl FnOnce(AttemptChannel) -> F)
    where
        F: Future<Output = AttemptEnd> + Send + 'a,
    {
        debug_assert!(!self.is_running(number), "two running attempts have one number");
        let (channel, sender) = AttemptChannel::new(number, self.sender.clone());
        self.peers_steps.insert(number, sender);
        let running = attempt(channel);
        self.attempts.push(Box::pin(async move { (number, running.await) }));
    }

    /// Waits no longer than `until`. What an attempt has to say is sent before its end is reported.
    pub async fn next(&mut self, until: Option<Instant>) -> Result<SwitchboardEvent, Error> {
        let time = async {
            match until {
                Some(time) => tokio::time::sleep_until(time.into()).await,
                None => std::future::pending().await,
            }
        };
        let mut time = std::pin::pin!(time);
        loop {
            tokio::select! {
                biased;
                Some(message) = self.outgoing.recv() => self.channel.send(&message).await?,
                Some((number, AttemptEnd { outcome, trail })) = self.attempts.next() => {
                    self.peers_steps.remove(&number);
                    while let Ok(message) = self.outgoing.try_recv() {
                        self.channel.send(&message).await?;
                    }
                    let outcome = match outcome {
                        Ok(proven) => Ok(proven),
                        Err(SearchError::NoPath(cause)) => Err(cause),
                        Err(SearchError::Fatal(error)) => return Err(error),
                    };
                    return Ok(SwitchboardEvent::Ended(number, Box::new(outcome), trail));
                }
                message = self.channel.receive() => return self.route(message?),
                () = &mut time => return Ok(SwitchboardEvent::TimeHasCome),
            }
        }
    }

    fn route(&self, message: HandshakeMessage) -> Result<SwitchboardEvent, Error> {
        let HandshakeMessage::Progress(number, progress) = message else {
            return Ok(SwitchboardEvent::Message(message));
        };
        match self.peers_steps.get(&number).map(|sender| sender.try_send(progress)) {
            Some(Ok(())) => Ok(SwitchboardEvent::Progressed(number)),
            _ => Err(Error::violation("a step of an attempt came out of turn")),
        }
    }
}
