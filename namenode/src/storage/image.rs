//! An image's file: the namespace's items, in batches.

use prost::Message;
use verbline_disk::{DiskError, DiskFile};
use verbline_protocol::ClusterId;

use super::batch::{self, BatchReader};
use super::formats;
use crate::edit::StoredUuid;
use crate::log_entry::Applied;
use crate::namespace::{Namespace, Restorer, Snapshot};

const BATCH_SIZE: usize = if cfg!(test) { 256 } else { 256 << 10 };
/// Syncing as it goes keeps the disk's queue short for the journal's syncs.
const BATCHES_PER_SYNC: usize = 32;

#[derive(Clone, PartialEq, Message)]
struct ImageHeader {
    #[prost(message, required, tag = 1)]
    cluster_id: StoredUuid,
    /// From version 2 on.
    #[prost(message, optional, tag = 2)]
    applied: Option<Applied>,
}

/// An open image. It stays readable when its file is deleted.
#[derive(Clone)]
pub(crate) struct Image {
    pub(super) file: DiskFile,
    pub(super) cluster_id: ClusterId,
    pub applied: Applied,
}

pub(super) fn write(
    file: &DiskFile,
    cluster_id: ClusterId,
    applied: &Applied,
    snapshot: &Snapshot,
) -> Result<(), DiskError> {
    let header = formats::IMAGE
        .encode(&ImageHeader { cluster_id: cluster_id.0.into(), applied: Some(applied.clone()) });
    file.write_at(0, &header)?;
    let mut offset = header.len() as u64;
    let mut items = snapshot.items().peekable();
    let mut batches = 0_usize;
    while items.peek().is_some() {
        let mut records = Vec::new();
        while records.len() < BATCH_SIZE
            && let Some(item) = items.next()
        {
            records.extend(item.encode_length_delimited_to_vec());
        }
        let bytes = batch::encode(offset, &records);
        file.write_at(offset, &bytes)?;
        offset += bytes.len() as u64;
        batches += 1;
        if batches.is_multiple_of(BATCHES_PER_SYNC) {
            file.sync()?;
        }
    }
    Ok(())
}

pub(super) fn read(file: DiskFile) -> Result<(Image, Namespace), DiskError> {
    let (mut reader, header) = BatchReader::new::<ImageHeader>(&file, formats::IMAGE)?;
    let mut restorer = Restorer::default();
    while let Some(items) = reader.next()? {
        for item in items {
            restorer.add_item(item).map_err(|problem| reader.damaged(problem))?;
        }
    }
    let namespace = restorer.finish().map_err(|problem| reader.damaged(problem))?;
    let last = namespace.history().last();
    let applied = header.applied.unwrap_or_else(|| Applied::of_edits_alone(last.index));
    if applied.last_edit != last.index {
        return Err(reader.damaged(format_args!("its header does not say that it ends at {last}")));
    }
    Ok((Image { file, cluster_id: ClusterId(header.cluster_id.into()), applied }, namespace))
}

/// Checks every checksum, with no memory for a namespace.
pub(crate) fn check(file: &DiskFile) -> Result<(), DiskError> {
    let (mut reader, _) = BatchReader::new::<ImageHeader>(file, formats::IMAGE)?;
    while reader.next_encoded()?.is_some() {}
    if reader.offset < file.length()? {
        return Err(reader.damaged("a batch fails its checksum"));
    }
    Ok(())
}
