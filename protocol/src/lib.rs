//! What the namenode, the datanodes and their clients say to each other. Only the types that
//! `verbline-client` exports are a stable API; the messages change with the wire's version.

mod access;
mod admin;
mod blocks;
pub mod checksum;
mod error;
mod failure;
mod files;
mod group;
mod ids;
pub mod length;
mod membership;
mod path;
mod report;
mod status;
mod volumes;
mod web;

pub use access::*;
pub use admin::*;
pub use blocks::*;
use error::is_failure;
pub use error::{ErrorKind, FsError, FsResult};
pub use failure::{Failure, Verdict};
pub use files::*;
pub use group::*;
pub use ids::*;
pub use membership::*;
pub use path::{FsPath, LONGEST_NAME, UNFINISHED_SUFFIX, check_name};
pub use report::*;
pub use status::*;
pub use volumes::{VolumeFault, VolumeReport};
pub use web::WebAddresses;
