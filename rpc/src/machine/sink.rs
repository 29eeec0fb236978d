//! Where frames are written to.

use crate::Bulk;

/// One send of a link. A writer checks [`Self::room`] before it puts anything.
pub(crate) trait Sink {
    fn room(&self) -> usize;

    /// The room for a fragment of an attachment, with its start.
    fn room_for_attachment(&self) -> usize {
        self.room()
    }

    fn put(&mut self, bytes: &[u8]);

    /// For many bytes, which a link may send from where they are.
    fn put_shared(&mut self, bytes: Bulk) {
        self.put(&bytes);
    }

    /// The same for the bytes of an attachment, which a link may leave unsealed.
    fn put_attachment(&mut self, bytes: Bulk) {
        self.put_shared(bytes);
    }
}

/// The part of a buffer that is still free.
impl Sink for &mut [u8] {
    #[inline]
    fn room(&self) -> usize {
        self.len()
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        let (filled, free) = std::mem::take(self).split_at_mut(bytes.len());
        filled.copy_from_slice(bytes);
        *self = free;
    }
}

impl Sink for Vec<u8> {
    fn room(&self) -> usize {
        usize::MAX
    }

    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// Counts bytes instead of keeping them.
pub(super) struct ByteCounter(pub usize);

impl Sink for ByteCounter {
    fn room(&self) -> usize {
        usize::MAX
    }

    fn put(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }
}
