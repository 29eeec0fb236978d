//! Verbline's file system as a Rust library.
//!
//! ```no_run
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//! use verbline_client::{Client, CreateOptions};
//! use verbline_conf::Config;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::from_config(Config::new().set("fs.defaultFS", "hdfs://node1:8020")).await?;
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

mod admin;
mod attributes;
mod checksum;
mod client;
mod fetch;
mod layout;
mod options;
mod reader;
mod retry;
mod write;

pub use checksum::FileChecksum;
pub use client::{Client, Entries};
pub use options::CreateOptions;
pub use reader::FileReader;
pub use verbline_protocol::{
    Block, ClusterReport, DatanodeAddress, DatanodeReport, ErrorKind, FileStatus, FsError as Error,
    Health, LocatedBlock, SafeModeAction, Summary, Usage,
};
pub use write::FileWriter;

/// The result of a file system operation.
pub type Result<T> = std::result::Result<T, Error>;
