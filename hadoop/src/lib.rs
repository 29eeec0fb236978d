//! Hadoop's wire protocols, for the doors by which stock `hdfs://` clients reach the daemons. This
//! crate promises no stable API.
//!
//! It knows frames, messages and tokens. What a call does is for each daemon's `hadoop_door`.

mod digest_md5;
mod exception;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod gate;
pub mod ipc;
mod memory;
pub mod messages;
mod ticket;
pub mod transfer;

pub use exception::{Exception, Outcome, class_of, classes};
pub use gate::Gate;
pub use ticket::Ticket;
