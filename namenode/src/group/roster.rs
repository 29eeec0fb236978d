//! The leader's changes to who is in the group, one at a time.
//!
//! A new member first only listens. Once it has caught up it gets a vote, and any other of its name
//! leaves in the same step.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use openraft::ChangeMembers;
use openraft::async_runtime::watch::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use tokio::time::{sleep, timeout};
use verbline_conf::MOST_NAMENODES;
use verbline_protocol::{ErrorKind, FsError, FsResult};

use super::Group;
use super::types::Node;
use crate::core::CALL_WAIT;
use crate::log_entry::Member;

/// A member that lacks no more entries than this has caught up.
const SMALL_LAG: u64 = 64;
/// With these, any roster fits in an image's header.
const LONGEST_NAME: usize = 64;
const LONGEST_ADDRESS: usize = 253 + 6;

type RosterChange = ChangeMembers<u64, Node>;

fn by_id(members: impl IntoIterator<Item = Member>) -> BTreeMap<u64, Node> {
    members.into_iter().map(Member::into_raft).collect()
}

fn invalid(problem: impl std::fmt::Display) -> FsError {
    ErrorKind::InvalidArgument.because(problem)
}

pub(super) async fn keep_up_to_date(group: Arc<Group>) -> Infallible {
    loop {
        {
            let _guard = group.roster_lock.lock().await;
            if let Some(change) = group.next_step()
                && let Err(error) = group.change_roster(change).await
            {
                tracing::debug!("cannot change the group yet: {error}");
            }
        }
        sleep(group.heartbeat()).await;
    }
}

impl Group {
    async fn change_roster(&self, change: RosterChange) -> FsResult<()> {
        match timeout(CALL_WAIT, self.raft.change_membership(change, false)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(RaftError::APIError(ClientWriteError::ChangeMembershipError(error)))) => {
                Err(ErrorKind::RetryLater.because(error))
            }
            Ok(Err(_)) => Err(self.core.not_leader()),
            Err(_) => Err(ErrorKind::RetryLater.because(self.lack_of_majority())),
        }
    }

    fn next_step(&self) -> Option<RosterChange> {
        let stored = self.metrics().membership_config;
        // An earlier leader may have stopped half way.
        if let [_, .., goal] = stored.get_joint_config().as_slice() {
            return Some(ChangeMembers::ReplaceAllVoters(goal.clone()));
        }
        self.correction().or_else(|| self.promotion())
    }

    /// Brings names and addresses in line with this member's settings.
    fn correction(&self) -> Option<RosterChange> {
        let settings = &self.core.settings.group;
        let stored = self.metrics().membership_config;
        let corrected = stored.nodes().map(Member::of).filter_map(|member| {
            let name = if member.id == self.own_id() { &settings.own_name } else { &member.name };
            let right =
                settings.with_configured_address(&Member { name: name.clone(), ..member.clone() });
            (right != member && !right.name.is_empty()).then_some(right)
        });
        Some(by_id(corrected)).filter(|members| !members.is_empty()).map(ChangeMembers::SetNodes)
    }

    fn promotion(&self) -> Option<RosterChange> {
        let voters = self.voters();
        let members = self.members();
        let newcomer = members
            .iter()
            .find(|member| !voters.contains(&member.id) && self.has_caught_up(member))?;
        let stays = |member: &&Member| {
            member.id == newcomer.id || voters.contains(&member.id) && member.name != newcomer.name
        };
        tracing::info!("{newcomer} has caught up, and gets a vote");
        Some(ChangeMembers::ReplaceAllVoters(
            members.iter().filter(stays).map(|member| member.id).collect(),
        ))
    }

    fn has_caught_up(&self, member: &Member) -> bool {
        let metrics = self.raft.data_metrics();
        let metrics = metrics.borrow_watched();
        let matched = metrics.replication.as_ref().and_then(|all| *all.get(&member.id)?);
        let is_near = |last: u64| matched.is_some_and(|matched| matched.index + SMALL_LAG >= last);
        let has_roster = matched >= *self.metrics().membership_config.log_id();
        has_roster
            && metrics.last_log.is_some_and(|last| is_near(last.index))
            && self.contacts.status_of(member).is_ok_and(|status| status.view.disk_fault.is_none())
    }

    /// See [`verbline_protocol::Group::join`].
    pub async fn admit(&self, newcomer: Member) -> FsResult<()> {
        self.core.confirm_lead().await?;
        let _guard = self.roster_lock.lock().await;
        let members = self.members();
        if members.iter().any(|member| member.id == newcomer.id) {
            return Ok(());
        }
        self.check_newcomer(&newcomer, &members)?;
        let voters = self.voters();
        let abandoned = members
            .iter()
            .filter(|member| member.name == newcomer.name && !voters.contains(&member.id));
        let abandoned: BTreeSet<_> = abandoned.map(|member| member.id).collect();
        if members.len() - abandoned.len() > MOST_NAMENODES {
            return Err(invalid(format_args!("a group has {MOST_NAMENODES} members at most")));
        }
        let mut changes = Vec::from_iter(self.correction());
        changes.push(ChangeMembers::RemoveNodes(abandoned));
        changes.push(ChangeMembers::AddNodes(by_id([newcomer.clone()])));
        self.change_roster(ChangeMembers::Batch(changes)).await?;
        tracing::info!("{newcomer} is joining the group");
        Ok(())
    }

    fn check_newcomer(&self, newcomer: &Member, members: &[Member]) -> FsResult<()> {
        let Member { name, address, .. } = newcomer;
        let is_label = |text: &str, longest| {
            (1..=longest).contains(&text.len()) && !text.contains(char::is_control)
        };
        if !is_label(name, LONGEST_NAME) || !is_label(address, LONGEST_ADDRESS) {
            return Err(invalid(
                "a namenode's name or address is empty, too long or not plain text",
            ));
        }
        let own_name = &self.core.settings.group.own_name;
        if own_name.is_empty() {
            return Err(invalid(
                "the active namenode has no name of its own yet\n  try: start it again with the \
                 keys that name the group",
            ));
        }
        if name == own_name {
            return Err(invalid(format_args!(
                "{name} is the active namenode\n  try: check dfs.ha.namenode.id"
            )));
        }
        match members.iter().find(|member| member.address == *address && member.name != *name) {
            Some(other) => Err(invalid(format_args!("{other} has that address"))),
            None => Ok(()),
        }
    }

    /// Refuses if the members that are left would have no majority in reach.
    pub async fn remove_member(&self, name: &str) -> FsResult<()> {
        let _guard = self.roster_lock.lock().await;
        let (leaving, staying): (Vec<_>, Vec<_>) =
            self.members().into_iter().partition(|member| member.name == name);
        if leaving.is_empty() {
            return Ok(());
        }
        let voters = self.voters();
        let staying: Vec<_> = staying.iter().filter(|member| voters.contains(&member.id)).collect();
        let answers = |member: &&&Member| {
            member.id == self.own_id() || self.contacts.status_of(member).is_ok()
        };
        if 2 * staying.iter().filter(answers).count() <= staying.len() {
            return Err(invalid(format_args!(
                "without {name}, no majority of the namenodes would be in reach"
            )));
        }
        let ids: BTreeSet<_> = leaving.iter().map(|member| member.id).collect();
        let without_vote = ids.difference(&voters).copied().collect();
        let changes = [ChangeMembers::RemoveNodes(without_vote), ChangeMembers::RemoveVoters(ids)];
        self.change_roster(ChangeMembers::Batch(changes.into())).await?;
        tracing::info!("{name} has been removed from the group");
        Ok(())
    }
}
