//! Runs several attempts at once over the handshake's one socket.

use std::collections::HashMap;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::Trail;
use super::attempt::{Ended, Failure, Proven};
use super::attempt_channel::Line;
use super::channel::Channel;
use super::message::{Message, Progress};
use crate::Error;

pub(super) enum Event {
    /// The peer has taken a step in the attempt with this number.
    Progressed(u16),
    Ended(u16, Box<Result<Proven, Error>>, Trail),
    /// One that belongs to no attempt.
    Message(Message),
    TimeHasCome,
}

/// Dropping it gives up the attempts that are left.
pub(super) struct Switchboard<'a> {
    channel: &'a mut Channel,
    sender: mpsc::UnboundedSender<Message>,
    outgoing: mpsc::UnboundedReceiver<Message>,
    lines: HashMap<u16, mpsc::Sender<Progress>>,
    attempts: FuturesUnordered<BoxFuture<'a, (u16, Ended)>>,
}

impl<'a> Switchboard<'a> {
    pub fn new(channel: &'a mut Channel) -> Self {
        let (sender, outgoing) = mpsc::unbounded_channel();
        Self { channel, sender, outgoing, lines: HashMap::new(), attempts: FuturesUnordered::new() }
    }

    pub fn running(&self) -> usize {
        self.lines.len()
    }

    pub fn is_running(&self, number: u16) -> bool {
        self.lines.contains_key(&number)
    }

    pub fn start<F>(&mut self, number: u16, attempt: impl FnOnce(Line) -> F)
    where
        F: Future<Output = Ended> + Send + 'a,
    {
        debug_assert!(!self.is_running(number), "two running attempts have one number");
        let (line, peers_steps) = Line::new(number, self.sender.clone());
        self.lines.insert(number, peers_steps);
        let running = attempt(line);
        self.attempts.push(Box::pin(async move { (number, running.await) }));
    }

    /// Waits no longer than `until`. What an attempt has to say is sent before its end is reported.
    pub async fn next(&mut self, until: Option<Instant>) -> Result<Event, Error> {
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
                Some((number, Ended { outcome, trail })) = self.attempts.next() => {
                    self.lines.remove(&number);
                    while let Ok(message) = self.outgoing.try_recv() {
                        self.channel.send(&message).await?;
                    }
                    let outcome = match outcome {
                        Ok(proven) => Ok(proven),
                        Err(Failure::Attempt(cause)) => Err(cause),
                        Err(Failure::Handshake(error)) => return Err(error),
                    };
                    return Ok(Event::Ended(number, Box::new(outcome), trail));
                }
                message = self.channel.receive() => return self.route(message?),
                () = &mut time => return Ok(Event::TimeHasCome),
            }
        }
    }

    fn route(&self, message: Message) -> Result<Event, Error> {
        let Message::Progress(number, progress) = message else {
            return Ok(Event::Message(message));
        };
        match self.lines.get(&number).map(|line| line.try_send(progress)) {
            Some(Ok(())) => Ok(Event::Progressed(number)),
            _ => Err(Error::violation("a step of an attempt came out of turn")),
        }
    }
}
