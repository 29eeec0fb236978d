//! The namenode: a replicated namespace, and the map of which datanodes hold its blocks.
//! This crate promises no stable API.

mod api;
mod audit;
mod caller;
mod cluster;
mod core;
mod daemon;
mod edit;
mod entry;
mod environment;
mod error;
mod group;
mod hadoop_door;
mod host_files;
mod host_lists;
mod id_table;
mod leases;
mod namespace;
mod preparing;
mod recovery;
mod rpc_door;
mod settings;
mod storage;
mod upkeep;
mod users;

pub use crate::daemon::Namenode;
pub use crate::environment::Host;
pub use crate::error::Error;
pub use crate::preparing::{
    bootstrap_standby, check_image, check_no_other_runs, format, format_on, import_checkpoint,
    is_formatted,
};
