//! The journal, as openraft's log.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, RaftLogReader};

use super::types::RaftTypes;
use crate::log_entry::{EntryId, LogEntry, Vote};
use crate::storage::{Journal, LogBounds};

/// About the most bytes of entries in one message.
const MESSAGE_SIZE: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct LogStore(pub Journal);

/// openraft's indexes, which count from 0, as the journal's, which count from 1.
fn indexes(range: &impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(first) => first.saturating_add(1),
        Bound::Excluded(before) => before.saturating_add(2),
        Bound::Unbounded => 1,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last.saturating_add(2),
        Bound::Excluded(after) => after.saturating_add(1),
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

impl RaftLogReader<RaftTypes> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<RaftTypes>>> {
        let mut rest = indexes(&range);
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let next = self.0.read(rest.clone(), usize::MAX).await?;
            let Some(first) = next.first() else { break };
            if first.id.index != rest.start {
                // A purge has overtaken this read, and the result must have no gap.
                entries.clear();
            }
            rest.start = next[next.len() - 1].id.index + 1;
            entries.extend(next);
        }
        entries.into_iter().map(LogEntry::into_raft).collect()
    }

    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> io::Result<Vec<EntryOf<RaftTypes>>> {
        let entries = self.0.read(indexes(&(start..end)), MESSAGE_SIZE).await?;
        entries.into_iter().map(LogEntry::into_raft).collect()
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<RaftTypes>>> {
        Ok(self.0.vote().map(Vote::to_raft))
    }
}

impl RaftLogStorage<RaftTypes> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<RaftTypes>> {
        let LogBounds { purged, last } = self.0.bounds();
        Ok(LogState { last_purged_log_id: purged.to_raft(), last_log_id: last.to_raft() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<RaftTypes>) -> io::Result<()> {
        Ok(self.0.save_vote(Vote::of(vote)).await?)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<RaftTypes>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<RaftTypes>> + Send,
    {
        let entries = entries.into_iter().map(LogEntry::of);
        self.0.append(entries, Box::new(|synced| flushed.io_completed(synced.map_err(Into::into))));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<RaftTypes>>) -> io::Result<()> {
        Ok(self.0.truncate_after(EntryId::of(last.as_ref())).await?)
    }

    async fn purge(&mut self, last: LogIdOf<RaftTypes>) -> io::Result<()> {
        self.0.purge(EntryId::of(Some(&last)));
        Ok(())
    }
}
