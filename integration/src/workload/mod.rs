//! Users who write, append, read, rename and delete through the public client, and check every
//! answer against a model of docs/durability.md. A wrong answer is a panic; no answer is an error.

mod model;
pub mod reader;
mod session;
pub mod writer;

pub use model::{Era, File, Model, SharedFile, Tally, Workload};
