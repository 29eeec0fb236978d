//! Carries openraft's calls to other members.

use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use verbline_protocol::{ErrorKind, FsError};
use verbline_rpc::Streaming;

use super::contacts::MemberContacts;
use super::messages::{AppendEntries, AppendEntriesReply, Ballot, Candidacy, ReplicationClient};
use super::types::{Node, RaftTypes};
use crate::core::Core;
use crate::log_entry::{EntryId, LogEntry, Member, Vote};
use crate::storage::Image;

/// A member's disk may be slow, and sending the entries again would not help it.
const APPEND_TIME: Duration = Duration::from_secs(30);
/// For the answer, which comes once the whole image is sent and loaded.
const IMAGE_TIME: Duration = Duration::from_secs(3600);
/// After a member could not take an image, as on a full disk.
const IMAGE_BACKOFF: Duration = Duration::from_secs(3);

pub(super) struct Network {
    pub core: Arc<Core>,
    pub contacts: Arc<MemberContacts>,
}

pub(super) struct MemberLink {
    core: Arc<Core>,
    contacts: Arc<MemberContacts>,
    to: Member,
}

impl RaftNetworkFactory<RaftTypes> for Network {
    type Network = MemberLink;

    async fn new_client(&mut self, id: u64, node: &Node) -> MemberLink {
        MemberLink {
            to: self.core.settings.group.with_configured_address(&Member::of((&id, node))),
            core: Arc::clone(&self.core),
            contacts: Arc::clone(&self.contacts),
        }
    }
}

fn unreachable(error: impl Into<FsError>) -> Unreachable<RaftTypes> {
    Unreachable::new(&error.into())
}

impl From<VoteRequest<RaftTypes>> for Candidacy {
    fn from(request: VoteRequest<RaftTypes>) -> Self {
        Self {
            vote: Vote::of(&request.vote),
            last: EntryId::of(request.last_log_id.as_ref()),
            on_behalf_of: request.leadership_transfer_from.as_ref().map(Vote::of),
        }
    }
}

impl From<Ballot> for VoteResponse<RaftTypes> {
    fn from(ballot: Ballot) -> Self {
        Self::new(ballot.vote.to_raft(), ballot.last.to_raft(), ballot.is_granted)
    }
}

impl MemberLink {
    fn client(&self) -> ReplicationClient {
        let limit = self.core.settings.group.election_timeout;
        ReplicationClient::new(self.contacts.connect(&self.to.address)).with_timeout(limit)
    }

    async fn send_image(&self, leader: Vote, image: Image) -> Result<Vote, FsError> {
        // A connection of its own, so that no heartbeat waits behind it.
        let connection = self.contacts.endpoint.connect_lazy(&self.to.address);
        connection.info().await?;
        let client = ReplicationClient::new(connection).with_timeout(IMAGE_TIME);
        let pieces = Streaming::new(self.core.storage.stream_image(&image));
        let sent = client.install(self.to.id, leader, image.applied, pieces).await;
        let sent = sent.map_err(FsError::from);
        if let Err(error) = &sent {
            tracing::warn!("cannot send its image to {}: {error}", self.to);
            if error.kind() == ErrorKind::Corrupt {
                self.core.checkpoint().await?;
            }
            tokio::time::sleep(IMAGE_BACKOFF).await;
        }
        sent
    }
}

impl RaftNetworkV2<RaftTypes> for MemberLink {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<RaftTypes>,
        _: RPCOption,
    ) -> Result<AppendResult<RaftTypes>, RPCError<RaftTypes>> {
        let append = AppendEntries {
            leader: Vote::of(&request.vote),
            after: EntryId::of(request.prev_log_id.as_ref()),
            entries: request.entries.into_iter().map(LogEntry::of).collect(),
            committed: EntryId::of(request.leader_commit.as_ref()),
        };
        let client = self.client();
        let client =
            if append.entries.is_empty() { client } else { client.with_timeout(APPEND_TIME) };
        Ok(match client.append(self.to.id, append).await.map_err(unreachable)? {
            AppendEntriesReply::UpTo(last) => Ok(last.to_raft()),
            AppendEntriesReply::Outvoted(vote) => Err(AppendError::HigherVote(vote.to_raft())),
            AppendEntriesReply::Conflict(lacking) => {
                let nonsense = || unreachable(ErrorKind::Other.because("it lacks entry 0"));
                Err(AppendError::Conflict {
                    log_id: lacking.to_raft().ok_or_else(nonsense)?,
                    hint: None,
                })
            }
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<RaftTypes>,
        _: RPCOption,
    ) -> Result<VoteResponse<RaftTypes>, RPCError<RaftTypes>> {
        Ok(self.client().vote(self.to.id, request.into()).await.map_err(unreachable)?.into())
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<RaftTypes>,
        _: RPCOption,
    ) -> Result<VoteResponse<RaftTypes>, RPCError<RaftTypes>> {
        Ok(self.client().pre_vote(self.to.id, request.into()).await.map_err(unreachable)?.into())
    }

    async fn full_snapshot(
        &mut self,
        leader: VoteOf<RaftTypes>,
        snapshot: SnapshotOf<RaftTypes, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<RaftTypes>, StreamingError<RaftTypes>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = self.send_image(Vote::of(&leader), snapshot.snapshot) => {
                Ok(SnapshotResponse::new(sent.map_err(unreachable)?.to_raft()))
            }
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<RaftTypes>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<RaftTypes>, RPCError<RaftTypes>> {
        let leader = Vote::of(request.from_leader());
        let last = EntryId::of(request.last_log_id());
        let client = self.client();
        client
            .transfer(self.to.id, leader, *request.to_node_id(), last)
            .await
            .map_err(unreachable)?;
        Ok(Ok(()))
    }
}
