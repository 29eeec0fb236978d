//! Durable files and folders, as both daemons keep them. This crate promises no stable API.

mod backend;
mod disk;
mod error;
mod file;
mod folder;
mod header;
mod header_file;
mod job;
mod local;
mod queue;
#[cfg(feature = "simulation")]
pub mod simulation;

pub use backend::{Access, Space};
pub use disk::{Disk, OpenFolder};
pub use error::{DiskError, During};
pub use file::{DiskFile, FileCursor};
pub use folder::{Folder, STAGED};
pub use header::FileFormat;
pub use queue::Queue;
