//! The limits on what clients send.

use std::fmt::Arguments;

use verbline_protocol::{
    Attributes, Door, ErrorKind, FsResult, MAX_BLOCK_SIZE, MAX_REPLICATION, NewFile, checksum,
};

use crate::caller::Caller;
use crate::edit::Action;
use crate::settings::Settings;

/// The longest name of a user, a group or a lease's holder.
const MAX_LABEL: usize = 255;
/// The end of the year 9999, which every tool can show.
const MAX_TIME_MS: u64 = 253_402_128_000_000;

pub(super) fn require(holds: bool, problem: Arguments<'_>) -> FsResult<()> {
    if holds { Ok(()) } else { Err(ErrorKind::InvalidArgument.because(problem)) }
}

pub(super) fn check_label(what: &str, label: &str) -> FsResult<()> {
    let is_valid = (1..=MAX_LABEL).contains(&label.len()) && !label.contains(char::is_control);
    require(
        is_valid,
        format_args!("{what} must have 1 to {MAX_LABEL} bytes and no control characters"),
    )
}

pub(super) fn check_mode(mode: u16) -> FsResult<()> {
    require(
        mode <= 0o1777,
        format_args!("the mode {mode:o} has bits beyond the permissions and the sticky bit"),
    )
}

/// Hadoop's clients cannot list a directory in which a name has a colon, so their doors make none.
pub(super) fn check_new_names(caller: &Caller, action: Option<&Action>) -> FsResult<()> {
    let names = match action.filter(|_| caller.origin.door != Door::Rpc) {
        Some(Action::Create(create)) => &create.names[..],
        Some(Action::Rename(rename)) => std::slice::from_ref(&rename.to_name),
        _ => &[],
    };
    let Some(name) = names.iter().find(|name| name.contains(':')) else { return Ok(()) };
    Err(ErrorKind::BadName.because(format_args!(
        "the name {name:?} has a colon, so Hadoop's clients could not list its directory"
    )))
}

fn check_replication(settings: &Settings, replication: u16) -> FsResult<()> {
    let fewest = settings.cluster.min_replication;
    require(
        (fewest..=MAX_REPLICATION.into()).contains(&replication.into()),
        format_args!(
            "the replication is {replication}, but must be from {fewest} \
             (dfs.namenode.replication.min) to {MAX_REPLICATION}"
        ),
    )
}

pub(super) fn check_file(settings: &Settings, file: &NewFile) -> FsResult<()> {
    let block_size = file.block_size;
    let smallest = settings.min_block_size.max(1);
    check_label("a lease's holder", &file.holder)?;
    check_mode(file.mode)?;
    check_replication(settings, file.replication)?;
    require(
        (smallest..=MAX_BLOCK_SIZE).contains(&block_size)
            && block_size.is_multiple_of(checksum::CHUNK as u64),
        format_args!(
            "the block size is {block_size}, but must be a multiple of 512 from {smallest} \
             (dfs.namenode.fs-limits.min-block-size) to 1 TiB"
        ),
    )
}

pub(super) fn check_attributes(settings: &Settings, new: &Attributes) -> FsResult<()> {
    new.owner.iter().try_for_each(|owner| check_label("a user's name", owner))?;
    new.group.iter().try_for_each(|group| check_label("a group's name", group))?;
    new.mode.map_or(Ok(()), check_mode)?;
    new.replication.map_or(Ok(()), |replication| check_replication(settings, replication))?;
    require(
        new.modified_ms.max(new.accessed_ms) <= Some(MAX_TIME_MS),
        format_args!("a time must be before the end of the year 9999"),
    )
}
