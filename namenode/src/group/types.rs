//! Verbline's types as openraft's, and back. Only the former are stored or sent.
//!
//! openraft counts entries from 0, and the journal from 1.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use openraft::vote::leader_id_std::{CommittedLeaderId, LeaderId};
use openraft::{EntryPayload, LogId, SnapshotMeta, StoredMembership};

use crate::log_entry::{
    Applied, Edits, EntryContent, EntryId, LogEntry, Member, Roster, Vote, Voters,
};

openraft::declare_raft_types!(
    pub(super) RaftTypes:
        D = Edits,
        R = (),
        Node = Node,
        LeaderId = LeaderId<u64, u64>,
);

pub(super) type Membership = openraft::Membership<u64, Node>;

/// A member without its id, which openraft keeps beside it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Node {
    name: String,
    address: String,
}

impl Member {
    pub(super) fn of((&id, node): (&u64, &Node)) -> Self {
        Self { id, name: node.name.clone(), address: node.address.clone() }
    }

    pub(super) fn into_raft(self) -> (u64, Node) {
        (self.id, Node { name: self.name, address: self.address })
    }
}

impl EntryId {
    pub(super) fn of(id: Option<&LogIdOf<RaftTypes>>) -> Self {
        id.map(|id| Self { term: id.leader_id.term, index: id.index + 1 }).unwrap_or_default()
    }

    pub(super) fn to_raft(self) -> Option<LogIdOf<RaftTypes>> {
        Some(LogId::new(CommittedLeaderId::new(self.term), self.index.checked_sub(1)?))
    }
}

impl Vote {
    pub(super) fn of(vote: &VoteOf<RaftTypes>) -> Self {
        let LeaderId { term, voted_for } = vote.leader_id;
        Self { term, candidate: voted_for, has_won: vote.committed }
    }

    pub(super) fn to_raft(self) -> VoteOf<RaftTypes> {
        let leader_id = LeaderId { term: self.term, voted_for: self.candidate };
        openraft::Vote { leader_id, committed: self.has_won }
    }
}

impl Roster {
    fn of(membership: &Membership) -> Self {
        let voters = |ids: &BTreeSet<u64>| Voters { ids: ids.iter().copied().collect() };
        Self {
            voters: membership.get_joint_config().iter().map(voters).collect(),
            members: membership.nodes().map(Member::of).collect(),
        }
    }

    fn to_raft(&self) -> io::Result<Membership> {
        let voters = self.voters.iter().map(|voters| voters.ids.iter().copied().collect());
        let members = self.members.iter().cloned().map(Member::into_raft);
        Membership::new(voters.collect(), members.collect::<BTreeMap<_, _>>())
            .map_err(io::Error::other)
    }
}

impl LogEntry {
    pub(super) fn of(entry: EntryOf<RaftTypes>) -> Self {
        let content = match entry.payload {
            EntryPayload::Blank => None,
            EntryPayload::Normal(edits) => Some(EntryContent::Edits(edits)),
            EntryPayload::Membership(membership) => {
                Some(EntryContent::Roster(Roster::of(&membership)))
            }
        };
        Self { id: EntryId::of(Some(&entry.log_id)), content }
    }

    pub(super) fn into_raft(self) -> io::Result<EntryOf<RaftTypes>> {
        let log_id = self.id.to_raft().ok_or_else(|| io::Error::other("an entry has index 0"))?;
        let payload = match self.content {
            None => EntryPayload::Blank,
            Some(EntryContent::Edits(edits)) => EntryPayload::Normal(edits),
            Some(EntryContent::Roster(roster)) => EntryPayload::Membership(roster.to_raft()?),
        };
        Ok(openraft::Entry { log_id, payload })
    }
}

impl Applied {
    pub(super) fn membership(&self) -> io::Result<StoredMembershipOf<RaftTypes>> {
        let Some(entry) = self.roster_entry.to_raft() else {
            return Ok(StoredMembership::default());
        };
        Ok(StoredMembership::new(Some(entry), self.roster.to_raft()?))
    }

    pub(super) fn to_raft(&self) -> io::Result<SnapshotMetaOf<RaftTypes>> {
        Ok(SnapshotMeta { last_log_id: self.last.to_raft(), last_membership: self.membership()? })
    }
}
