//! Runs disk work, so that a shutdown can wait for all of it.

use std::sync::Arc;

use tokio_util::task::TaskTracker;
use verbline_protocol::FsResult;

use crate::on_disk;
use crate::store::Store;

#[derive(Clone)]
pub(crate) struct Worker {
    pub store: Arc<Store>,
    pub running: TaskTracker,
}

impl Worker {
    /// If this future is dropped, the work goes on.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Store>) -> FsResult<T> + Send + 'static,
    ) -> FsResult<T> {
        // A tuple drops in order, so the store is let go before the work counts as done.
        let held = (Arc::clone(&self.store), self.running.token());
        on_disk(move || {
            let held = held;
            work(&held.0)
        })
        .await
    }
}
