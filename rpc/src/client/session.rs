//! The callers' side of one established connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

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

/// One call's share of the window.
pub(super) struct Room<'a> {
    call: SemaphorePermit<'a>,
    bytes: Option<SemaphorePermit<'a>>,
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
    pub async fn wait_for_room(&self, length: usize) -> Result<Option<Room<'_>>, Error> {
        if length > self.message_size {
            return Err(too_large(self.message_size));
        }
        // Bytes first, so that waiting large calls hold none of the slots that small ones need.
        let bytes = match window_charge(length) {
            0 => Ok(None),
            charge => self.window.bytes.acquire_many(charge as u32).await.map(Some),
        };
        let Ok(bytes) = bytes else { return Ok(None) };
        Ok(self.window.calls.acquire().await.ok().map(|call| Room { call, bytes }))
    }

    /// Sends a request and waits for its end. Dropping the future cancels the call.
    pub async fn call(
        &self,
        room: Room<'_>,
        heading: Heading<'static>,
        payload: Payload,
    ) -> Result<Payload, Error> {
        // From here the connection's task gives the room back, when the server is done with it.
        let charge = room.bytes.as_ref().map_or(0, SemaphorePermit::num_permits);
        room.call.forget();
        room.bytes.into_iter().for_each(SemaphorePermit::forget);

        let id = CallId(self.next_id.fetch_add(1, Ordering::Relaxed));
        let (reply, result) = oneshot::channel();
        if self
            .commands
            .send(Command::Call(Message { id, heading, payload }, Waiter { reply, charge }))
            .is_err()
        {
            return Err(Error::new(
                ErrorKind::ConnectionLost,
                "the connection closed before the call was sent",
            ));
        }
        let mut guard = CancelOnDrop { commands: &self.commands, id: Some(id) };
        let result = result.await;
        guard.id = None;
        result.unwrap_or_else(|_| {
            Err(Error::new(ErrorKind::ConnectionLost, "the connection's runtime shut down")
                .with_may_have_run(true))
        })
    }
}

struct CancelOnDrop<'a> {
    commands: &'a mpsc::UnboundedSender<Command>,
    id: Option<CallId>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            // If the connection is gone, so is the call.
            let _ = self.commands.send(Command::Cancel(id));
        }
    }
}
