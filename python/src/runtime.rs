//! The threads that drive connections, and how Python waits for them.
//!
//! A forked child has none of its parent's threads. It starts its own, and neither uses nor drops
//! anything of its parent's: both would act on sockets and queue pairs that the two share.

use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use verbline_rpc::PerProcess;

use crate::errors::to_python;
use crate::log;

/// A data loader has many processes, so each takes only a few cores.
const MOST_THREADS: usize = 4;
/// How long Ctrl-C may go unnoticed.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

fn runtime() -> PyResult<&'static Runtime> {
    static RUNTIME: PerProcess<OnceLock<Runtime>> = PerProcess::new();
    let own = RUNTIME.get();
    if let Some(runtime) = own.get() {
        return Ok(runtime);
    }
    let threads = std::thread::available_parallelism()?.get().min(MOST_THREADS);
    let mut builder = Builder::new_multi_thread();
    let new = builder.worker_threads(threads).thread_name("verbline").enable_all().build()?;
    Ok(own.get_or_init(|| new))
}

/// Runs `work` without the GIL. If a signal's handler raises, `work` is dropped.
pub fn wait<T: Send>(
    py: Python<'_>,
    work: impl Future<Output = verbline_client::Result<T>> + Send,
) -> PyResult<T> {
    let runtime = runtime()?;
    let _context = runtime.enter();
    let mut work = pin!(work);
    loop {
        let a_while = async { tokio::time::timeout(SIGNAL_CHECK, work.as_mut()).await };
        let outcome = py.detach(|| runtime.block_on(a_while));
        log::deliver(py)?;
        match outcome {
            Ok(result) => return result.map_err(to_python),
            Err(_) => py.check_signals()?,
        }
    }
}

/// Something that only the process which has made it may use or drop.
pub struct Owned<T> {
    process: u32,
    /// `None` only while it is being dropped.
    value: Option<T>,
}

fn inherited() -> PyErr {
    PyOSError::new_err((libc::EBADF, "it was opened before a fork, and belongs to the parent"))
}

impl<T> Owned<T> {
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

impl<T> Drop for Owned<T> {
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
