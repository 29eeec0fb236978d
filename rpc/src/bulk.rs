//! Byte buffers that travel beside a message instead of inside it.

use std::fmt;
use std::ops::{Bound, Deref, Range, RangeBounds};
use std::sync::Arc;

use bytes::Bytes;

use crate::memory::PoolBuffer;
use crate::verbs::ReadClaim;

/// From this many bytes, a value is worth the extra round trip of the bulk path.
pub(crate) const BULK_THRESHOLD: usize = 32 << 10;

/// An immutable, cheap-to-clone byte buffer that may stand anywhere in arguments or replies.
///
/// Over RDMA, a value of 32 KiB or more moves between registered buffers on a queue pair of its
/// own. One that is in a [`Region`](crate::Region) is not copied at all. Nor is one of up to 1 MiB
/// that came from [`Endpoint::buffer`](crate::Endpoint::buffer) or from the network, so it can be
/// passed on for free. Over TCP, a value of 32 KiB or more is written from where it is, and read
/// into its own buffer. Outside a call, a `Bulk` serialises as plain bytes.
#[derive(Clone)]
pub struct Bulk(BulkStorage);

/// Where a value's bytes are. A range says which part of a shared buffer or claim is the value's.
#[derive(Clone)]
pub(crate) enum BulkStorage {
    Heap(Bytes),
    Pool(Arc<PoolBuffer>, Range<usize>),
    Region(Arc<ReadClaim>, Range<usize>),
}

impl Bulk {
    /// An empty value.
    pub const fn new() -> Self {
        Self(BulkStorage::Heap(Bytes::new()))
    }

    /// A copy of `bytes`, on the heap.
    pub fn copy_from_slice(bytes: &[u8]) -> Self {
        Bytes::copy_from_slice(bytes).into()
    }

    /// Part of this value, without copying.
    ///
    /// # Panics
    /// If `range` is out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let bounds = (range.start_bound().cloned(), range.end_bound().cloned());
        let part_of = |whole: &Range<usize>| {
            let length = self[bounds].len();
            let start = whole.start + start_of(&range);
            start..start + length
        };
        Self(match &self.0 {
            BulkStorage::Heap(bytes) => BulkStorage::Heap(bytes.slice(bounds)),
            BulkStorage::Pool(pool_buffer, whole) => {
                BulkStorage::Pool(Arc::clone(pool_buffer), part_of(whole))
            }
            BulkStorage::Region(claim, whole) => {
                BulkStorage::Region(Arc::clone(claim), part_of(whole))
            }
        })
    }

    /// Whether the bytes are in registered memory.
    pub fn is_registered(&self) -> bool {
        match &self.0 {
            BulkStorage::Heap(_) => false,
            BulkStorage::Pool(..) => true,
            BulkStorage::Region(claim, _) => claim.memory().keys.has_any(),
        }
    }

    pub(crate) fn from_pool(pool_buffer: PoolBuffer, length: usize) -> Self {
        Self(BulkStorage::Pool(Arc::new(pool_buffer), 0..length))
    }

    pub(crate) fn from_claim(claim: ReadClaim) -> Self {
        let whole = 0..claim.len();
        Self(BulkStorage::Region(Arc::new(claim), whole))
    }

    pub(crate) fn storage(&self) -> &BulkStorage {
        &self.0
    }
}

pub(crate) fn start_of(range: &impl RangeBounds<usize>) -> usize {
    match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    }
}

impl Deref for Bulk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            BulkStorage::Heap(bytes) => bytes,
            BulkStorage::Pool(pool_buffer, range) => {
                &PoolBuffer::as_ref(pool_buffer)[range.clone()]
            }
            BulkStorage::Region(claim, range) => &claim[range.clone()],
        }
    }
}

impl AsRef<[u8]> for Bulk {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Default for Bulk {
    fn default() -> Self {
        Self::new()
    }
}

impl PartialEq for Bulk {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Bulk {}

impl fmt::Debug for Bulk {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Bulk({} bytes)", self.len())
    }
}

impl From<Bytes> for Bulk {
    fn from(bytes: Bytes) -> Self {
        Self(BulkStorage::Heap(bytes))
    }
}

impl From<Vec<u8>> for Bulk {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl From<&'static [u8]> for Bulk {
    fn from(bytes: &'static [u8]) -> Self {
        Bytes::from_static(bytes).into()
    }
}

impl From<String> for Bulk {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&'static str> for Bulk {
    fn from(text: &'static str) -> Self {
        text.as_bytes().into()
    }
}

impl From<Bulk> for Bytes {
    /// Does not copy. Converting back gives a value that counts as heap memory.
    fn from(bulk: Bulk) -> Self {
        match bulk.0 {
            BulkStorage::Heap(bytes) => bytes,
            BulkStorage::Pool(..) | BulkStorage::Region(..) => Bytes::from_owner(bulk),
        }
    }
}
