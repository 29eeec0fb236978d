//! A device's asynchronous events, read on tokio.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::bindings::*;
use super::{DeviceContext, VerbError, check, set_nonblocking};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeviceEvent {
    PortUp(u8),
    PortDown(u8),
    /// The port's LID, GIDs, partition keys or subnet manager changed.
    PortReconfigured(u8),
    QueuePairFailed {
        number: u32,
    },
    CompletionQueueOverrun,
    DeviceFailed,
    /// Routine, or about a kind of object that is not in use.
    Other(u32),
}

/// The descriptor of a removed device reports an error, and never becomes readable again.
const INTEREST: Interest = Interest::READABLE.add(Interest::ERROR);

struct EventSource(Arc<DeviceContext>);

impl AsRawFd for EventSource {
    fn as_raw_fd(&self) -> RawFd {
        // SAFETY: the context is open and this field never changes.
        unsafe { (*self.0.raw.as_ptr()).async_fd }
    }
}

pub(crate) struct EventStream(AsyncFd<EventSource>);

impl EventStream {
    /// Needs a tokio runtime. A context can have one stream at a time.
    pub fn new(context: Arc<DeviceContext>) -> Result<Self, VerbError> {
        let source = EventSource(context);
        // SAFETY: the descriptor is open for as long as the context is.
        set_nonblocking(unsafe { BorrowedFd::borrow_raw(source.as_raw_fd()) })?;
        // SAFETY: the source holds the context, which keeps this one descriptor open.
        let watched = unsafe { AsyncFd::register_with_interest(source, INTEREST) };
        watched.map(Self).map_err(|error| VerbError { verb: "epoll_ctl", cause: error.into() })
    }

    /// The next event, already acknowledged. An error means that the device is gone.
    pub async fn next(&self) -> io::Result<DeviceEvent> {
        self.0.async_io(INTEREST, |source| read(&source.0)).await
    }
}

fn read(context: &DeviceContext) -> io::Result<DeviceEvent> {
    let mut raw = ibv_async_event::default();
    // SAFETY: the context is open and `raw` is a valid place for the result.
    let status = unsafe { (context.library.ibv_get_async_event)(context.raw.as_ptr(), &mut raw) };
    check("ibv_get_async_event", status).map_err(|error| error.cause)?;

    // SAFETY: any bytes are a valid integer; the value is used only for port events.
    let port = u8::try_from(unsafe { raw.element.port_num }).unwrap_or(0);
    let event = match raw.event_type {
        IBV_EVENT_PORT_ACTIVE => DeviceEvent::PortUp(port),
        IBV_EVENT_PORT_ERR => DeviceEvent::PortDown(port),
        IBV_EVENT_LID_CHANGE
        | IBV_EVENT_GID_CHANGE
        | IBV_EVENT_PKEY_CHANGE
        | IBV_EVENT_SM_CHANGE
        | IBV_EVENT_CLIENT_REREGISTER => DeviceEvent::PortReconfigured(port),
        IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
            // SAFETY: these events carry a queue pair, whose destruction waits for the
            // acknowledgement below.
            DeviceEvent::QueuePairFailed { number: unsafe { (*raw.element.qp).qp_num } }
        }
        IBV_EVENT_CQ_ERR => DeviceEvent::CompletionQueueOverrun,
        IBV_EVENT_DEVICE_FATAL => DeviceEvent::DeviceFailed,
        other => DeviceEvent::Other(other),
    };
    // SAFETY: the event was just read and is acknowledged once.
    unsafe { (context.library.ibv_ack_async_event)(&mut raw) };
    Ok(event)
}
