//! Streaming and positioned reads.

mod fetch;
mod located_file;
mod replicas;
mod sequence;

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncSeek, ReadBuf};
use verbline_rpc::Bulk;

pub(crate) use self::located_file::{FileBlock, LocatedFile};
use self::sequence::ReadSequence;
use crate::{ErrorKind, FileStatus, Result};

/// What is fetched for a reader that does not say how much it wants, or that starts at the top.
const USUAL_READ: usize = 64 << 10;
/// A shorter read costs as much.
const SHORTEST_READ: usize = 4 << 10;
const RANGES_AT_ONCE: usize = 32;

/// An open file. Every byte is checked against its checksum before it is returned. A replica that
/// fails is passed over for another, and one that is slow is raced against another. If none
/// answers, as while a datanode restarts, a read waits for up to `dfs.client.retry.time`.
///
/// The I/O traits read ahead once reads follow each other, by up to about 12 MiB. An [`io::Error`]
/// from them wraps this crate's [`Error`](crate::Error). The methods below read no more than they
/// are asked for, and do not move the position. Several may run at once, and all are cancel-safe.
pub struct FileReader {
    file: Arc<LocatedFile>,
    position: u64,
    /// The bytes from `position` on.
    current: Bytes,
    /// What follows those. The lock is never taken; it only lets threads share the reader.
    sequence: Mutex<Option<BoxStream<'static, Result<Bulk>>>>,
}

impl FileReader {
    pub(crate) fn new(file: LocatedFile) -> Self {
        Self {
            file: Arc::new(file),
            position: 0,
            current: Bytes::new(),
            sequence: Mutex::new(None),
        }
    }

    /// The file as it was when it was opened.
    pub fn status(&self) -> &FileStatus {
        &self.file.status
    }

    fn sequence_at(&self, offset: u64, length: usize) -> ReadSequence {
        ReadSequence::exactly(&self.file, offset..offset.saturating_add(length as u64))
    }

    /// Reads `length` bytes from `offset`, or fewer if the file ends first.
    ///
    /// # Errors
    /// If no replica of a block can be read; the error names the file, the block and each cause.
    /// [`ErrorKind::NotFound`] if the file has been deleted or replaced.
    pub async fn read_at(&self, offset: u64, length: usize) -> Result<Bytes> {
        let mut sequence = self.sequence_at(offset, length);
        let length = sequence.remaining() as usize;
        let mut bytes = Vec::new();
        while let Some(piece) = sequence.next().await? {
            if piece.len() == length {
                return Ok(piece.into());
            }
            bytes.reserve_exact(length - bytes.len());
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes.into())
    }

    /// Fills `buffer` with the bytes from `offset`, each of which is copied once. Returns their
    /// number, which is less than the buffer's length only if the file ends first.
    ///
    /// # Errors
    /// As [`Self::read_at`]. Part of the buffer may have been filled.
    pub async fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut sequence = self.sequence_at(offset, buffer.len());
        let mut filled = 0;
        while let Some(piece) = sequence.next().await? {
            buffer[filled..][..piece.len()].copy_from_slice(&piece);
            filled += piece.len();
        }
        Ok(filled)
    }

    /// Reads many ranges, 32 at a time, and returns them in their order. Each is cut at the file's
    /// end. They may overlap.
    ///
    /// # Errors
    /// As [`Self::read_at`].
    pub async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = |index: usize| {
            let Range { start, end } = ranges[index];
            self.read_at(start, end.saturating_sub(start).try_into().unwrap_or(usize::MAX))
        };
        stream::iter(0..ranges.len()).map(read).buffered(RANGES_AT_ONCE).try_collect().await
    }

    /// One range, cut at the file's end, in pieces of up to 1 MiB that are not copied. The stream
    /// outlives the reader, and ends with its first error.
    pub fn stream_range(&self, range: Range<u64>) -> impl Stream<Item = Result<Bytes>> + use<> {
        ReadSequence::exactly(&self.file, range).into_stream().map_ok(Bytes::from).boxed()
    }

    /// The next bytes from the position, not copied. There are up to `wanted`, and none only at the
    /// file's end. Cancel-safe.
    #[doc(hidden)]
    pub async fn next_piece(&mut self, wanted: usize) -> io::Result<Bytes> {
        std::future::poll_fn(|context| self.poll_fill(context, wanted)).await?;
        let piece = self.current.split_to(self.current.len().min(wanted));
        self.position += piece.len() as u64;
        Ok(piece)
    }

    /// `wanted` is how many bytes the caller is known to want.
    fn poll_fill(&mut self, context: &mut Context<'_>, wanted: usize) -> Poll<io::Result<()>> {
        if !self.current.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let sequence = self.sequence.get_mut().get_or_insert_with(|| {
            let least = if self.position == 0 { USUAL_READ } else { SHORTEST_READ };
            let end = self.position.saturating_add(wanted.max(least) as u64);
            ReadSequence::to_end(&self.file, self.position..end).into_stream().boxed()
        });
        let next = ready!(sequence.poll_next_unpin(context));
        if !matches!(next, Some(Ok(_))) {
            // After an error, a later read tries the same bytes again.
            *self.sequence.get_mut() = None;
        }
        self.current = next.transpose()?.unwrap_or_default().into();
        Poll::Ready(Ok(()))
    }
}

impl AsyncBufRead for FileReader {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        ready!(this.poll_fill(context, USUAL_READ))?;
        Poll::Ready(Ok(&this.current))
    }

    fn consume(mut self: Pin<&mut Self>, count: usize) {
        let count = count.min(self.current.len());
        self.current.advance(count);
        self.position += count as u64;
    }
}

impl AsyncRead for FileReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_fill(context, out.remaining()))?;
        let count = self.current.len().min(out.remaining());
        out.put_slice(&self.current[..count]);
        self.consume(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for FileReader {
    fn start_seek(mut self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.status().length.checked_add_signed(offset),
        };
        let target = target.ok_or_else(|| {
            ErrorKind::InvalidArgument.because("cannot seek before the start of the file")
        })?;
        match target.checked_sub(self.position) {
            Some(skip) if skip <= self.current.len() as u64 => self.consume(skip as usize),
            _ => {
                self.position = target;
                self.current = Bytes::new();
                *self.sequence.get_mut() = None;
            }
        }
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position))
    }
}

impl std::fmt::Debug for FileReader {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("FileReader")
            .field("name", &self.status().name)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}
