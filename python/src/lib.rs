//! `verbline-client` as the module `verbline._native`. Every call blocks, without the GIL. The
//! package around it makes a file system of this; `_native.pyi` describes it to Python.

mod batch;
mod client;
mod errors;
mod files;
mod log;
mod process_bound;
mod runtime;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::client::Client;
    #[pymodule_export]
    use crate::files::{Piece, Reader, Writer};

    #[pymodule_export]
    const UNFINISHED_SUFFIX: &str = verbline_protocol::UNFINISHED_SUFFIX;

    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
