//! What a member does for as long as Raft has it lead.
//!
//! # Contract
//!
//! [`lead_when_elected`] runs once for each member, and alone begins a lead. For each term that the
//! member wins:
//!
//! 1. `Core::begin_lead` waits until the term's first entry is applied, and with it all that
//!    earlier leaders have committed. Only then are calls served, so no plan rests on an old
//!    namespace.
//! 2. The term's tasks run. [`propose`] and [`confirm`] serve its [`Leadership`], whose module says
//!    what answers wait for. Both name the term to Raft, so neither can succeed in a later one.
//! 3. When Raft's leader or term changes, the tasks are aborted, so each must be cancel-safe.
//!    `Core::end_lead` then fails the answers that still wait.
//!
//! Edits that were applied but not committed stay in the namespace, and no answer shows them. The
//! next leader either commits them, or its first entry has `Core::apply` take them back.
//!
//! Timers here decide only how soon a call fails or is tried again, never whether it succeeds.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use openraft::async_runtime::watch::WatchReceiver;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use openraft::vote::leader_id_std::CommittedLeaderId;
use openraft::{Instant as _, ReadPolicy, ServerState};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use verbline_protocol::{ErrorKind, FsError, FsResult};
use verbline_transfer::Peers;

use super::{Group, hand_over, roster};
use crate::core::Leadership;
use crate::log_entry::Edits;
use crate::{recovery, upkeep};

/// Leads in each term that this member wins. It ends only if this member must stop.
pub(super) async fn lead_when_elected(group: Arc<Group>) -> FsError {
    loop {
        let term = match group.await_change_of_term(None).await {
            Ok(term) => term.unwrap_or_default(),
            Err(failure) => return failure,
        };
        let outcome = tokio::select! {
            failure = lead(&group, term) => Err(failure),
            changed = group.await_change_of_term(Some(term)) => changed,
        };
        group.update_not_leader_reason();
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
    tasks.spawn(hand_over::leave_when_sick(Arc::clone(group), leadership));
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

/// Proposes one entry at a time, and each until it is committed, so the log has no gap.
async fn propose(group: Arc<Group>, leadership: Arc<Leadership>) -> Infallible {
    loop {
        let edits = leadership.next_edits().await;
        while !group.try_commit(edits.clone(), leadership.term).await {
            sleep(group.heartbeat() / 4).await;
        }
    }
}

/// Has a majority confirm the lead, once for all the answers that wait.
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
        leadership.confirm_round(round);
    }
}

/// Fails calls while a majority is silent. Raft keeps such a leader, in case the others come back,
/// but its callers had better look for another.
async fn watch_majority(group: Arc<Group>) -> Infallible {
    let limit = 2 * group.core.settings.group.election_timeout;
    let mut last_sole_voter = Instant::now();
    loop {
        sleep(group.heartbeat()).await;
        if group.voters().len() == 1 {
            last_sole_voter = Instant::now();
        }
        let heard = group.raft.as_leader().ok().and_then(|leader| leader.last_quorum_acked());
        let is_cut_off = last_sole_voter.elapsed() >= limit
            && heard.is_none_or(|heard| heard.elapsed() >= limit);
        group.core.note_trouble(
            is_cut_off.then(|| ErrorKind::NotLeader.because(group.lack_of_majority())),
        );
    }
}

impl Group {
    /// Waits until the term in which this member leads, if any, is no longer `known`.
    async fn await_change_of_term(&self, known: Option<u64>) -> FsResult<Option<u64>> {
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

    /// False if Raft has refused the edits, as it does while a majority is silent. If their fate is
    /// unknown, this never returns, and the end of the term aborts its caller.
    async fn try_commit(&self, edits: Edits, term: u64) -> bool {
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
}
