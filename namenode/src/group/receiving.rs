//! Hands other members' calls to openraft.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use openraft::raft::{
    AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest, VoteResponse,
};
use prost::Message;
use tokio::sync::Mutex;
use tokio::time::{timeout, timeout_at};
use verbline_protocol::{ErrorKind, FsResult};
use verbline_rpc::{Bulk, Context, ServerBuilder, Streaming};

use super::messages::{
    AppendEntries, AppendEntriesReply, Ballot, Candidacy, Replication, ReplicationServer,
};
use super::state_machine::as_snapshot;
use super::types::RaftTypes;
use super::{Group, unavailable};
use crate::log_entry::{Applied, EntryId, LogEntry, Vote};

/// The longest wait for the next piece of an image.
const PIECE_TIME: Duration = Duration::from_secs(30);

struct ReplicationService {
    group: Arc<Group>,
    /// Held while an image is on its way.
    receiving: Mutex<()>,
}

impl Group {
    /// Has `server` take the other members' calls.
    pub fn add_service(self: &Arc<Self>, server: ServerBuilder) -> ServerBuilder {
        let service = ReplicationService { group: Arc::clone(self), receiving: Mutex::new(()) };
        server.add(ReplicationServer::new(service))
    }
}

impl Candidacy {
    fn into_raft(self) -> VoteRequest<RaftTypes> {
        VoteRequest {
            vote: self.vote.to_raft(),
            last_log_id: self.last.to_raft(),
            leadership_transfer_from: self.on_behalf_of.map(Vote::to_raft),
        }
    }
}

impl Ballot {
    fn of(response: &VoteResponse<RaftTypes>) -> Self {
        Self {
            vote: Vote::of(&response.vote),
            is_granted: response.vote_granted,
            last: EntryId::of(response.last_log_id.as_ref()),
        }
    }
}

impl AppendEntries {
    /// Checks that the entries follow each other, which openraft takes on trust.
    fn check(&self) -> FsResult<()> {
        let mut last = self.after;
        let follows = |entry: &LogEntry| {
            let before = std::mem::replace(&mut last, entry.id);
            before.index.checked_add(1) == Some(last.index) && before.term <= last.term
        };
        if self.entries.iter().all(follows) && self.leader.has_won && last.term <= self.leader.term
        {
            return Ok(());
        }
        Err(ErrorKind::InvalidArgument.because("no leader can have sent these entries"))
    }
}

impl ReplicationService {
    fn check_caller(&self, context: &Context, to: u64) -> FsResult<()> {
        if context.client_name().is_some() {
            return Err(ErrorKind::PermissionDenied.because("this needs the cluster's secret"));
        }
        if to != self.group.own_id() {
            return Err(ErrorKind::WrongCluster
                .because("the namenode there has another name folder than the member had"));
        }
        Ok(())
    }

    /// While this member's disk hangs, calls must not pile up.
    async fn answer<T>(
        &self,
        context: &Context,
        to: u64,
        work: impl Future<Output = FsResult<T>>,
    ) -> FsResult<T> {
        self.check_caller(context, to)?;
        let late = |_| ErrorKind::RetryLater.because("the member's disk is not keeping up");
        timeout_at(context.deadline().into(), work).await.map_err(late)?
    }

    async fn take_entries(&self, append: AppendEntries) -> FsResult<AppendEntriesReply> {
        append.check()?;
        let AppendEntries { leader, after, entries, committed } = append;
        let core = &self.group.core;
        if !entries.is_empty() {
            core.storage.journal.reserve_space().await;
            core.storage.journal.check_room(entries.iter().map(LogEntry::encoded_len).sum())?;
        }
        let entries = entries.into_iter().map(LogEntry::into_raft).collect::<Result<_, _>>();
        let request = AppendEntriesRequest {
            vote: leader.to_raft(),
            prev_log_id: after.to_raft(),
            entries: entries.map_err(|error| ErrorKind::InvalidArgument.because(error))?,
            leader_commit: committed.to_raft(),
        };
        Ok(match self.group.raft.append_entries(request).await.map_err(unavailable)? {
            Ok(last) => {
                if committed.term == leader.term {
                    core.note_leaders_commit(committed.index);
                }
                AppendEntriesReply::UpTo(EntryId::of(last.as_ref()))
            }
            Err(AppendError::Conflict { log_id, .. }) => {
                AppendEntriesReply::Conflict(EntryId::of(Some(&log_id)))
            }
            Err(AppendError::HigherVote(vote)) => AppendEntriesReply::Outvoted(Vote::of(&vote)),
        })
    }

    async fn take_image(
        &self,
        leader: Vote,
        applied: Applied,
        pieces: Streaming<FsResult<Bulk>>,
    ) -> FsResult<Vote> {
        let pieces = stream::try_unfold(pieces, |mut pieces| async move {
            let silent = |_| ErrorKind::Unavailable.because("the image has stopped coming");
            let piece = timeout(PIECE_TIME, pieces.next()).await.map_err(silent)?;
            Ok(piece.transpose()?.transpose()?.map(|piece| (piece, pieces)))
        });
        let image = self.group.core.storage.receive(applied, pieces).await?;
        let snapshot =
            as_snapshot(image).map_err(|error| ErrorKind::InvalidArgument.because(error))?;
        let response = self.group.raft.install_full_snapshot(leader.to_raft(), snapshot).await;
        Ok(Vote::of(&response.map_err(unavailable)?.vote))
    }
}

impl Replication for ReplicationService {
    async fn append(
        &self,
        context: &Context,
        to: u64,
        append: AppendEntries,
    ) -> FsResult<AppendEntriesReply> {
        self.answer(context, to, self.take_entries(append)).await
    }

    async fn vote(&self, context: &Context, to: u64, candidacy: Candidacy) -> FsResult<Ballot> {
        let vote = async { self.group.raft.vote(candidacy.into_raft()).await.map_err(unavailable) };
        Ok(Ballot::of(&self.answer(context, to, vote).await?))
    }

    async fn pre_vote(&self, context: &Context, to: u64, candidacy: Candidacy) -> FsResult<Ballot> {
        let vote =
            async { self.group.raft.pre_vote(candidacy.into_raft()).await.map_err(unavailable) };
        Ok(Ballot::of(&self.answer(context, to, vote).await?))
    }

    async fn install(
        &self,
        context: &Context,
        to: u64,
        leader: Vote,
        applied: Applied,
        pieces: Streaming<FsResult<Bulk>>,
    ) -> FsResult<Vote> {
        self.check_caller(context, to)?;
        if !leader.has_won || applied.last.term > leader.term || applied.last.index == 0 {
            return Err(ErrorKind::InvalidArgument.because("no leader can have sent this image"));
        }
        let busy = |_| ErrorKind::RetryLater.because("it is still taking another image");
        let _guard = self.receiving.try_lock().map_err(busy)?;
        let taken = self.take_image(leader, applied, pieces).await;
        self.group.core.storage.discard_received().await;
        taken
    }

    async fn transfer(
        &self,
        context: &Context,
        to: u64,
        leader: Vote,
        successor: u64,
        last: EntryId,
    ) -> FsResult<()> {
        let request = TransferLeaderRequest::new(leader.to_raft(), successor, last.to_raft());
        let transfer = async {
            self.group
                .raft
                .handle_transfer_leader(request)
                .await
                .map_err(unavailable)?
                .map_err(unavailable)
        };
        self.answer(context, to, transfer).await
    }
}
