//! One reliable-connection queue pair: its states, and the buffers of its work requests.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::bindings::*;
use super::completion_queue::{CompletionQueue, missing};
use super::path::PathAttributes;
use super::work::{Operation, QueuePairKind, ReceiveBuffer, SendData, Signalling, WorkId};
use super::work_queue::{RequestChain, WorkQueue, post_chain};
use super::{ProtectionDomain, VerbError, check, created, destroyed};

/// Inline sizes to ask for, largest first. No verb tells a device's limit.
const INLINE_SIZES: [u32; 3] = [220, 96, 48];
/// How often the card resends a packet. Not the maximum of 7, which Soft-RoCE takes for endless.
const RETRY_COUNT: u8 = 6;

/// Only for the trace log. The card keeps the true state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum QueuePairState {
    Reset,
    Init,
    ReadyToReceive,
    ReadyToSend,
    /// Still sending, but only to finish a graceful close.
    Draining,
    Error,
    Closed,
}

/// How many work requests a queue pair can have outstanding.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Depths {
    pub sends: u16,
    pub receives: u16,
}

pub(super) struct QueuePair {
    domain: Arc<ProtectionDomain>,
    completions: Arc<CompletionQueue>,
    raw: NonNull<ibv_qp>,
    kind: QueuePairKind,
    state: QueuePairState,
    inline_limit: u32,
    sends: WorkQueue<(SendData, Signalling)>,
    receives: WorkQueue<(ReceiveBuffer, ibv_sge)>,
    chain: Box<RequestChain>,
}

// SAFETY: a queue pair may be used from any thread.
unsafe impl Send for QueuePair {}
// SAFETY: `&self` reads only fields that never change.
unsafe impl Sync for QueuePair {}

impl QueuePair {
    pub fn new(
        domain: &Arc<ProtectionDomain>,
        completions: &Arc<CompletionQueue>,
        kind: QueuePairKind,
        depths: Depths,
    ) -> Result<Self, VerbError> {
        let create = |inline_size| {
            let mut attributes = ibv_qp_init_attr {
                send_cq: completions.raw.as_ptr(),
                recv_cq: completions.raw.as_ptr(),
                qp_type: IBV_QPT_RC,
                cap: ibv_qp_cap {
                    max_send_wr: depths.sends.into(),
                    max_recv_wr: depths.receives.into(),
                    max_send_sge: 1,
                    max_recv_sge: 1,
                    max_inline_data: inline_size,
                },
                ..Default::default()
            };
            // SAFETY: the domain and the completion queue are live, and the pair holds both.
            let raw = unsafe {
                (domain.context.library.ibv_create_qp)(domain.raw.as_ptr(), &mut attributes)
            };
            created("ibv_create_qp", raw).map(|raw| (raw, attributes.cap.max_inline_data))
        };
        let inline_sizes = if kind == QueuePairKind::Messages { &INLINE_SIZES[..] } else { &[] };
        let (raw, inline_limit) = inline_sizes
            .iter()
            .find_map(|&size| create(size).ok())
            .map_or_else(|| create(0), Ok)?;
        domain.queue_pairs.fetch_add(1, Ordering::Relaxed);
        Ok(Self {
            domain: Arc::clone(domain),
            completions: Arc::clone(completions),
            raw,
            kind,
            state: QueuePairState::Reset,
            inline_limit,
            sends: WorkQueue::new(depths.sends),
            receives: WorkQueue::new(depths.receives),
            chain: Box::default(),
        })
    }

    pub fn number(&self) -> u32 {
        // SAFETY: the pair is live and this field never changes.
        unsafe { (*self.raw.as_ptr()).qp_num }
    }

    pub fn note_state(&mut self, state: QueuePairState) {
        if self.state != state {
            tracing::trace!(queue_pair = self.number(), from = ?self.state, to = ?state, "queue pair changes state");
            self.state = state;
        }
    }

