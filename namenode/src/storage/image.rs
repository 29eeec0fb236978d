//! An image's file: the namespace's items, in batches.

use prost::Message;
use verbline_disk::{DiskError, DiskFile, FileFormat};
use verbline_protocol::ClusterId;

use super::batch::{self, BatchReader};
use crate::namespace::{Namespace, Restorer, Snapshot};

pub(super) const FORMAT: FileFormat = FileFormat { magic: *b"VRBLIMAG", version: 2 };
const BATCH_SIZE: usize = if cfg!(test) { 256 } else { 256 << 10 };
/// Syncing as it goes keeps the disk's queue short for the journal's syncs.
const BATCHES_PER_SYNC: usize = 32;

pub(super) fn write(
    file: &DiskFile,
    cluster_id: ClusterId,
    snapshot: &Snapshot,
) -> Result<(), DiskError> {
    let header = batch::file_header(FORMAT, cluster_id);
    file.write_at(0, &header)?;
    let (mut offset, mut items) = (header.len() as u64, snapshot.items().peekable());
    let mut batches = 0_usize;
    while items.peek().is_some() {
        let mut records = Vec::new();
        while records.len() < BATCH_SIZE
            && let Some(item) = items.next()
        {
            records.extend(item.encode_length_delimited_to_vec());
        }
        let bytes = batch::encode(offset, 0, &records);
        file.write_at(offset, &bytes)?;
        offset += bytes.len() as u64;
        batches += 1;
        if batches.is_multiple_of(BATCHES_PER_SYNC) {
            file.sync()?;
        }
    }
    Ok(())
}

/// Reads the image of the edits up to `index`.
pub(super) fn read(file: &DiskFile, index: u64) -> Result<(ClusterId, Namespace), DiskError> {
    let (mut reader, mut restorer) = (BatchReader::new(file, FORMAT)?, Restorer::default());
    reader.for_each(|item| restorer.take(item).map_err(|error| error.to_string()))?;
    let namespace = restorer.finish().map_err(|error| reader.damaged(error))?;
    match namespace.history().last() {
        last if last.index == index => Ok((reader.cluster_id, namespace)),
        last => Err(reader.damaged(format_args!(
            "it holds the state at {last}, which is not what its name says"
        ))),
    }
}
