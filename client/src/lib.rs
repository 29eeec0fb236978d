//! Verbline's file system as a Rust library.
//!
//! ```no_run
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//! use verbline_client::{Client, Config, CreateOptions};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::from_config(&Config::from_environment()?).await?;
//!
//! let mut writer = client.create("/greeting", CreateOptions::new()).await?;
//! writer.write_all(b"hello").await?;
//! writer.close().await?;
//!
//! let mut text = String::new();
//! client.open("/greeting").await?.read_to_string(&mut text).await?;
//! # Ok(())
//! # }
//! ```
// The API is stable, so each type must be able to grow, and each function must say how it fails.
#![warn(clippy::exhaustive_enums, clippy::exhaustive_structs, missing_debug_implementations)]
#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod admin;
mod attributes;
mod balancer;
mod checksum;
mod client;
mod context;
mod entries;
mod inodes;
mod layout;
mod locations;
mod operations;
mod options;
mod read;
mod retry;
mod trash;
mod write;

pub use checksum::FileChecksum;
pub use client::Client;
pub use entries::Entries;
pub use locations::BlockLocation;
pub use options::CreateOptions;
pub use read::FileReader;
pub use verbline_conf::Config;
pub use verbline_protocol::{
    ClusterReport, DatanodeReport, DatanodeTraffic, ErrorKind, FileStatus, FsError as Error,
    Health, NamenodeReport, Retirement, Role, SafeModeAction, ServerDefaults, Space, Summary,
};
pub use write::FileWriter;

/// For Verbline's own tools. None of this is a stable API.
#[doc(hidden)]
pub mod tools {
    pub use crate::balancer::{Balancer, Round};
    pub use crate::trash::Trash;
}

/// The result of a file system operation.
pub type Result<T> = std::result::Result<T, Error>;
