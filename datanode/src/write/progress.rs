//! What a write has to tell its writer. It takes no more memory if the writer does not listen.

use futures_util::{Stream, stream};
use tokio::sync::watch;
use verbline_protocol::{OpenedWrite, PipelineError, WriteEvent};

#[derive(Default)]
pub(super) struct Progress {
    pub opened: Option<OpenedWrite>,
    /// The packets that every node from here on has stored.
    pub acknowledged: u64,
    pub failure: Option<PipelineError>,
}

impl Progress {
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
pub(super) fn events(news: watch::Receiver<Progress>) -> impl Stream<Item = WriteEvent> + Send {
    stream::unfold(Some((news, 0)), |state| async move {
        let (mut news, told) = state?;
        let event =
            news.wait_for(|now| now.event_after(told).is_some()).await.ok()?.event_after(told)?;
        let goes_on = !matches!(event, WriteEvent::Failed(_));
        Some((event, goes_on.then_some((news, told + 1))))
    })
}
