//! The application's own memory, which values are sent from and received into with no copy.

mod destination;

use std::fmt;
use std::ops::{Bound, Deref, DerefMut, Range, RangeBounds};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::destination::{Destination, WeakDestination};
use crate::bulk::start_of;
use crate::verbs::{RegionMemory, WriteClaim};
use crate::{Bulk, Error, ErrorKind};

/// How long a wait for bytes may take, where no call's deadline bounds it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// A buffer of the application's own, or a slice of one, that cards read and write directly.
/// Clones and slices share the buffer, which is dropped with the last of them.
///
/// It works like a read-write lock on each byte. A [`Bulk`] holds its bytes for reading. A
/// [`RegionMut`] holds them for writing, and so does a call that receives into them, for as long as
/// the card may write, even after the call is dropped.
///
/// ```
/// use verbline_rpc::{Endpoint, Region};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let endpoint = Endpoint::builder().build()?;
/// # let server = endpoint.server().in_memory()?;
/// # let connection = server.connect_in_memory();
/// let region = Region::new(vec![0; 2 << 20]);
/// endpoint.register(&region).await?;
/// let question = region.slice(..1 << 20);
/// let answer = region.slice(1 << 20..);
///
/// question.write().await?.fill(7);
/// connection.with_destination(&answer).ping(question.read().await?).await?;
/// assert_eq!(answer.read().await?[0], 7);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Region {
    memory: Arc<RegionMemory>,
    range: Range<usize>,
}

impl Region {
    /// Takes over a buffer, such as a `Vec<u8>` or a mapping of shared memory. A device registers
    /// it when it first needs it, unless [`Endpoint::register`](crate::Endpoint::register) has.
    pub fn new(buffer: impl AsMut<[u8]> + Send + 'static) -> Self {
        let memory = RegionMemory::new(buffer);
        Self { range: 0..memory.len(), memory }
    }

    /// In bytes.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// Part of this region.
    ///
    /// # Panics
    /// If `range` is out of bounds.
    #[must_use]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let start = start_of(&range);
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        assert!(start <= end && end <= self.len(), "{start}..{end} is not within {self:?}");
        let range = self.range.start + start..self.range.start + end;
        Self { memory: Arc::clone(&self.memory), range }
    }

    /// The bytes, to read or to send, once nothing writes to any of them. Cancel-safe.
    ///
    /// # Errors
    /// [`RegionHeld`](ErrorKind::RegionHeld), if that takes over 30 s.
    pub async fn read(&self) -> Result<Bulk, Error> {
        self.wait_for(PATIENCE, Self::try_read).await
    }

    /// The bytes, to change, once nothing else holds any of them. Cancel-safe.
    ///
    /// # Errors
    /// [`RegionHeld`](ErrorKind::RegionHeld), if that takes over 30 s.
    pub async fn write(&self) -> Result<RegionMut, Error> {
        self.wait_for(PATIENCE, Self::try_write).await
    }

    /// As [`Self::read`], if there is no need to wait.
    pub fn try_read(&self) -> Option<Bulk> {
        self.memory.try_read(self.range.clone()).map(Bulk::from_claim)
    }

    /// As [`Self::write`], if there is no need to wait.
    pub fn try_write(&self) -> Option<RegionMut> {
        self.memory.try_write(self.range.clone()).map(RegionMut)
    }

    pub(crate) fn memory(&self) -> &Arc<RegionMemory> {
        &self.memory
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.memory, &other.memory) && self.range == other.range
    }

    /// Holds the bytes for a reply or an item to arrive in.
    pub(crate) async fn as_destination(&self, patience: Duration) -> Result<Destination, Error> {
        let RegionMut(claim) = self.wait_for(patience, Self::try_write).await?;
        Ok(Destination::new(claim))
    }

    async fn wait_for<T>(
        &self,
        patience: Duration,
        try_claim: fn(&Self) -> Option<T>,
    ) -> Result<T, Error> {
        if let Some(claim) = try_claim(self) {
            return Ok(claim);
        }
        let claimed = async {
            loop {
                let released = pin!(self.memory.released.notified());
                match try_claim(self) {
                    Some(claim) => return claim,
                    None => released.await,
                }
            }
        };
        tokio::time::timeout(patience, claimed).await.map_err(|_| {
            let text = format!("some bytes of {self:?} were still held after {patience:.0?}");
            Error::new(ErrorKind::RegionHeld, text).advice(
                "first drop each `Bulk` and `RegionMut` in them, earlier replies too; a transfer \
                 with a frozen peer holds them until its connection ends",
            )
        })
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Region({:?} of {} bytes)", self.range, self.memory.len())
    }
}

/// Bytes of a [`Region`], held for writing until this is dropped.
pub struct RegionMut(WriteClaim);

impl RegionMut {
    /// Holds the bytes for reading instead, with no moment in which another could change them.
    pub fn freeze(self) -> Bulk {
        Bulk::from_claim(self.0.downgrade())
    }
}

impl Deref for RegionMut {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for RegionMut {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl fmt::Debug for RegionMut {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "RegionMut({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_writer_waits_for_the_readers_of_its_own_bytes_but_not_for_ever() {
        let region = Region::new(vec![0; 100]);
        let reader = region.slice(10..=19).read().await.unwrap().slice(5..);
        region.slice(20..).slice(1..3).write().await.unwrap().fill(7);
        let error = region.slice(..11).write().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::RegionHeld, "{error}");

        let mut writer = pin!(region.write());
        assert!((&mut writer).now_or_never().is_none());
        drop(reader);
        let writer = writer.await.unwrap();
        assert!(region.slice(99..).try_read().is_none());
        assert_eq!(writer.freeze()[20..24], [0, 7, 7, 0]);
    }

    #[test]
    fn the_buffer_is_dropped_with_the_last_value_in_it() {
        struct Watched([u8; 4], #[expect(dead_code, reason = "it is counted")] Arc<()>);
        impl AsMut<[u8]> for Watched {
            fn as_mut(&mut self) -> &mut [u8] {
                &mut self.0
            }
        }
        let count = Arc::new(());
        let value = Region::new(Watched([1, 2, 3, 4], Arc::clone(&count))).try_read().unwrap();
        assert_eq!((&value[2..], Arc::strong_count(&count)), (&[3, 4][..], 2));
        drop(value);
        assert_eq!(Arc::strong_count(&count), 1);
    }
}
