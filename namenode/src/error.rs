//! The error of starting a namenode, and of preparing its name folder.

use std::path::PathBuf;

use verbline_disk::DiskError;
use verbline_protocol::FsError;

/// Why the namenode cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Config(#[from] verbline_conf::Error),
    #[error(transparent)]
    Rpc(#[from] verbline_rpc::Error),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    FileSystem(#[from] FsError),
    #[error("{} is not formatted\n  try: verbline namenode -format; in a group that exists, -bootstrapStandby; or check dfs.namenode.name.dir", .0.display())]
    NotFormatted(PathBuf),
    #[error("{} already holds a file system, and formatting would lose every file in it\n  try: add -force if that is what you want", .0.display())]
    AlreadyFormatted(PathBuf),
    #[error(
        "{0}, so this would begin a second group\n  try: verbline namenode -bootstrapStandby to join it; or stop every other namenode first"
    )]
    GroupExists(String),
}
