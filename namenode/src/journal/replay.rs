//! Reads the journal at start, and tells a torn tail from damage.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use uuid::Uuid;
use verbline_disk::{DiskError, During, FileFormat, settle_file};
use verbline_protocol::{ClusterId, Position};

use super::batch::{self, BatchHeader};
use super::{FORMAT, Header};
use crate::edit::{Edit, now_ms};

/// The bytes of a torn tail, behind a header that holds their offset.
const TORN_TAIL: FileFormat = FileFormat { magic: *b"VRBLTORN", version: 1 };

pub(crate) struct Replayed {
    pub cluster_id: ClusterId,
    pub last: Position,
    pub(super) file: File,
    pub(super) path: PathBuf,
    pub(super) end: u64,
    pub(super) allocated: u64,
}

/// Passes each edit to `apply`, and leaves the file ready for more.
pub(crate) fn replay<E: Display>(
    path: &Path,
    mut apply: impl FnMut(Position, &Edit) -> Result<(), E>,
) -> Result<Replayed, DiskError> {
    let file = File::options().read(true).write(true).open(path).during("open", path)?;
    settle_file(&file, path)?;
    let mut input = BufReader::with_capacity(1 << 16, &file);
    let (header, mut end) = FORMAT.decode::<Header>(&mut input, path)?;
    let cluster_id = Uuid::from_slice(&header.cluster_id)
        .map_err(|_| DiskError::damaged(path, 0, "its cluster id is not a UUID"))?;

    let mut last = Position::default();
    while let Some(records) = next_batch(&mut input, end).during("read", path)? {
        let mut rest = &records[..];
        while !rest.is_empty() {
            let (position, edit) = batch::take_record(&mut rest)
                .map_err(|error| DiskError::damaged(path, end, error))?;
            if position.index != last.index + 1 || position.term < last.term {
                return Err(DiskError::damaged(
                    path,
                    end,
                    format_args!("{position} follows {last}"),
                ));
            }
            apply(position, &edit).map_err(|error| {
                DiskError::damaged(path, end, format_args!("{position} cannot be applied: {error}"))
            })?;
            last = position;
        }
        end += (batch::HEADER + records.len()) as u64;
    }
    if last.index == 0 {
        return Err(DiskError::damaged(path, end, "its first edit cannot be read"));
    }

    let mut tail = Vec::new();
    input
        .seek(SeekFrom::Start(end))
        .and_then(|_| input.read_to_end(&mut tail))
        .during("read", path)?;
    let allocated =
        end + if drop_if_torn(&file, path, end, last, &tail)? { 0 } else { tail.len() as u64 };
    Ok(Replayed {
        cluster_id: ClusterId(cluster_id),
        last,
        file,
        path: path.to_owned(),
        end,
        allocated,
    })
}

/// The records of the batch at `offset`, or `None` if there is no sound one.
fn next_batch(input: &mut impl Read, offset: u64) -> std::io::Result<Option<Vec<u8>>> {
    let mut read = |length: usize| {
        let mut bytes = Vec::new();
        input.by_ref().take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    let Some(header) = BatchHeader::decode(offset, &read(batch::HEADER)?) else { return Ok(None) };
    Ok(Some(read(header.length)?).filter(|records| header.matches(records)))
}

/// Deals with the bytes after the last sound batch; true if the file was cut there.
fn drop_if_torn(
    file: &File,
    path: &Path,
    end: u64,
    last: Position,
    tail: &[u8],
) -> Result<bool, DiskError> {
    let Some(last_written) = tail.iter().rposition(|&byte| byte != 0) else { return Ok(false) };
    let headers =
        (0..=last_written).filter_map(|skip| BatchHeader::decode(end + skip as u64, &tail[skip..]));
    if let Some(synced) =
        headers.map(|header| header.synced).max().filter(|&synced| synced > last.index)
    {
        let problem = format!(
            "edit {} cannot be read, although edits up to {synced} were synced and acknowledged; nothing was changed\n  try: restore the name folder from a copy",
            last.index + 1
        );
        return Err(DiskError::damaged(path, end, problem));
    }
    let aside = path.with_extension(format!("torn-{}", now_ms()));
    TORN_TAIL.store(&aside, &end, &tail[..=last_written])?;
    file.set_len(end).and_then(|()| file.sync_all()).during("cut", path)?;
    tracing::warn!(
        "{} ends in a write that was never acknowledged; its {} bytes are kept in {}",
        path.display(),
        last_written + 1,
        aside.display()
    );
    Ok(true)
}
