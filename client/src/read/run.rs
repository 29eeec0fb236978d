//! A run of reads that follow each other, and how far it reads ahead.
//!
//! A run first fetches only what is known to be wanted, so a random reader pays for nothing more.
//! Each later range is a multiple of what the run has read. Once that is much, the next range is
//! opened while this one streams, in the next block too.

use std::ops::Range;
use std::sync::Arc;

use futures_util::{Stream, stream};
use tokio_util::task::AbortOnDropHandle;
use verbline_rpc::Bulk;

use super::fetch::Fetch;
use super::source::Source;
use crate::{ErrorKind, Result};

const GROWTH: u64 = 3;
/// A shorter run opens nothing ahead that is not known to be wanted.
const LONG_RUN: u64 = 256 << 10;

/// A range, and its first packet.
type Opened = Result<(Fetch, Bulk)>;

pub(super) struct Run {
    source: Arc<Source>,
    /// The bytes that are known to be wanted. The run starts with them.
    wanted: Range<u64>,
    end: u64,
    /// Of the next byte to return.
    position: u64,
    current: Option<Fetch>,
    ahead: Option<AbortOnDropHandle<Opened>>,
}

async fn open(source: Arc<Source>, bytes: Range<u64>) -> Opened {
    let mut fetch = Fetch::new(source, bytes).await?;
    let first = fetch.next().await?;
    Ok((fetch, first))
}

impl Run {
    /// Reads these bytes, as far as the file has them, and no others.
    pub fn exactly(source: &Arc<Source>, bytes: Range<u64>) -> Self {
        let end = bytes.end.min(source.status.length);
        Self { end, ..Self::from(source, bytes) }
    }

    /// Reads on to the file's end.
    pub fn from(source: &Arc<Source>, wanted: Range<u64>) -> Self {
        Self {
            source: Arc::clone(source),
            end: source.status.length,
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
        stream::try_unfold(self, |mut run| async { Ok(run.next().await?.map(|data| (data, run))) })
    }

    /// Moves on to the next range, and returns its first packet.
    async fn next_range(&mut self) -> Result<Bulk> {
        let (fetch, first) = match self.take_ahead().await {
            Some(opened) => opened?,
            None => open(Arc::clone(&self.source), self.range_from(self.position)).await?,
        };
        let next = fetch.end();
        let is_sequential =
            self.position >= self.wanted.end && next - self.wanted.start >= LONG_RUN;
        if next < self.end && (next < self.wanted.end || is_sequential) {
            let opening = open(Arc::clone(&self.source), self.range_from(next));
            self.ahead = Some(AbortOnDropHandle::new(tokio::spawn(opening)));
        }
        self.current = Some(fetch);
        Ok(first)
    }

    /// A failure from before the reader came this far may have passed, so it counts for nothing.
    async fn take_ahead(&mut self) -> Option<Opened> {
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
