//! Reads that follow each other through a file, and how far they read ahead.
//!
//! A sequence first fetches only what is known to be wanted, so a random reader pays for nothing
//! more. Each later range is a multiple of what it has read. Once that is much, the next range is
//! opened while this one streams, in the next block too.

use std::ops::Range;
use std::sync::Arc;

use futures_util::{Stream, stream};
use tokio_util::task::AbortOnDropHandle;
use verbline_rpc::Bulk;

use super::fetch::RangeFetch;
use super::located_file::LocatedFile;
use crate::{ErrorKind, Result};

/// A later range is so many times what has been read.
const GROWTH: u64 = 3;
/// A shorter sequence opens nothing ahead that is not known to be wanted.
const LONG_SEQUENCE: u64 = 256 << 10;

/// A range, and its first packet.
type StartedFetch = Result<(RangeFetch, Bulk)>;

pub(super) struct ReadSequence {
    file: Arc<LocatedFile>,
    /// The bytes that are known to be wanted. The sequence starts with them.
    wanted: Range<u64>,
    end: u64,
    /// Of the next byte to return.
    position: u64,
    current: Option<RangeFetch>,
    ahead: Option<AbortOnDropHandle<StartedFetch>>,
}

async fn start_fetch(file: Arc<LocatedFile>, bytes: Range<u64>) -> StartedFetch {
    let mut fetch = RangeFetch::new(file, bytes).await?;
    let first = fetch.next().await?;
    Ok((fetch, first))
}

impl ReadSequence {
    /// Reads these bytes, as far as the file has them, and no others.
    pub fn exactly(file: &Arc<LocatedFile>, bytes: Range<u64>) -> Self {
        let end = bytes.end.min(file.status.length);
        Self { end, ..Self::to_end(file, bytes) }
    }

    /// Reads on to the file's end.
    pub fn to_end(file: &Arc<LocatedFile>, wanted: Range<u64>) -> Self {
        Self {
            file: Arc::clone(file),
            end: file.status.length,
            position: wanted.start,
            wanted,
            current: None,
            ahead: None,
        }
    }

    /// The bytes that it has yet to return.
    pub fn remaining(&self) -> u64 {
        self.end.saturating_sub(self.position)
    }

    /// It must not be called again after an error, or after its future was dropped.
    pub async fn next(&mut self) -> Result<Option<Bulk>> {
        if self.remaining() == 0 {
            return Ok(None);
        }
        let data = match &mut self.current {
            Some(current) if !current.is_done() => current.next().await?,
            _ => self.next_range().await?,
        };
        self.position += data.len() as u64;
        Ok(Some(data))
    }

    /// It ends with its first error.
    pub fn into_stream(self) -> impl Stream<Item = Result<Bulk>> + Send {
        stream::try_unfold(self, |mut sequence| async {
            Ok(sequence.next().await?.map(|data| (data, sequence)))
        })
    }

    /// Moves on to the next range, and returns its first packet.
    async fn next_range(&mut self) -> Result<Bulk> {
        let (fetch, first) = match self.take_ahead().await {
            Some(opened) => opened?,
            None => start_fetch(Arc::clone(&self.file), self.range_from(self.position)).await?,
        };
        let next = fetch.end();
        let is_sequential =
            self.position >= self.wanted.end && next - self.wanted.start >= LONG_SEQUENCE;
        if next < self.end && (next < self.wanted.end || is_sequential) {
            let opening = start_fetch(Arc::clone(&self.file), self.range_from(next));
            self.ahead = Some(AbortOnDropHandle::new(tokio::spawn(opening)));
        }
        self.current = Some(fetch);
        Ok(first)
    }

    /// The range that was opened ahead. If that had failed before the reader came this far, the
    /// cause may have passed, so it counts as not opened.
    async fn take_ahead(&mut self) -> Option<StartedFetch> {
        let task = self.ahead.take()?;
        let has_ended = task.is_finished();
        let opened = task.await.unwrap_or_else(|error| Err(ErrorKind::Other.because(error)));
        Some(opened).filter(|opened| opened.is_ok() || !has_ended)
    }

    fn range_from(&self, start: u64) -> Range<u64> {
        let end = if start < self.wanted.end {
            self.wanted.end
        } else {
            start.saturating_add((start - self.wanted.start).saturating_mul(GROWTH).max(1))
        };
        start..end.min(self.end)
    }
}
