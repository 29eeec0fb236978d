//! Passes the lead to another member: when an operator asks, before a stop, or for a sick disk.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use verbline_protocol::{ErrorKind, FsResult, Role};

use super::{Group, unavailable};
use crate::core::Leadership;
use crate::log_entry::Member;

/// Between two tries of a sick leader to hand over.
const HAND_OVER_BACKOFF: Duration = Duration::from_secs(1);

/// Hands over while this leader's disk is full or hangs. With a disk that hangs it cannot record
/// the new leader's vote, so its calls fail only once its majority has fallen silent.
pub(super) async fn leave_when_sick(group: Arc<Group>, leadership: Arc<Leadership>) -> Infallible {
    loop {
        sleep(group.heartbeat()).await;
        if let Some(disk_fault) = group.disk_fault()
            && leadership.trouble().is_none()
            && let Some(successor) = group.best_successor()
        {
            tracing::warn!("handing over to {successor}: {disk_fault}");
            group.transfer_lead(&successor).await;
            sleep(HAND_OVER_BACKOFF).await;
        }
    }
}

impl Group {
    /// The healthy standby that lags least.
    fn best_successor(&self) -> Option<Member> {
        let candidates = self.others().into_iter().filter_map(|member| {
            let status = self.contacts.status_of(&member).ok()?;
            let is_fit = status.view.role == Role::Standby && status.view.disk_fault.is_none();
            is_fit.then_some((status.lag, member))
        });
        candidates.min_by_key(|(lag, _)| *lag).map(|(_, member)| member)
    }

    /// Returns once this member no longer leads, or after a few seconds.
    async fn transfer_lead(&self, successor: &Member) {
        let Some(leadership) = self.core.leadership() else { return };
        let patience = self.core.settings.group.election_timeout;
        let _guard = HandOverGuard::of(&leadership);
        // Edits that are left over only cost this member a reload.
        let _ = timeout(patience, self.core.confirm_lead()).await;
        if self.raft.trigger().transfer_leader(successor.id).await.is_ok() {
            let _ = timeout(3 * patience, self.core.wait_until(|state| !state.is_leading())).await;
        }
    }

    /// For a member that is about to stop.
    pub async fn step_down(&self) {
        if let Some(successor) = self.best_successor().filter(|_| self.core.leadership().is_some())
        {
            tracing::info!("handing over to {successor}");
            self.transfer_lead(&successor).await;
        }
    }

    /// See [`verbline_protocol::Group::hand_over`].
    pub async fn hand_over(&self, name: &str) -> FsResult<()> {
        let voters = self.voters();
        let mut members = self.members().into_iter();
        let successor = members.find(|member| member.name == name && voters.contains(&member.id));
        let successor = successor.ok_or_else(|| {
            ErrorKind::NotFound.because(format_args!("the group has no voting member {name:?}"))
        })?;
        if successor.id == self.own_id() {
            return Ok(());
        }
        let _ = self.probe(&successor.address).await;
        let status = self.contacts.status_of(&successor);
        let problem =
            status.map_or_else(|error| Some(error.to_string()), |status| status.view.disk_fault);
        if let Some(problem) = problem {
            return Err(unavailable(format_args!("{successor} cannot take over: {problem}")));
        }
        self.transfer_lead(&successor).await;
        Err(ErrorKind::NotLeader.because(format_args!("{successor} has not taken over yet")))
    }
}

/// While this lasts, the leader takes no changes.
struct HandOverGuard<'a>(&'a Leadership);

impl<'a> HandOverGuard<'a> {
    fn of(leadership: &'a Leadership) -> Self {
        leadership.is_handing_over.store(true, Ordering::Relaxed);
        Self(leadership)
    }
}

impl Drop for HandOverGuard<'_> {
    fn drop(&mut self) {
        self.0.is_handing_over.store(false, Ordering::Relaxed);
    }
}
