//! Runs several attempts at once over the handshake's one socket.

use std::collections::HashMap;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::Trail;
use super::attempt::{Failure, Proven};
use super::channel::Channel;
use super::message::{Message, Progress};
use crate::Error;

/// An end is never more than one step ahead of the other.
const LINE_CAPACITY: usize = 2;

/// One attempt's share of the socket.
pub(super) struct Line {
    pub number: u16,
    /// An attempt sends only after it has received, so this stays short.
    outgoing: mpsc::UnboundedSender<Message>,
    incoming: mpsc::Receiver<Progress>,
}

impl Line {
    pub fn send(&self, message: Message) {
        // The switchboard outlives its attempts.
        let _ = self.outgoing.send(message);
    }

    pub fn report(&self, progress: Progress) {
        self.send(Message::Progress(self.number, progress));
    }

    pub async fn receive(&mut self) -> Progress {
        match self.incoming.recv().await {
            Some(progress) => progress,
            None => std::future::pending().await,
        }
    }
}

/// How an attempt has ended, with its steps.
pub(super) type Ended = (Result<Proven, Failure>, Trail);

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
        let (line, incoming) = mpsc::channel(LINE_CAPACITY);
        self.lines.insert(number, line);
        let running = attempt(Line { number, outgoing: self.sender.clone(), incoming });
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
                Some((number, (outcome, trail))) = self.attempts.next() => {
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
