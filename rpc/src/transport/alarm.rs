//! Lets the driver poll only what has woken it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

/// A waker for things that rarely happen: it wakes the task, and remembers that it did.
pub(super) struct Alarm {
    bell: Arc<Bell>,
    waker: Waker,
}

struct Bell {
    has_rung: AtomicBool,
    task: Waker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

impl Alarm {
    /// It starts as rung, so that everything is polled once.
    pub fn new(task: Waker) -> Self {
        let bell = Arc::new(Bell { has_rung: true.into(), task });
        Self { waker: Arc::clone(&bell).into(), bell }
    }

    /// Whether it has rung since this was last asked.
    #[inline]
    pub fn take(&self) -> bool {
        let has_rung = &self.bell.has_rung;
        has_rung.load(Ordering::Relaxed) && has_rung.swap(false, Ordering::Acquire)
    }

    pub fn context(&self) -> Context<'_> {
        Context::from_waker(&self.waker)
    }
}
