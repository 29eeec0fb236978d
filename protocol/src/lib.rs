//! What the namenode, the datanodes and their clients say to each other. This crate promises no
//! stable Rust API, but its messages are a wire format: a released one never changes.

mod admin;
mod blocks;
mod chain;
pub mod checksum;
mod error;
mod files;
mod ids;
mod membership;
mod path;
mod peers;
mod status;

pub use admin::*;
pub use blocks::*;
pub use chain::Chain;
pub use error::{ErrorKind, FsError, FsResult};
pub use files::*;
pub use ids::*;
pub use membership::*;
pub use path::{FsPath, check_name};
pub use peers::Peers;
pub use status::*;
