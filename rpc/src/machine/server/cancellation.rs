//! Tells a handler that nobody waits for it. Few handlers look at it, so it takes no lock unless
//! one waits.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Cancellation {
    is_set: AtomicBool,
    waiters: Notify,
}

impl Cancellation {
    pub fn cancel(&self) {
        self.is_set.store(true, Ordering::SeqCst);
        self.waiters.notify_waiters();
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_set.load(Ordering::SeqCst)
    }

    pub async fn cancelled(&self) {
        let notified = self.waiters.notified();
        if !self.is_cancelled() {
            notified.await;
        }
    }
}
