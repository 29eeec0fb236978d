//! What a member does for as long as Raft has it lead.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::async_runtime::watch::WatchReceiver;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use openraft::vote::leader_id_std::CommittedLeaderId;
use openraft::{Instant as _, ReadPolicy, ServerState};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use verbline_protocol::{ErrorKind, FsError, FsResult, Role};
use verbline_transfer::Peers;

use super::{Group, failed, roster};
use crate::core::Leadership;
use crate::entry::{Edits, Member};
use crate::{recovery, upkeep};

/// Between two tries of a sick leader to hand over.
const HAND_OVER_REST: Duration = Duration::from_secs(1);

/// Leads in each term that this member wins. It ends only if this member must stop.
pub(super) async fn lead_when_elected(group: Arc<Group>) -> FsError {
    loop {
        let term = match group.await_change(None).await {
            Ok(term) => term.unwrap_or_default(),
            Err(failure) => return failure,
        };
        let outcome = tokio::select! {
            failure = lead(&group, term) => Err(failure),
            changed = group.await_change(Some(term)) => changed,
        };
        group.update_excuse();
        group.core.end_lead();
        if let Err(failure) = outcome {
            return failure;
        }
        tracing::info!("it no longer leads");
    }
}

async fn lead(group: &Arc<Group>, term: u64) -> FsError {
    let core = &group.core;
    let leadership = match core.begin_lead(term).await {
        Ok(Some(leadership)) => leadership,
        Ok(None) => return pending().await,
        Err(failure) => return failure,
    };
    if !core.peek(|state| state.is_alone()) {
        tracing::info!("it leads the group, in term {term}");
    }
    let peers = Peers::new(group.contacts.endpoint.clone(), core.clock.clone());
    let mut tasks = JoinSet::new();
    tasks.spawn(propose(Arc::clone(group), Arc::clone(&leadership)));
    tasks.spawn(confirm(Arc::clone(group), Arc::clone(&leadership)));
    tasks.spawn(watch_majority(Arc::clone(group)));
    tasks.spawn(leave_when_sick(Arc::clone(group), leadership));
    tasks.spawn(roster::keep_up_to_date(Arc::clone(group)));
    tasks.spawn(upkeep::expire_replies(Arc::clone(core)));
    tasks.spawn(recovery::watch_leases(Arc::clone(core), peers));
    match tasks.join_next().await {
        Some(Err(panic)) => {
            ErrorKind::Other.because(format_args!("its upkeep has failed: {panic}"))
        }
        None => pending().await,
    }
}

/// One entry at a time, and each until it is taken, so the log has the edits with no gap.
async fn propose(group: Arc<Group>, leadership: Arc<Leadership>) -> Infallible {
    loop {
        let edits = leadership.next_edits().await;
        while !group.commit(edits.clone(), leadership.term).await {
            sleep(group.heartbeat() / 4).await;
        }
    }
}

/// Asks a majority, once for all the answers that wait. No clock has a say in this.
async fn confirm(group: Arc<Group>, leadership: Arc<Leadership>) -> Infallible {
    loop {
        let round = leadership.begin_round().await;
        loop {
            let confirmed = group.raft.get_read_linearizer(ReadPolicy::ReadIndex).await;
            if confirmed
                .is_ok_and(|lead| lead.read_log_id().log_id().leader_id.term == leadership.term)
            {
                break;
            }
            sleep(group.heartbeat() / 4).await;
        }
        leadership.confirm(round);
    }
}

/// A leader that is cut off stays one, in case the others come back. But its callers must not wait.
async fn watch_majority(group: Arc<Group>) -> Infallible {
    let limit = 2 * group.core.settings.group.election_timeout;
    let mut unquestioned = Instant::now();
    loop {
        sleep(group.heartbeat()).await;
        if group.voters().len() == 1 {
            unquestioned = Instant::now();
        }
        let heard = group.raft.as_leader().ok().and_then(|leader| leader.last_quorum_acked());
        let is_cut_off =
            unquestioned.elapsed() >= limit && heard.is_none_or(|heard| heard.elapsed() >= limit);
        group.core.note_trouble(
            is_cut_off.then(|| ErrorKind::NotLeader.because(group.lack_of_majority())),
        );
    }
}

/// While its disk hangs, it cannot record that another has taken over. Its majority then falls silent.
async fn leave_when_sick(group: Arc<Group>, leadership: Arc<Leadership>) -> Infallible {
    loop {
        sleep(group.heartbeat()).await;
        if let Some(ailment) = group.ailment()
            && leadership.trouble().is_none()
            && let Some(successor) = group.best_successor()
        {
            tracing::warn!("handing over to {successor}: {ailment}");
            group.transfer_lead(&successor).await;
            sleep(HAND_OVER_REST).await;
        }
    }
}

impl Group {
    /// Waits until the term in which this member leads, if any, is no longer `known`.
    async fn await_change(&self, known: Option<u64>) -> FsResult<Option<u64>> {
        let mut metrics = self.raft.server_metrics();
        loop {
            let term = {
                let now = metrics.borrow_and_update();
                (now.state == ServerState::Leader).then_some(now.vote.leader_id.term)
            };
            if term != known {
                return Ok(term);
            }
            if metrics.changed().await.is_err() {
                return Err(self.why_stopped());
            }
        }
    }

    /// False if the edits were refused, as they are while a majority is silent. It never returns once
    /// the term is over.
    async fn commit(&self, edits: Edits, term: u64) -> bool {
        let (responder, outcome) = ProgressResponder::complete_only();
        let write = self.raft.write(edits).with_leader(CommittedLeaderId::new(term));
        // If Raft has stopped, this drops the responder.
        let _ = write.responder(responder).await;
        match outcome.await {
            Ok(Ok(_)) => true,
            Ok(Err(ClientWriteError::ForwardToLeader(_))) => false,
            _ => pending().await,
        }
    }

    /// The healthy standby that lags least.
    fn best_successor(&self) -> Option<Member> {
        let candidates = self.others().into_iter().filter_map(|member| {
            let word = self.contacts.word_of(&member).ok()?;
            let is_fit = word.view.role == Role::Standby && word.view.ailment.is_none();
            is_fit.then_some((word.lag, member))
        });
        candidates.min_by_key(|(lag, _)| *lag).map(|(_, member)| member)
    }

    /// Returns once this member no longer leads, or after a few seconds.
    async fn transfer_lead(&self, successor: &Member) {
        let Some(leadership) = self.core.leadership() else { return };
        let patience = self.core.settings.group.election_timeout;
        let _pause = Pause::of(&leadership);
        // Edits that are left over only cost this member a reload.
        let _ = timeout(patience, self.core.read(|_| Ok(()))).await;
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
        let _ = self.ask(&successor.address).await;
        let word = self.contacts.word_of(&successor);
        let problem = word.map_or_else(|error| Some(error.to_string()), |word| word.view.ailment);
        if let Some(problem) = problem {
            return Err(failed(format_args!("{successor} cannot take over: {problem}")));
        }
        self.transfer_lead(&successor).await;
        Err(ErrorKind::NotLeader.because(format_args!("{successor} has not taken over yet")))
    }
}

/// While this lasts, the leader takes no changes.
struct Pause<'a>(&'a Leadership);

impl<'a> Pause<'a> {
    fn of(leadership: &'a Leadership) -> Self {
        leadership.is_handing_over.store(true, Ordering::Relaxed);
        Self(leadership)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.is_handing_over.store(false, Ordering::Relaxed);
    }
}
