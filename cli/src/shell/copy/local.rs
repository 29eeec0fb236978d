//! Copies to this host's own disks.

use std::ffi::OsString;
use std::fs::{DirBuilder, File, FileTimes, Metadata, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Result, ensure};
use rustix::fs::{AtFlags, Mode, OFlags};
use tempfile::TempPath;
use verbline_protocol::UNFINISHED_SUFFIX;

use super::attributes::{Attributes, PRIVATE_DIRECTORY, PRIVATE_FILE};
use super::copier::Copier;
use super::local_paths::{is_descriptor, local_error, url_of};
use super::source::Source;
use crate::shell::errors::{EXISTS, IS_DIRECTORY, NOT_DIRECTORY, NOT_FOUND, about};

fn creation_error(path: &Path, error: io::Error) -> anyhow::Error {
    if error.kind() == io::ErrorKind::NotFound {
        about(path.display(), format_args!("{NOT_FOUND}: `{}'", url_of(path)))
    } else {
        local_error(path, error)
    }
}

/// Sets the times and the mode, but not the owner: the cluster's users need not be this host's.
pub(super) fn set_attributes(file: &File, attributes: &Attributes) -> io::Result<()> {
    file.set_times(
        FileTimes::new().set_modified(attributes.modified).set_accessed(attributes.accessed),
    )?;
    file.set_permissions(Permissions::from_mode(attributes.mode.into()))
}

pub(super) fn make_directory(path: &Path, attributes: Option<&Attributes>) -> Result<()> {
    let mode = attributes.map_or(0o777, |_| PRIVATE_DIRECTORY);
    let Err(error) = DirBuilder::new().mode(mode.into()).create(path) else { return Ok(()) };
    let existing = path.metadata().map_err(|_| creation_error(path, error))?;
    ensure!(existing.is_dir(), about(path.display(), NOT_DIRECTORY));
    let existing_mode = existing.mode() as u16 & 0o7777;
    match attributes.and_then(|attributes| attributes.narrow(existing_mode)) {
        Some(mode) => std::fs::set_permissions(path, Permissions::from_mode(mode.into()))
            .map_err(|error| local_error(path, error)),
        None => Ok(()),
    }
}

/// Gives a new file the owner, group and mode of the one that it replaces, as far as the user may.
/// Another group gets no more rights than everyone had.
fn inherit(file: &File, replaced: &Metadata) -> io::Result<()> {
    let group = Some(replaced.gid());
    let kept = fchown(file, Some(replaced.uid()), group).or_else(|_| fchown(file, None, group));
    let mut mode = replaced.mode() & 0o777;
    if kept.is_err() {
        mode &= 0o707 | (mode & 0o007) << 3;
    }
    file.set_permissions(Permissions::from_mode(mode))
}

/// Deletes an unfinished file when dropped, even if its directory has been moved meanwhile.
struct CleanUp {
    directory: OwnedFd,
    name: OsString,
}

impl Drop for CleanUp {
    fn drop(&mut self) {
        // The name is gone already if the copy has succeeded.
        let _ = rustix::fs::unlinkat(&self.directory, &self.name, AtFlags::empty());
    }
}

fn create_unfinished(directory: &Path, mode: u16) -> io::Result<(File, TempPath, CleanUp)> {
    let handle = rustix::fs::open(directory, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let (file, path) = tempfile::Builder::new()
        .suffix(UNFINISHED_SUFFIX)
        .permissions(Permissions::from_mode(mode.into()))
        .tempfile_in(directory)?
        .into_parts();
    let name = path.file_name().unwrap_or_default().to_owned();
    Ok((file, path, CleanUp { directory: handle, name }))
}

/// Writes under a temporary name, and renames. It may be dropped at any point: [`CleanUp`] then
/// deletes the unfinished file.
pub(super) async fn write(
    copier: &Copier<'_>,
    source: &Source,
    target: &Path,
    attributes: Option<Attributes>,
) -> Result<()> {
    let failed = |error| local_error(target, error);
    let existing = target.metadata().ok();
    ensure!(existing.is_none() || copier.replaces, about(target.display(), EXISTS));
    let reader = source.open().await?;
    if let Some(existing) = &existing {
        ensure!(!existing.is_dir(), about(target.display(), IS_DIRECTORY));
        // A rename would put a plain file in the place of a device, a pipe or a redirection.
        if !existing.is_file() || is_descriptor(target) {
            let mut options = tokio::fs::File::options();
            options.write(true).append(existing.is_file());
            let mut stream = options.open(target).await.map_err(failed)?;
            return copier.copy_bytes(source, reader, target.display(), &mut stream).await;
        }
    }
    // A link stays, and what it leads to is replaced.
    let resolved =
        if existing.is_some() { target.canonicalize() } else { std::path::absolute(target) }
            .map_err(failed)?;
    let mode = if attributes.is_some() || existing.is_some() { PRIVATE_FILE } else { 0o666 };
    let (file, unfinished, _clean_up) =
        create_unfinished(resolved.parent().unwrap_or(&resolved), mode)
            .map_err(|error| creation_error(target, error))?;
    let mut file = tokio::fs::File::from_std(file);
    copier.copy_bytes(source, reader, target.display(), &mut file).await?;
    if existing.is_some() {
        // The old file goes only once the new one would survive a power cut.
        file.sync_all().await.map_err(failed)?;
    }
    let file = file.into_std().await;
    match (&attributes, &existing) {
        (Some(attributes), _) => set_attributes(&file, attributes).map_err(failed)?,
        (None, Some(replaced)) => inherit(&file, replaced).map_err(failed)?,
        (None, None) => {}
    }
    let renamed = if copier.replaces {
        unfinished.persist(resolved)
    } else {
        unfinished.persist_noclobber(resolved)
    };
    renamed.map_err(|failure| failed(failure.error))
}
