//! The client's half of a connection's logic: which calls are in flight, and how each ends.
//!
//! A call keeps its room in the window until the server has ended it, with a reply, a failure
//! or a cancel frame, even if its caller has long gone. Both ends thus always agree on the count.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, oneshot};

use super::session::Window;
use crate::codec::Payload;
use crate::stats::Monitor;
use crate::transport::{Activity, CallId, Heading, Message, Outbox, Role};
use crate::{Error, ErrorKind};

/// Commands taken from the callers at a time.
const BATCH: usize = 256;

pub(super) enum Command {
    Call(Message, Waiter),
    Cancel(CallId),
}

pub(super) struct Waiter {
    pub reply: oneshot::Sender<Result<Payload, Error>>,
    /// What the call took from the window of bytes.
    pub charge: usize,
}

impl Waiter {
    fn end(self, window: &Window, result: Result<Payload, Error>) {
        window.calls.add_permits(1);
        window.bytes.add_permits(self.charge);
        // The caller may have given up.
        let _ = self.reply.send(result);
    }
}

pub(super) struct Calls {
    commands: mpsc::UnboundedReceiver<Command>,
    batch: Vec<Command>,
    in_flight: FxHashMap<CallId, Waiter>,
    window: Arc<Window>,
    monitor: Arc<Monitor>,
    message_size: usize,
    draining: bool,
    finished: bool,
}

impl Calls {
    pub fn new(
        commands: mpsc::UnboundedReceiver<Command>,
        window: Arc<Window>,
        monitor: Arc<Monitor>,
        message_size: usize,
    ) -> Self {
        Self {
            commands,
            batch: Vec::new(),
            in_flight: FxHashMap::default(),
            window,
            monitor,
            message_size,
            draining: false,
            finished: false,
        }
    }

    fn end(&mut self, id: CallId, result: Result<Payload, Error>) {
        if let Some(waiter) = self.in_flight.remove(&id) {
            waiter.end(&self.window, result);
        }
    }

    fn obey(&mut self, command: Command, outbox: &mut Outbox) {
        match command {
            Command::Call(_, waiter) if self.draining => {
                waiter.end(&self.window, Err(crate::server::shutting_down()))
            }
            Command::Call(message, waiter) => {
                self.monitor.counters.calls.add(1);
                self.in_flight.insert(message.id, waiter);
                outbox.send(message);
            }
            Command::Cancel(id) if !self.in_flight.contains_key(&id) => {}
            Command::Cancel(id) if outbox.withdraw(id) => self.end(id, Ok(Payload::default())),
            Command::Cancel(id) => {
                outbox.cut_short(id);
                outbox.cancel(id);
            }
        }
    }

    /// Sends new callers to another session.
    fn stop_taking_calls(&mut self) {
        self.draining = true;
        self.monitor.draining.store(true, Ordering::Relaxed);
        self.window.calls.close();
        self.window.bytes.close();
    }

    /// Ends every call, because the connection has ended with `cause`.
    pub fn fail_all(&mut self, outbox: &Outbox, cause: &Error) {
        self.stop_taking_calls();
        self.commands.close();
        let not_run = cause.clone().with_may_have_run(false);
        while let Ok(command) = self.commands.try_recv() {
            if let Command::Call(_, waiter) = command {
                waiter.end(&self.window, Err(not_run.clone()));
            }
        }
        for id in outbox.unfinished() {
            self.end(id, Err(not_run.clone()));
        }
        for (_, waiter) in self.in_flight.drain() {
            waiter.end(&self.window, Err(cause.clone().with_may_have_run(true)));
        }
    }
}

impl Drop for Calls {
    /// If the runtime shuts down, handles on other runtimes must see the session as closed.
    fn drop(&mut self) {
        self.stop_taking_calls();
    }
}

impl Role for Calls {
    type Ticket = ();

    fn admit(
        &mut self,
        _: &mut Outbox,
        id: CallId,
        heading: &Heading<'_>,
        length: u64,
    ) -> Result<Option<()>, Error> {
        if *heading != Heading::Reply {
            return Err(Error::violation("a server sent a request"));
        }
        if length > self.message_size as u64 {
            return Err(Error::violation("a reply is over the agreed size"));
        }
        // The reply to a call that was dropped is not worth its memory; a cancel frame follows.
        let waiter = self
            .in_flight
            .get(&id)
            .ok_or_else(|| Error::violation("it replied to a call that is not in flight"))?;
        Ok((!waiter.reply.is_closed()).then_some(()))
    }

    fn deliver(&mut self, outbox: &mut Outbox, id: CallId, (): (), payload: Payload) {
        outbox.cut_short(id);
        self.end(id, Ok(payload));
    }

    fn ended_by_peer(
        &mut self,
        outbox: &mut Outbox,
        id: CallId,
        _: Option<()>,
        error: Option<Error>,
    ) {
        outbox.cut_short(id);
        let cancelled = || {
            Error::new(ErrorKind::Other, "the server cancelled the call").with_may_have_run(true)
        };
        if self.in_flight.contains_key(&id) {
            self.end(id, Err(error.unwrap_or_else(cancelled)));
        }
    }

    fn peer_said_goodbye(&mut self) {
        self.stop_taking_calls();
    }

    fn poll_work(&mut self, context: &mut Context<'_>, outbox: &mut Outbox) -> Activity {
        let mut batch = std::mem::take(&mut self.batch);
        let mut handles_are_gone = false;
        while !handles_are_gone
            && let Poll::Ready(count) = self.commands.poll_recv_many(context, &mut batch, BATCH)
        {
            handles_are_gone = count == 0;
            batch.drain(..).for_each(|command| self.obey(command, outbox));
        }
        self.batch = batch;
        if !self.finished && (handles_are_gone || (self.draining && self.in_flight.is_empty())) {
            self.finished = true;
            self.stop_taking_calls();
            outbox.say_goodbye();
        }
        if self.finished {
            Activity::Finished
        } else {
            Activity::Open { calls: self.in_flight.len() }
        }
    }
}
