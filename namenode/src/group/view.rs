//! What this member knows of its group, for clients that look for the leader and for operators.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use openraft::Instant as _;
use verbline_protocol::{ErrorKind, FsError, GroupView, NamenodeReport, Role};

use super::Group;
use super::contacts::MemberStatus;
use crate::log_entry::Member;

/// Between two questions to each other member.
const PROBE_PAUSE: Duration = Duration::from_millis(500);
/// A disk that takes this long over one batch is sick.
const DISK_TIME: Duration = Duration::from_secs(2);

/// Keeps in touch with the other members, which also keeps connections ready for an election.
/// It ends only if this member must stop.
pub(super) async fn keep_in_touch(group: Arc<Group>) -> FsError {
    loop {
        let mut addresses: BTreeSet<_> =
            group.others().into_iter().map(|member| member.address).collect();
        let is_alone = group.core.peek(|state| state.is_alone());
        if is_alone {
            let settings = &group.core.settings.group;
            let named = settings.addresses.iter().filter(|(name, _)| **name != settings.own_name);
            addresses.extend(named.map(|(_, address)| address.clone()));
        }
        group.contacts.keep_only(&addresses);
        let statuses = join_all(addresses.iter().map(|address| group.probe(address))).await;
        for (address, status) in addresses.iter().zip(statuses) {
            if is_alone && status.is_ok_and(|status| group.must_yield_to(&status.view)) {
                return ErrorKind::WrongCluster.because(format_args!(
                    "the namenode at {address} belongs to another cluster, so this one was \
                     formatted beside a group that exists\n  try: to join that group, run \
                     `namenode -bootstrapStandby -force`, which empties this name folder"
                ));
            }
        }
        group.update_not_leader_reason();
        tokio::time::sleep(PROBE_PAUSE).await;
    }
}

impl Group {
    pub(super) async fn probe(&self, address: &str) -> Result<MemberStatus, FsError> {
        let last_edit = self.core.peek(|state| state.applied.last_edit);
        self.contacts.probe(address, last_edit, self.core.settings.group.election_timeout).await
    }

    /// Of two clusters under one name, the one with less to lose stops.
    fn must_yield_to(&self, other: &GroupView) -> bool {
        let is_greater = || {
            let own = self.core.peek(|state| state.namespace.inode_count());
            other.members.len() > 1 && own <= 1 || other.inodes > own as u64
        };
        other.cluster != self.core.cluster_id() && is_greater()
    }

    pub(super) fn disk_fault(&self) -> Option<String> {
        let limit = DISK_TIME.max(2 * self.core.settings.group.election_timeout);
        self.core.storage.journal.disk_fault(limit)
    }

    /// The leader that this member has lately heard from.
    fn leader(&self) -> Option<Member> {
        let metrics = self.metrics();
        let leader = metrics.current_leader.filter(|&leader| leader != self.own_id())?;
        let silence = metrics.last_leader_contact?.elapsed();
        let member = self.members().into_iter().find(|member| member.id == leader);
        member.filter(|_| silence < self.core.settings.group.election_timeout)
    }

    /// Says why there is no leader, and names each member that does not answer.
    pub(super) fn lack_of_majority(&self) -> String {
        let silent = self.others().into_iter().filter_map(|member| {
            let cause = self.contacts.status_of(&member).err()?.to_string();
            Some(format!("{member} ({})", cause.lines().next().unwrap_or_default()))
        });
        let silent: Vec<_> = silent.collect();
        if silent.is_empty() {
            return "it awaits an election".into();
        }
        format!(
            "a leader needs a majority of the namenodes, and it cannot reach {}",
            silent.join(", ")
        )
    }

    fn why_not_active(&self) -> String {
        match self.leader() {
            Some(leader) => format!("it is a standby, and {leader} is active"),
            None if self.members().is_empty() => "it has not heard from its group yet".into(),
            None if !self.is_member() => "it has been removed from its group".into(),
            None => self.lack_of_majority(),
        }
    }

    pub(super) fn update_not_leader_reason(&self) {
        let name = &self.core.settings.group.own_name;
        let who = if name.is_empty() { "the namenode".into() } else { format!("namenode {name}") };
        *self.core.not_leader_reason.lock() =
            format!("{who} is not active: {}", self.why_not_active());
    }

    fn is_member(&self) -> bool {
        self.members().iter().any(|member| member.id == self.own_id())
    }

    pub fn view(&self) -> GroupView {
        let leadership = self.core.leadership();
        let refusal = match &leadership {
            Some(leadership) => leadership.trouble().map(|trouble| trouble.to_string()),
            None => Some(self.why_not_active()),
        };
        let role = self.role_of(self.own_id(), refusal.is_none());
        GroupView {
            cluster: self.core.cluster_id(),
            id: self.own_id(),
            name: self.core.settings.group.own_name.clone(),
            role,
            term: leadership.map_or(self.metrics().vote.leader_id.term, |lead| lead.term),
            has_leader: role == Role::Active || self.leader().is_some(),
            last_edit: self.core.peek(|state| state.applied.last_edit),
            inodes: self.core.peek(|state| state.namespace.inode_count() as u64),
            refusal,
            disk_fault: self.disk_fault(),
            members: self.reports(role),
        }
    }

    fn role_of(&self, id: u64, is_active: bool) -> Role {
        match (is_active, self.voters().contains(&id)) {
            (true, _) => Role::Active,
            (false, true) => Role::Standby,
            (false, false) => Role::Joining,
        }
    }

    /// Only the leader can tell how far each member lags, so a standby passes on its list.
    fn reports(&self, own_role: Role) -> Vec<NamenodeReport> {
        let leaders_status = self.leader().and_then(|leader| self.contacts.status_of(&leader).ok());
        if let Some(status) = leaders_status.filter(|status| status.view.role == Role::Active) {
            return status.view.members;
        }
        let report = |member: Member| {
            let (role, lag) = match self.contacts.status_of(&member) {
                _ if member.id == self.own_id() => (own_role, Some(0)),
                Ok(status) => {
                    // The last status of the member that led before may be older than this lead.
                    let is_active = status.view.role == Role::Active && own_role != Role::Active;
                    (self.role_of(member.id, is_active), Some(status.lag))
                }
                Err(_) => (Role::Unreachable, None),
            };
            let own_address = self.own_address.get().filter(|_| member.address.is_empty());
            let address = own_address.map_or(member.address, ToString::to_string);
            NamenodeReport::new(
                member.name,
                address,
                role,
                lag.filter(|_| own_role == Role::Active),
            )
        };
        let mut reports: Vec<_> = self.members().into_iter().map(report).collect();
        reports.sort_by(|left, right| left.name.cmp(&right.name));
        reports
    }
}
