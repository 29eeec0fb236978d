//! The callers' side of one established connection.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};
use tracing::Instrument;

use super::calls::{Calls, Command, Waiter};
use crate::codec::{Payload, too_large};
use crate::handshake::Established;
use crate::stats::Monitor;
use crate::transport::{CallId, Driver, Ending, Heading, Message, window_charge};
use crate::{Endpoint, Error, ErrorKind};

/// The calls and bytes that the server has granted. It is closed when the session takes no more.
pub(super) struct Window {
    pub calls: Semaphore,
    pub bytes: Semaphore,
}

/// One call's share of the window, which must go to [`Session::send`] with no wait between. The
/// connection's task gives it back when the server is done with the call.
#[must_use]
pub(super) struct Room {
    charge: usize,
}

impl Room {
    fn of(call: SemaphorePermit<'_>, bytes: Option<SemaphorePermit<'_>>) -> Self {
        let charge = bytes.as_ref().map_or(0, SemaphorePermit::num_permits);
        bytes.into_iter().chain([call]).for_each(SemaphorePermit::forget);
        Self { charge }
    }
}

pub(super) struct Session {
    pub monitor: Arc<Monitor>,
    /// Bounded by the window: each call sends one command, and at most one cancellation.
    commands: mpsc::UnboundedSender<Command>,
    window: Arc<Window>,
    message_size: usize,
    next_id: AtomicU64,
}

impl Session {
    /// Starts the connection's task, which ends after the last handle is dropped.
    pub fn start(endpoint: &Endpoint, established: Established) -> Arc<Self> {
        let (monitor, registration) = endpoint.0.register(&established);
        let Established { link, info, agreement } = established;
        let window = Arc::new(Window {
            calls: Semaphore::new(agreement.calls),
            bytes: Semaphore::new(agreement.message_size),
        });
        let (commands, inbox) = mpsc::unbounded_channel();
        let calls =
            Calls::new(inbox, Arc::clone(&window), Arc::clone(&monitor), agreement.message_size);
        let mut driver = Driver::new(
            link,
            calls,
            Arc::clone(&monitor),
            agreement,
            endpoint.limits().peer_silence,
        );

        tracing::debug!("connected to {}: {}", info.peer_addr, info.path);
        let task = async move {
            let ending = driver.run().await;
            match &ending {
                Ending::Failed(cause) => {
                    tracing::warn!("lost the connection to {}: {cause}", info.peer_addr)
                }
                Ending::Orderly | Ending::Vanished => {
                    tracing::debug!("the connection to {} is closed", info.peer_addr)
                }
            }
            let (calls, outbox) = driver.parts();
            calls.fail_all(outbox, &ending.error());
            driver.close(&ending).await;
            drop(registration);
        };
        tokio::spawn(task.in_current_span());
        Arc::new(Self {
            monitor,
            commands,
            window,
            message_size: agreement.message_size,
            next_id: 0.into(),
        })
    }

    pub fn is_open(&self) -> bool {
        !self.window.calls.is_closed()
    }

    /// Waits for the window; `None` if the session closes first.
    pub async fn wait_for_room(&self, length: usize) -> Result<Option<Room>, Error> {
        if length > self.message_size {
            return Err(too_large(self.message_size));
        }
        // Bytes first, so that waiting large calls hold none of the slots that small ones need.
        let bytes = match window_charge(length) {
            0 => Ok(None),
            charge => self.window.bytes.acquire_many(charge as u32).await.map(Some),
        };
        let Ok(bytes) = bytes else { return Ok(None) };
        Ok(self.window.calls.acquire().await.ok().map(|call| Room::of(call, bytes)))
    }

    /// Room for a small call, if there is some now.
    pub fn try_room(&self, length: usize) -> Option<Room> {
        let is_small = window_charge(length) == 0 && length <= self.message_size;
        is_small.then(|| self.window.calls.try_acquire().ok())?.map(|call| Room::of(call, None))
    }

    pub fn send(
        &self,
        Room { charge }: Room,
        heading: Heading<'static>,
        payload: Payload,
    ) -> Result<Reply<'_>, Error> {
        let (id, (reply, result)) =
            (CallId(self.next_id.fetch_add(1, Ordering::Relaxed)), oneshot::channel());
        match self
            .commands
            .send(Command::Call(Message { id, heading, payload }, Waiter { reply, charge }))
        {
            Ok(()) => Ok(Reply { commands: &self.commands, id, result }),
            Err(_) => Err(Error::new(
                ErrorKind::ConnectionLost,
                "the connection closed before the call was sent",
            )),
        }
    }
}

/// The end of a call. Dropping it sooner cancels the call.
pub(super) struct Reply<'a> {
    commands: &'a mpsc::UnboundedSender<Command>,
    id: CallId,
    result: oneshot::Receiver<Result<Payload, Error>>,
}

impl Future for Reply<'_> {
    type Output = Result<Payload, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let lost = |_| {
            Err(Error::new(ErrorKind::ConnectionLost, "the connection's runtime shut down")
                .with_may_have_run(true))
        };
        Pin::new(&mut self.result).poll(context).map(|result| result.unwrap_or_else(lost))
    }
}

impl Drop for Reply<'_> {
    fn drop(&mut self) {
        if !self.result.is_terminated() {
            // If the connection is gone, so is the call.
            let _ = self.commands.send(Command::Cancel(self.id));
        }
    }
}