    fn modify(
        &mut self,
        verb: &'static str,
        mut attributes: ibv_qp_attr,
        mask: u32,
        state: QueuePairState,
    ) -> Result<(), VerbError> {
        let mask = (mask | IBV_QP_STATE).cast_signed();
        // SAFETY: the pair is live and `attributes` has the header's layout.
        check(verb, unsafe {
            (self.domain.context.library.ibv_modify_qp)(self.raw.as_ptr(), &mut attributes, mask)
        })?;
        self.note_state(state);
        Ok(())
    }

    /// Binds the pair to a port. No remote reads or writes are ever allowed.
    pub fn move_to_init(&mut self, port: u8, partition_index: u16) -> Result<(), VerbError> {
        let attributes = ibv_qp_attr {
            qp_state: IBV_QPS_INIT,
            port_num: port,
            pkey_index: partition_index,
            ..Default::default()
        };
        let mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
        self.modify("the queue pair's move to INIT", attributes, mask, QueuePairState::Init)
    }

    /// Blocks while the kernel resolves the peer's address.
    pub fn move_to_ready_to_receive(
        &mut self,
        path: &PathAttributes,
        peer_number: u32,
        peer_sequence: u32,
    ) -> Result<(), VerbError> {
        let route = path.global_route.as_ref().map(|route| ibv_global_route {
            dgid: ibv_gid { raw: route.gid.octets() },
            sgid_index: route.local_gid_index,
            traffic_class: route.traffic_class,
            hop_limit: 64,
            flow_label: 0,
        });
        let attributes = ibv_qp_attr {
            qp_state: IBV_QPS_RTR,
            path_mtu: (path.mtu / 128).trailing_zeros(),
            dest_qp_num: peer_number,
            rq_psn: peer_sequence,
            min_rnr_timer: 12,
            ah_attr: ibv_ah_attr {
                is_global: route.is_some().into(),
                grh: route.unwrap_or_default(),
                dlid: path.lid,
                sl: path.service_level,
                port_num: path.local_port,
                ..Default::default()
            },
            ..Default::default()
        };
        let mask = IBV_QP_AV
            | IBV_QP_PATH_MTU
            | IBV_QP_DEST_QPN
            | IBV_QP_RQ_PSN
            | IBV_QP_MAX_DEST_RD_ATOMIC
            | IBV_QP_MIN_RNR_TIMER;
        self.modify(
            "the queue pair's move to RTR",
            attributes,
            mask,
            QueuePairState::ReadyToReceive,
        )
    }

    /// `rnr_retry` stays 0, so that a fault in the credit accounting is loud.
    pub fn move_to_ready_to_send(
        &mut self,
        first_sequence: u32,
        timeout: u8,
    ) -> Result<(), VerbError> {
        let attributes = ibv_qp_attr {
            qp_state: IBV_QPS_RTS,
            sq_psn: first_sequence,
            timeout,
            retry_cnt: RETRY_COUNT,
            ..Default::default()
        };
        let mask = IBV_QP_SQ_PSN
            | IBV_QP_TIMEOUT
            | IBV_QP_RETRY_CNT
            | IBV_QP_RNR_RETRY
            | IBV_QP_MAX_QP_RD_ATOMIC;
        self.modify("the queue pair's move to RTS", attributes, mask, QueuePairState::ReadyToSend)
    }

    /// Stops the pair and flushes its work requests.
    pub fn move_to_error(&mut self) -> Result<(), VerbError> {
        let attributes = ibv_qp_attr { qp_state: IBV_QPS_ERR, ..Default::default() };
        self.modify("the queue pair's move to ERROR", attributes, 0, QueuePairState::Error)
    }

    pub fn stage_send(&mut self, data: SendData, signalling: Signalling) {
        self.sends.stage((data, signalling));
    }

