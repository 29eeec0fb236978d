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

use super::contacts::Contacts;
use super::messages::{Append, Appended, Ballot, Candidacy, ReplicationClient};
use super::types::{Node, Types};
use crate::core::Core;
use crate::entry::{Entry, EntryId, Member, Vote};
use crate::storage::Image;

/// A member's disk may be slow, and sending the entries again would not help it.
const APPEND_TIME: Duration = Duration::from_secs(30);
/// For the answer, which comes once the whole image is sent and loaded.
const IMAGE_TIME: Duration = Duration::from_secs(3600);
/// After a member could not take an image, as on a full disk.
const IMAGE_BACKOFF: Duration = Duration::from_secs(3);

pub(super) struct Network {
    pub core: Arc<Core>,
    pub contacts: Arc<Contacts>,
}

pub(super) struct Link {
    core: Arc<Core>,
    contacts: Arc<Contacts>,
    to: Member,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, id: u64, node: &Node) -> Link {
        Link {
            to: self.core.settings.group.with_configured_address(&Member::of((&id, node))),
            core: Arc::clone(&self.core),
            contacts: Arc::clone(&self.contacts),
        }
    }
}

fn unreachable(error: impl Into<FsError>) -> Unreachable<Types> {
    Unreachable::new(&error.into())
}

impl From<VoteRequest<Types>> for Candidacy {
    fn from(request: VoteRequest<Types>) -> Self {
        Self {
            vote: Vote::of(&request.vote),
            last: EntryId::of(request.last_log_id.as_ref()),
            on_behalf_of: request.leadership_transfer_from.as_ref().map(Vote::of),
        }
    }
}

impl From<Ballot> for VoteResponse<Types> {
    fn from(ballot: Ballot) -> Self {
        Self::new(ballot.vote.to_raft(), ballot.last.to_raft(), ballot.is_granted)
    }
}

impl Link {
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

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let append = Append {
            leader: Vote::of(&request.vote),
            after: EntryId::of(request.prev_log_id.as_ref()),
            entries: request.entries.into_iter().map(Entry::of).collect(),
            committed: EntryId::of(request.leader_commit.as_ref()),
        };
        let client = self.client();
        let client =
            if append.entries.is_empty() { client } else { client.with_timeout(APPEND_TIME) };
        Ok(match client.append(self.to.id, append).await.map_err(unreachable)? {
            Appended::UpTo(last) => Ok(last.to_raft()),
            Appended::Outvoted(vote) => Err(AppendError::HigherVote(vote.to_raft())),
            Appended::Conflict(lacking) => {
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
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.client().vote(self.to.id, request.into()).await.map_err(unreachable)?.into())
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.client().pre_vote(self.to.id, request.into()).await.map_err(unreachable)?.into())
    }

    async fn full_snapshot(
        &mut self,
        leader: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = self.send_image(Vote::of(&leader), snapshot.snapshot) => {
                Ok(SnapshotResponse::new(sent.map_err(unreachable)?.to_raft()))
            }
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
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
