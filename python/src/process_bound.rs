//! Keeps a forked child from using or dropping its parent's values. Either would act on sockets and
//! queue pairs that the two processes share.

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::runtime::runtime;

/// Something that only the process which has made it may use or drop.
pub struct ProcessBound<T> {
    process: u32,
    /// `None` only while it is being dropped.
    value: Option<T>,
}

fn inherited() -> PyErr {
    PyOSError::new_err((libc::EBADF, "it was opened before a fork, and belongs to the parent"))
}

impl<T> ProcessBound<T> {
    pub fn new(value: T) -> Self {
        Self { process: std::process::id(), value: Some(value) }
    }

    fn is_own(&self) -> bool {
        self.process == std::process::id()
    }

    pub fn get(&self) -> PyResult<&T> {
        self.value.as_ref().filter(|_| self.is_own()).ok_or_else(inherited)
    }

    pub fn get_mut(&mut self) -> PyResult<&mut T> {
        let is_own = self.is_own();
        self.value.as_mut().filter(|_| is_own).ok_or_else(inherited)
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        let value = self.value.take();
        if self.is_own() {
            let _context = runtime().map(Runtime::enter);
            drop(value);
        } else {
            std::mem::forget(value);
        }
    }
}
