//! What a write has to tell its writer. It takes no more memory if the writer does not listen.

use futures_util::{Stream, stream};
use tokio::sync::watch;
use verbline_protocol::{Acknowledgement, ChainError};

#[derive(Clone, Default)]
pub(super) struct Progress {
    /// The packets that every node from here on has stored.
    pub acknowledged: u64,
    pub failure: Option<ChainError>,
}

/// One item for each acknowledged packet, and then any failure.
pub(super) fn acknowledgements(
    progress: watch::Receiver<Progress>,
) -> impl Stream<Item = Acknowledgement> + Send {
    stream::unfold(Some((progress, 0)), |state| async move {
        let (mut progress, told) = state?;
        let has_news = |now: &Progress| now.acknowledged > told || now.failure.is_some();
        let Progress { acknowledged, failure } = progress.wait_for(has_news).await.ok()?.clone();
        Some(match failure {
            Some(failure) if acknowledged == told => (Err(failure), None),
            _ => (Ok(()), Some((progress, told + 1))),
        })
    })
}
