//! Hadoop's protocol buffers, with the fields that Verbline uses. The tags are those of its
//! `.proto` files, and the names are Verbline's. A field that is required there is so here, so that
//! a zero is sent.
#![allow(missing_docs, reason = "Hadoop's own files describe the fields")]

mod blocks;
mod conversions;
mod files;
pub mod ipc;
mod scalars;
pub mod transfer;
mod writing;

pub use self::blocks::*;
pub use self::files::*;
pub use self::scalars::*;
pub use self::writing::*;

/// Of `ChecksumTypeProto`.
pub const CRC32C: i32 = 2;