    #[inline]
    pub fn stage_receive(&mut self, target: ReceiveBuffer) {
        let element = match &target {
            ReceiveBuffer::Owned(buffer) => buffer.element(0..buffer.len()),
            ReceiveBuffer::Region(key, claim) => key.element(claim.as_raw()),
        };
        self.receives.stage((target, element));
    }

    pub fn post_receives(&mut self) -> Result<(), VerbError> {
        while self.receives.has_staged() {
            let RequestChain { elements, receives: requests, .. } = &mut *self.chain;
            let mut count = 0;
            for (sequence, (_, element)) in self.receives.next_chain() {
                elements[count] = *element;
                requests[count].wr_id =
                    WorkId { kind: self.kind, operation: Operation::Receive, sequence }.into();
                requests[count].num_sge = 1;
                count += 1;
            }
            let operations = self.domain.context.operations();
            let post = operations.post_recv.ok_or_else(|| missing("ibv_post_recv"))?;
            self.receives.mark_posted(count);
            // SAFETY: the pair is live, and `self.receives` has the buffers until they complete.
            let status = unsafe { post_chain(post, self.raw, &mut requests[..count], elements) };
            check("ibv_post_recv", status)?;
        }
        Ok(())
    }

    #[inline]
    pub fn has_staged_sends(&self) -> bool {
        self.sends.has_staged()
    }

    pub fn post_sends(&mut self) -> Result<(), VerbError> {
        while self.sends.has_staged() {
            let RequestChain { elements, sends: requests, .. } = &mut *self.chain;
            let mut count = 0;
            for (sequence, (data, signalling)) in self.sends.next_chain() {
                let element = match data {
                    SendData::Owned(buffer, length) => buffer.element(0..*length),
                    SendData::Shared(key, bytes) => key.element(&raw const **bytes),
                    SendData::Empty => ibv_sge::default(),
                };
                let is_inline = (1..=self.inline_limit).contains(&element.length);
                let is_signalled = *signalling == Signalling::Signalled;
                let request = &mut requests[count];
                request.wr_id =
                    WorkId { kind: self.kind, operation: Operation::Send, sequence }.into();
                request.opcode = IBV_WR_SEND;
                // Some cards read an element of length 0 as 2 GiB, so an empty send has none.
                request.num_sge = (element.length > 0).into();
                request.send_flags = if is_signalled { IBV_SEND_SIGNALED } else { 0 }
                    | if is_inline { IBV_SEND_INLINE } else { 0 };
                elements[count] = element;
                count += 1;
            }
            let operations = self.domain.context.operations();
            let post = operations.post_send.ok_or_else(|| missing("ibv_post_send"))?;
            self.sends.mark_posted(count);
            // SAFETY: the pair is live, and `self.sends` has the bytes until they complete.
            let status = unsafe { post_chain(post, self.raw, &mut requests[..count], elements) };
            check("ibv_post_send", status)?;
        }
        Ok(())
    }

    /// The oldest send that the successful completion of send `sequence` covers. Sends
    /// complete in order, so one completion covers the unsignalled sends before it.
    pub fn release_send(&mut self, sequence: u32) -> Option<SendData> {
        self.sends.release(sequence).map(|(data, _)| data)
    }

    pub fn release_receive(&mut self, sequence: u32) -> Option<ReceiveBuffer> {
        self.receives.release(sequence).map(|(target, _)| target)
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        self.note_state(QueuePairState::Closed);
        // SAFETY: the pair is destroyed once, before its buffers are dropped.
        if destroyed("ibv_destroy_qp", unsafe {
            (self.domain.context.library.ibv_destroy_qp)(self.raw.as_ptr())
        }) {
            self.domain.queue_pairs.fetch_sub(1, Ordering::Relaxed);
        } else {
            self.sends.leak();
            self.receives.leak();
            std::mem::forget(Arc::clone(&self.completions));
            std::mem::forget(Arc::clone(&self.domain));
        }
    }
}
