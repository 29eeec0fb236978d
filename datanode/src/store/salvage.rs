//! Finds how much of an unfinished replica is good, after a crash or a failure of the disk.

use verbline_disk::DiskError;
use verbline_protocol::PACKET_SIZE;
use verbline_protocol::checksum::{CHUNK, Prefix, WIDTH};

use super::replica_file::{ReplicaFile, block_length};

impl ReplicaFile {
    /// Durably cuts the replica to what can be verified, but never below what was synced: damage
    /// there is left for readers to find. `written` is what this process knows it to have had.
    pub(super) fn salvage(&self, written: Prefix) -> Result<Prefix, DiskError> {
        self.file.settle()?;
        let length = block_length(self.file.length()?);
        let marks = self.read_marks()?;
        let floor = if marks.synced.length <= length { marks.synced } else { Prefix::default() };
        let start = self.first_doubtful_chunk(floor, length)?;
        let (data, checksum) =
            self.read_owned(start.length..length.min(start.length + CHUNK as u64))?;
        // Of that chunk, keep the longest prefix that a mark or its stored checksum vouches for.
        let prefixes = (0..=data.len()).rev().map(|count| start.followed_by(&data[..count]));
        let is_vouched_for = |prefix: &Prefix| {
            *prefix == start
                || [marks.syncing, written].contains(prefix)
                || prefix.tail_length() > 0 && checksum == prefix.tail.to_be_bytes()
        };
        let end = prefixes
            .filter(|prefix| prefix.length < start.length + CHUNK as u64)
            .find(is_vouched_for);
        let end = end.filter(|end| end.length > floor.length).unwrap_or(floor);
        // The marks are durable before the cut changes the checksum that they stand in for.
        self.write_marks(end, end)?;
        self.file.sync()?;
        self.cut(end)?;
        self.file.sync()?;
        Ok(end)
    }

    /// What lies before the first chunk, from the `floor`'s on, that is short or fails its
    /// checksum.
    fn first_doubtful_chunk(&self, floor: Prefix, length: u64) -> Result<Prefix, DiskError> {
        let mut start = Prefix::before_chunk_of(floor.length);
        let full_chunks = Prefix::before_chunk_of(length);
        while start.length < full_chunks.length {
            let (data, checksums) = self.read_owned(
                start.length..full_chunks.length.min(start.length + PACKET_SIZE as u64),
            )?;
            let sound = start.sound_length(&data, &checksums);
            start = start.extended(sound, &checksums[..sound / CHUNK * WIDTH]);
            if sound < data.len() {
                break;
            }
        }
        Ok(start)
    }
}
