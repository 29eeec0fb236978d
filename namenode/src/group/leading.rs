//! What a member does for as long as Raft has it lead.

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
use crate::entry::Edits;
use crate::{recovery, upkeep};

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
}
