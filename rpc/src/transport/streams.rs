//! The two ends of a stream on a connection: the task that polls its source, and its reader.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::task::coop;
use tracing::Instrument;

use super::shared::SharedConnection;
use crate::codec::{BatchBuilder, BatchReader, FillOutcome, Payload, ReaderSlot, Source, Sources};
use crate::machine::{CallId, Role, StreamId};
use crate::region::Destination;
use crate::{Error, ErrorKind};

/// Starts a task for each source of a message that has been queued.
pub(crate) fn start_sources<R: Role>(
    shared: &Arc<SharedConnection<R>>,
    call: CallId,
    sources: Sources,
) {
    for (id, source) in call.streams(sources.len() as u8).zip(sources) {
        let pump = SourcePump {
            shared: Arc::<SharedConnection<R>>::clone(shared),
            id,
            source,
            last_length: 0,
        };
        shared.runtime.spawn(pump.in_current_span());
    }
}

/// Moves a source's items into batches, for as long as the stream has credit.
struct SourcePump {
    shared: Arc<SharedConnection<dyn Role>>,
    id: StreamId,
    source: Box<dyn Source>,
    /// The last batch's length, as a guess at the next one's.
    last_length: usize,
}

impl Future for SourcePump {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { shared, id, source, last_length } = &mut *self;
        let Some(room) =
            ready!(shared.with_machine(|machine| machine.poll_room(*id, context.waker())))
        else {
            return Poll::Ready(());
        };
        let mut batch = BatchBuilder::new(room, shared.monitor.info.message_size, *last_length);
        let filled = catch_unwind(AssertUnwindSafe(|| source.fill(context, &mut batch)))
            .unwrap_or_else(|_| FillOutcome::Ended(Err(panicked())));
        let payloads = batch.finish();
        if let [None, None] = payloads
            && matches!(filled, FillOutcome::Pending)
        {
            return Poll::Pending;
        }
        *last_length = payloads[0].as_ref().map_or(0, |payload| payload.body.len());
        shared.update_stream(|machine| {
            payloads.into_iter().flatten().for_each(|payload| machine.send_batch(*id, payload));
            if let FillOutcome::Ended(outcome) = &filled {
                machine.end_stream(*id, outcome.clone());
            }
        });
        match filled {
            FillOutcome::Pending => Poll::Pending,
            FillOutcome::Full => {
                // Other tasks get a turn between batches, the driver above all.
                context.waker().wake_by_ref();
                Poll::Pending
            }
            FillOutcome::Ended(_) => Poll::Ready(()),
        }
    }
}

fn panicked() -> Error {
    tracing::error!("the source of a stream panicked");
    Error::new(ErrorKind::SourceFailed, "its source panicked; the sender's log says why")
}

/// The readers of the `count` streams that a received message has opened.
#[inline]
pub(crate) fn readers<R: Role>(
    shared: &Arc<SharedConnection<R>>,
    call: CallId,
    method: &'static str,
    count: u8,
) -> Vec<ReaderSlot> {
    if count == 0 {
        return Vec::new();
    }
    let reader =
        |id| StreamReader { shared: Arc::<SharedConnection<R>>::clone(shared), id, method };
    call.streams(count).map(|id| Some(Box::new(reader(id)) as Box<dyn BatchReader>)).collect()
}

struct StreamReader {
    shared: Arc<SharedConnection<dyn Role>>,
    id: StreamId,
    method: &'static str,
}

impl BatchReader for StreamReader {
    fn poll_batch(
        &mut self,
        context: &mut Context<'_>,
        destination: Option<&Destination>,
    ) -> Poll<Option<Result<Payload, Error>>> {
        // A reader that always finds a batch must still let other tasks run.
        let turn = ready!(coop::poll_proceed(context));
        let waker = context.waker();
        let destination = destination.map(Destination::downgrade);
        let polled =
            self.shared.update_stream(|machine| machine.poll_batch(self.id, waker, destination));
        let batch = ready!(polled);
        turn.made_progress();
        Poll::Ready(batch)
    }

    fn count_copied(&self, bytes: usize) {
        self.shared.monitor.counters.bulk_bytes_copied.add_without_lock(bytes);
    }

    fn nesting(&self) -> usize {
        self.shared.nesting
    }

    fn describe(&self, error: Error) -> Error {
        let peer = self.shared.monitor.info.peer_addr;
        error
            .within(format_args!("a stream of {} from {peer}", self.method))
            .with_may_have_run(true)
    }
}

impl Drop for StreamReader {
    fn drop(&mut self) {
        self.shared.update_stream(|machine| machine.drop_reader(self.id));
    }
}
