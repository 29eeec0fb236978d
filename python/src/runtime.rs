//! The threads that drive connections, and how Python waits for them.

use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use verbline_rpc::PerProcess;

use crate::errors::to_python;
use crate::log;

/// A data loader has many processes, so each takes only a few cores.
const MOST_THREADS: usize = 4;
/// How long Ctrl-C may go unnoticed.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Starts the threads at the first call in each process. A forked child has none of its parent's.
pub fn runtime() -> PyResult<&'static Runtime> {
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
        let until_next_check =
            async { tokio::time::timeout(SIGNAL_CHECK_INTERVAL, work.as_mut()).await };
        let outcome = py.detach(|| runtime.block_on(until_next_check));
        log::deliver(py)?;
        match outcome {
            Ok(result) => return result.map_err(to_python),
            Err(_) => py.check_signals()?,
        }
    }
}
