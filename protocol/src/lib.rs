//! What the namenode, the datanodes and their clients say to each other. Only the types that
//! `verbline-client` exports are a stable API; the messages change with the wire's version.

mod admin;
mod blocks;
mod chain;
pub mod checksum;
mod clock;
mod error;
mod failure;
mod files;
mod ids;
pub mod length;
mod membership;
mod path;
mod peers;
mod report;
mod status;
mod volumes;

pub use admin::*;
pub use blocks::*;
pub use chain::Chain;
pub use clock::{Pause, RunningClock};
pub use error::{ErrorKind, FsError, FsResult};
pub use failure::{Failure, Verdict};
pub use files::*;
pub use ids::*;
pub use membership::*;
pub use path::{FsPath, check_name};
pub use peers::Peers;
pub use report::*;
pub use status::*;
pub use volumes::{Sickness, VolumeReport};
