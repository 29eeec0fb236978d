//! The namespace, the cluster and the journal under one lock, and the rule that ties them: no
//! answer leaves until everything that it could reflect is on disk.

use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use tokio::sync::Notify;
use verbline_protocol::{ClusterId, FsResult, InodeId, Position, RequestId};

use crate::cluster::Cluster;
use crate::edit::{self, Action, Edit};
use crate::journal::{self, Journal};
use crate::namespace::Namespace;
use crate::settings::Settings;
use crate::{Error, storage};

/// Leaves the lock to calls between two rounds of a long backlog of blocks to examine.
const BACKLOG_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Core {
    pub cluster_id: ClusterId,
    pub journal: Journal,
    pub min_block_size: u64,
    /// Wakes the calls that wait for replicas.
    pub reported: Notify,
    state: RwLock<State>,
}

pub(crate) struct State {
    pub namespace: Namespace,
    pub cluster: Cluster,
}

/// The state, locked for a change.
pub(crate) struct Transaction<'a> {
    pub state: &'a mut State,
    journal: &'a Journal,
}

impl Core {
    /// This blocks.
    pub fn open(settings: Settings) -> Result<Self, Error> {
        let not_formatted = || Error::NotFormatted(settings.folder.clone());
        let folder = storage::open_folder(
            Some(&settings.folder).filter(|path| path.exists()).ok_or_else(not_formatted)?,
        )?;
        let path = Some(storage::journal_path(&folder))
            .filter(|path| path.exists())
            .ok_or_else(not_formatted)?;
        let mut namespace = Namespace::default();
        let replayed =
            journal::replay(&path, |position, edit| namespace.apply(position, edit).map(drop))?;
        tracing::info!(
            "replayed {} edits: {} files and directories, {} blocks",
            replayed.last.index,
            namespace.inode_count(),
            namespace.block_count()
        );

        let cluster_id = replayed.cluster_id;
        let journal = Journal::resume(replayed, folder)?;
        let mut state = State {
            cluster: Cluster::new(settings.cluster, &namespace, Instant::now()),
            namespace,
        };
        Transaction { state: &mut state, journal: &journal }
            .begin_term(0, Action::BeginTerm(edit::BeginTerm {}))?;
        Ok(Self {
            cluster_id,
            journal,
            min_block_size: settings.min_block_size,
            reported: Notify::new(),
            state: RwLock::new(state),
        })
    }

    /// Plans repairs, for ever. Their orders leave with the heartbeats.
    pub async fn repair_every(&self, interval: Duration) -> Infallible {
        loop {
            let is_backed_up = {
                let State { namespace, cluster } = &mut *self.state.write();
                cluster.plan_repairs(namespace, Instant::now())
            };
            tokio::time::sleep(if is_backed_up { BACKLOG_PAUSE } else { interval }).await;
        }
    }

    pub async fn read<T>(&self, query: impl FnOnce(&State) -> FsResult<T>) -> FsResult<T> {
        let (result, seen) = {
            let state = self.state.read();
            (query(&state), state.namespace.history.last())
        };
        self.journal.wait_for(seen.index).await?;
        result
    }

    pub async fn write<T>(
        &self,
        change: impl FnOnce(&mut Transaction<'_>) -> FsResult<T>,
    ) -> FsResult<T> {
        let (result, seen) = {
            let mut state = self.state.write();
            (
                change(&mut Transaction { state: &mut state, journal: &self.journal }),
                state.namespace.history.last(),
            )
        };
        self.journal.wait_for(seen.index).await?;
        result
    }
}

impl Transaction<'_> {
    /// Carries out a client's change, unless it has been already. Returns the inode concerned.
    pub fn change(
        &mut self,
        request: Option<RequestId>,
        plan: impl FnOnce(&State) -> FsResult<Option<Action>>,
    ) -> FsResult<Option<InodeId>> {
        if let Some(inode) = request.and_then(|request| self.state.namespace.replies.get(request)) {
            return Ok(Some(inode));
        }
        self.state.cluster.safe_mode.check_off()?;
        let term = self.state.namespace.history.last().term;
        plan(self.state)?.map(|action| self.commit(term, &Edit::new(request, action))).transpose()
    }

    /// Commits `action` as the first edit of a term that is later than `after` and all of its own.
    pub fn begin_term(&mut self, after: u64, action: Action) -> FsResult<()> {
        let term = edit::now_ms()
            .max(self.state.namespace.history.last().term.max(after).saturating_add(1));
        self.commit(term, &Edit::new(None, action)).map(drop)
    }

    fn commit(&mut self, term: u64, edit: &Edit) -> FsResult<InodeId> {
        let State { namespace, cluster } = &mut *self.state;
        let position = Position { term, index: namespace.history.last().index + 1 };
        let applied = self.journal.append(position, edit, || {
            match catch_unwind(AssertUnwindSafe(|| namespace.apply(position, edit))) {
                Ok(Ok(applied)) => applied,
                // Half an edit may be in memory. The journal is sound, so a restart recovers.
                outcome => {
                    let cause = outcome
                        .ok()
                        .and_then(Result::err)
                        .map_or("a panic".into(), |error| error.to_string());
                    tracing::error!(
                        "cannot apply {position}: {cause}; stopping before anyone sees the result"
                    );
                    std::process::abort()
                }
            }
        })?;
        cluster.forget_blocks(&applied.freed);
        cluster.repairs.examine(applied.settled);
        Ok(applied.inode)
    }
}
