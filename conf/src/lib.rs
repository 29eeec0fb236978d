//! Verbline's settings. Those that Hadoop has keep Hadoop's keys.
//!
//! Each key is declared once, in [`keys`], with its type, default and description.
//!
//! ```
//! use verbline_conf::{Config, keys};
//!
//! let mut config = Config::new();
//! config.set("dfs.blocksize", "64m");
//! assert_eq!(config.get(&keys::BLOCK_SIZE)?, 64 << 20);
//! assert_eq!(config.get(&keys::REPLICATION)?, 3);
//! # Ok::<(), verbline_conf::Error>(())
//! ```
//!
//! A program that embeds the RPC library can take its endpoint from an operator's files:
//!
//! ```no_run
//! let endpoint = verbline_conf::endpoint("/etc/hadoop/conf")?;
//! # Ok::<(), verbline_conf::Error>(())
//! ```
//!
//! Items that this reference does not show are for Verbline's own daemons, and may change.
// The API is stable, so each type must be able to grow, and each function must say how it fails.
#![warn(clippy::exhaustive_enums, clippy::exhaustive_structs, missing_debug_implementations)]
#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod config;
mod daemons;
mod endpoint;
mod error;
mod files;
mod host;
mod http_policy;
pub mod keys;
mod namenodes;
mod old_keys;
mod parse;
mod rdma_hadoop;
mod review;
mod secret;
mod unsupported;
mod value;
mod variables;

pub use config::Config;
pub use endpoint::endpoint;
pub use error::Error;
#[doc(hidden)]
pub use files::HostList;
#[doc(hidden)]
pub use host::{host_name, is_own_address, is_same_host, login_name};
#[doc(hidden)]
pub use http_policy::HttpPolicy;
pub use keys::Key;
#[doc(hidden)]
pub use namenodes::MOST_NAMENODES;
pub use parse::Address;
#[doc(hidden)]
pub use review::Setting;
pub use value::Source;
