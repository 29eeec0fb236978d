//! What a write has to tell its writer. It takes no more memory if the writer does not listen.

use futures_util::{Stream, stream};
use tokio::sync::watch;
use verbline_protocol::{OpenedWrite, PipelineError, WriteEvent};

#[derive(Default)]
pub(super) struct Progress {
    opened: Option<OpenedWrite>,
    /// The packets that every node from here on has stored.
    acknowledged: u64,
    failure: Option<PipelineError>,
}

impl Progress {
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    pub fn note_opened(&mut self, opened: OpenedWrite) {
        debug_assert!(self.opened.is_none() && self.failure.is_none(), "a write opens first, once");
        self.opened = Some(opened);
    }

    pub fn note_acknowledged(&mut self) {
        debug_assert!(
            self.opened.is_some() && self.failure.is_none(),
            "only an open write acknowledges packets"
        );
        self.acknowledged += 1;
    }

    pub fn note_failure(&mut self, failure: PipelineError) {
        debug_assert!(self.failure.is_none(), "a write ends with its first failure");
        self.failure = Some(failure);
    }

    /// What follows the first `told` events, if it has happened yet.
    fn event_after(&self, told: u64) -> Option<WriteEvent> {
        match self.opened {
            Some(opened) if told == 0 => Some(WriteEvent::Opened(opened)),
            Some(_) if told <= self.acknowledged => Some(WriteEvent::Acknowledged),
            _ => self.failure.clone().map(WriteEvent::Failed),
        }
    }
}

/// It ends after a failure, or once the write has ended and all is told.
pub(super) fn events(updates: watch::Receiver<Progress>) -> impl Stream<Item = WriteEvent> + Send {
    stream::unfold(Some((updates, 0)), |state| async move {
        let (mut updates, told) = state?;
        let has_more = |now: &Progress| now.event_after(told).is_some();
        let event = updates.wait_for(has_more).await.ok()?.event_after(told)?;
        let goes_on = !matches!(event, WriteEvent::Failed(_));
        Some((event, goes_on.then_some((updates, told + 1))))
    })
}
