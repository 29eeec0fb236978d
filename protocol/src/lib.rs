//! What the namenode, the datanodes and their clients say to each other. This crate promises no
//! stable Rust API, but its messages are a wire format: a released one never changes.

mod admin;
mod blocks;
pub mod checksum;
mod error;
mod files;
mod ids;
mod membership;
mod path;
mod peers;

pub use admin::*;
pub use blocks::*;
pub use error::{ErrorKind, FsError, FsResult};
pub use files::*;
pub use ids::*;
pub use membership::*;
pub use path::{FsPath, check_name};
pub use peers::{Peers, WriteLane};
