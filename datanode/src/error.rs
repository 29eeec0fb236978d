//! The error that a datanode gives to the program that runs it.

use verbline_protocol::FsError;

/// Why the datanode cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Config(#[from] verbline_conf::Error),
    #[error(transparent)]
    Rpc(#[from] verbline_rpc::Error),
    #[error(transparent)]
    Fs(#[from] FsError),
}
