//! A replica's name holds its block, stamp and state, so one rename inside one folder changes them.

use std::fmt;

use verbline_protocol::{BlockId, GenerationStamp};

pub(super) const BLOCKS: &str = "verbline-blocks";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Suffix {
    Finalized,
    Writing,
    Corrupt,
    /// A copy on its way in. Its source has the bytes, so it is dropped at the next start.
    Copy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ReplicaName {
    pub id: BlockId,
    pub stamp: GenerationStamp,
    pub suffix: Suffix,
}

impl Suffix {
    fn text(self) -> &'static str {
        match self {
            Self::Finalized => "",
            Self::Writing => ".writing",
            Self::Corrupt => ".corrupt",
            Self::Copy => ".copy",
        }
    }
}

pub(super) fn folder_of(id: BlockId) -> String {
    format!("{BLOCKS}/{:02x}", id.0 as u8)
}

impl ReplicaName {
    /// `path` is relative to the volume.
    pub fn parse(path: &str) -> Option<Self> {
        let suffix = [Suffix::Writing, Suffix::Corrupt, Suffix::Copy, Suffix::Finalized]
            .into_iter()
            .find(|suffix| path.ends_with(suffix.text()))?;
        let (id, stamp) =
            path.strip_suffix(suffix.text())?.rsplit_once("/blk_")?.1.split_once('_')?;
        let id = BlockId(id.parse().ok()?);
        let stamp = GenerationStamp(stamp.parse().ok()?);
        let name = Self { id, stamp, suffix };
        // Only in its own folder, and with its numbers written as this datanode writes them.
        (name.to_string() == path).then_some(name)
    }
}

impl fmt::Display for ReplicaName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}_{}{}", folder_of(self.id), self.id, self.stamp, self.suffix.text())
    }
}
