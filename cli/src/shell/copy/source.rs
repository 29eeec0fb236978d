//! What is copied: standard input, a local path, a path in a cluster, or several files as one.

use std::fmt;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use nix::unistd::{Group, User};
use rustix::fs::OFlags;
use tokio::io::{AsyncBufRead, BufReader};
use tokio_util::io::StreamReader;

use super::attributes::Attributes;
use super::local_paths::local_error;
use crate::shell::errors::{IS_DIRECTORY, about};
use crate::shell::location::Item;

const READ_SIZE: usize = 1 << 20;

pub(super) enum Source {
    Input,
    /// With its metadata, after any links; `None` if that could not be read.
    Local(PathBuf, Option<Metadata>),
    Remote(Item),
    /// The files of `-getmerge`, one after another.
    Merged {
        files: Vec<Item>,
        adds_newlines: bool,
    },
}

/// Rust's own standard input takes a descriptor that cannot be read for an empty one.
fn standard_input() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn input_access() -> io::Result<OFlags> {
    Ok(rustix::fs::fcntl_getfl(io::stdin())? & OFlags::RWMODE)
}

fn is_own_ancestor(directory: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    directory.ancestors().skip(1).any(|ancestor| identity(ancestor) == identity(directory))
}

/// `.` and `..` have a name only once resolved.
fn name_of(path: &Path) -> Option<String> {
    let resolved =
        if path.file_name().is_some() { path.to_owned() } else { path.canonicalize().ok()? };
    resolved.file_name().unwrap_or_default().to_str().map(Into::into)
}

fn merged(files: Vec<Item>, adds_newlines: bool) -> impl AsyncBufRead {
    let pieces_of = move |Item { location, .. }| async move {
        let reader = location.client.open(&location.path).await?;
        let newline = adds_newlines.then_some(Ok(Bytes::from_static(b"\n")));
        verbline_client::Result::Ok(reader.stream_range(0..u64::MAX).chain(stream::iter(newline)))
    };
    StreamReader::new(stream::iter(files).then(pieces_of).try_flatten())
}

impl Source {
    /// Reads the path's metadata.
    pub fn local(path: PathBuf) -> Self {
        let metadata = path.metadata().ok();
        Self::Local(path, metadata)
    }

    /// Fails for a local path that cannot be followed.
    pub fn checked(self) -> Result<Self> {
        if let Self::Local(path, None) = &self {
            path.metadata().map_err(|error| local_error(path, error))?;
        }
        Ok(self)
    }

    /// Fails if it is plain beforehand that no byte can be read. A pipe is not opened for this,
    /// since its writer would notice.
    pub fn check_readable(&self) -> Result<()> {
        ensure!(!self.is_directory(), about(self, IS_DIRECTORY));
        match self {
            Self::Input => ensure!(
                input_access()? != OFlags::WRONLY,
                about(self, "standard input is not open for reading, as under nohup")
            ),
            Self::Local(path, Some(metadata)) if metadata.is_file() => {
                File::open(path).map_err(|error| local_error(path, error))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Before `main`, Rust puts `/dev/null` in the place of a closed standard input. It opens that
    /// for writing too, which `</dev/null` does not.
    pub fn may_be_closed(&self) -> bool {
        let is_stand_in = || {
            let device = standard_input()?.metadata()?.rdev();
            let is_null = device == std::fs::metadata("/dev/null")?.rdev();
            io::Result::Ok(is_null && input_access()? == OFlags::RDWR)
        };
        matches!(self, Self::Input) && is_stand_in().unwrap_or(false)
    }

    pub fn is_directory(&self) -> bool {
        match self {
            Self::Input | Self::Merged { .. } => false,
            Self::Local(_, metadata) => metadata.as_ref().is_some_and(Metadata::is_dir),
            Self::Remote(item) => item.status.is_directory,
        }
    }

    /// Whether it is a regular file, and so can be read twice.
    pub fn is_file(&self) -> bool {
        match self {
            Self::Input | Self::Merged { .. } => false,
            Self::Local(_, metadata) => metadata.as_ref().is_some_and(Metadata::is_file),
            Self::Remote(item) => !item.status.is_directory,
        }
    }

    /// In bytes, or 0 if that is not known.
    pub fn length(&self) -> u64 {
        match self {
            Self::Local(_, Some(metadata)) if metadata.is_file() => metadata.len(),
            Self::Remote(item) => item.status.length,
            Self::Merged { files, .. } => files.iter().map(|file| file.status.length).sum(),
            _ => 0,
        }
    }

    /// The last part of its path, if that is UTF-8.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::Input | Self::Merged { .. } => None,
            Self::Local(path, _) => name_of(path),
            Self::Remote(item) => Some(item.status.name.clone()),
        }
    }

    pub fn attributes(&self) -> Option<Attributes> {
        let at = |ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms));
        Some(match self {
            Self::Local(_, Some(metadata)) => Attributes {
                owner: User::from_uid(metadata.uid().into()).ok().flatten().map(|user| user.name),
                group: Group::from_gid(metadata.gid().into())
                    .ok()
                    .flatten()
                    .map(|group| group.name),
                mode: metadata.mode() as u16 & 0o1777,
                modified: metadata.modified().ok()?,
                accessed: metadata.accessed().ok()?,
            },
            Self::Remote(Item { status, .. }) => Attributes {
                owner: Some(status.owner.clone()),
                group: Some(status.group.clone()),
                mode: status.mode & 0o1777,
                modified: at(status.modified_ms)?,
                accessed: at(status.accessed_ms)?,
            },
            _ => return None,
        })
    }

    pub async fn entries(&self) -> Result<Vec<Self>> {
        match self {
            Self::Input | Self::Merged { .. } => Ok(Vec::new()),
            Self::Remote(item) => {
                Ok(item.location.entries().await?.into_iter().map(Self::Remote).collect())
            }
            Self::Local(path, _) if path.is_symlink() && is_own_ancestor(path) => {
                Err(about(self, "it links to a directory that it is in"))
            }
            Self::Local(path, _) => {
                let paths = path
                    .read_dir()
                    .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
                let mut paths: Vec<_> = paths.map_err(|error| local_error(path, error))?;
                paths.sort();
                Ok(paths.into_iter().map(Self::local).collect())
            }
        }
    }

    pub async fn open(&self) -> Result<Pin<Box<dyn AsyncBufRead>>> {
        Ok(match self {
            Self::Input => {
                self.check_readable()?;
                let input = tokio::fs::File::from_std(standard_input()?);
                Box::pin(BufReader::with_capacity(READ_SIZE, input))
            }
            Self::Remote(item) => Box::pin(item.location.open().await?),
            Self::Merged { files, adds_newlines } => {
                Box::pin(merged(files.clone(), *adds_newlines))
            }
            Self::Local(path, _) => {
                let size = if self.length() == 0 {
                    READ_SIZE
                } else {
                    self.length().clamp(4096, READ_SIZE as u64) as usize
                };
                Box::pin(BufReader::with_capacity(
                    size,
                    tokio::fs::File::open(path).await.map_err(|error| local_error(path, error))?,
                ))
            }
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input => out.write_str("-"),
            Self::Local(path, _) => path.display().fmt(out),
            Self::Remote(item) => item.location.fmt(out),
            Self::Merged { .. } => out.write_str("the sources"),
        }
    }
}
