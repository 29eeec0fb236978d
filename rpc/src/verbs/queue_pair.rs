//! One reliable-connection queue pair: its states, and the buffers of its work requests.

use std::collections::VecDeque;
use std::net::Ipv6Addr;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::bindings::*;
use super::completion_queue::{CompletionQueue, missing};
use super::work::{Lane, Operation, Room, SendData, WorkId};
use super::{ProtectionDomain, VerbError, check, created, destroyed};

/// Inline sizes to ask for, largest first. No verb tells a device's limit.
const INLINE_SIZES: [u32; 3] = [220, 96, 48];
/// Soft-RoCE takes 7 to mean for ever.
const RETRY_COUNT: u8 = 6;
/// Work requests chained into one post.
const CHAIN_LENGTH: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Reset,
    Init,
    ReadyToReceive,
    ReadyToSend,
    /// Still sending, but only to finish a graceful close.
    Draining,
    Error,
    Closed,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Depths {
    pub sends: u16,
    pub receives: u16,
}

/// How to reach the peer's queue pairs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Destination {
    pub local_port: u8,
    pub lid: u16,
    pub service_level: u8,
    pub global_route: Option<GlobalRoute>,
    pub mtu: u16,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct GlobalRoute {
    pub local_gid_index: u8,
    pub gid: Ipv6Addr,
    pub traffic_class: u8,
}

pub(super) struct QueuePair {
    domain: Arc<ProtectionDomain>,
    completions: Arc<CompletionQueue>,
    raw: NonNull<ibv_qp>,
    lane: Lane,
    state: State,
    inline_limit: u32,
    sends: WorkQueue<(SendData, bool)>,
    receives: WorkQueue<(Room, ibv_sge)>,
    chain: Box<Chain>,
}

/// The requests of one post. They are zeroed once, and each post sets the same fields again.
#[derive(Default)]
struct Chain {
    elements: [ibv_sge; CHAIN_LENGTH],
    sends: [ibv_send_wr; CHAIN_LENGTH],
    receives: [ibv_recv_wr; CHAIN_LENGTH],
}

// SAFETY: a queue pair may be used from any thread.
unsafe impl Send for QueuePair {}
// SAFETY: `&self` reads only fields that never change.
unsafe impl Sync for QueuePair {}

/// Work requests, oldest first: those that the device has, then those still to be posted.
struct WorkQueue<T> {
    entries: VecDeque<T>,
    posted: usize,
    first_sequence: u32,
}

impl<T> WorkQueue<T> {
    fn new(depth: u16) -> Self {
        Self { entries: VecDeque::with_capacity(depth.into()), posted: 0, first_sequence: 0 }
    }

    fn unposted(&self) -> impl Iterator<Item = (u32, &T)> {
        let first = self.first_sequence.wrapping_add(self.posted as u32);
        (0..).map(move |step| first.wrapping_add(step)).zip(self.entries.range(self.posted..))
    }

    /// Releases the oldest entry, if the completion of request `sequence` covers it.
    fn release(&mut self, sequence: u32) -> Option<T> {
        if sequence.wrapping_sub(self.first_sequence) as usize >= self.posted {
            return None;
        }
        self.posted -= 1;
        self.first_sequence = self.first_sequence.wrapping_add(1);
        self.entries.pop_front()
    }
}

impl QueuePair {
    pub fn new(
        domain: &Arc<ProtectionDomain>,
        completions: &Arc<CompletionQueue>,
        lane: Lane,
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
        let inline_sizes = if lane == Lane::Messages { &INLINE_SIZES[..] } else { &[] };
        let (raw, inline_limit) = inline_sizes
            .iter()
            .find_map(|&size| create(size).ok())
            .map_or_else(|| create(0), Ok)?;
        domain.queue_pairs.fetch_add(1, Ordering::Relaxed);
        Ok(Self {
            domain: Arc::clone(domain),
            completions: Arc::clone(completions),
            raw,
            lane,
            state: State::Reset,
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

    pub fn note_state(&mut self, state: State) {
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
        state: State,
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
        self.modify("the queue pair's move to INIT", attributes, mask, State::Init)
    }

    /// Blocks while the kernel resolves the peer's address.
    pub fn move_to_ready_to_receive(
        &mut self,
        destination: &Destination,
        peer_number: u32,
        peer_sequence: u32,
    ) -> Result<(), VerbError> {
        let route = destination.global_route.as_ref().map(|route| ibv_global_route {
            dgid: ibv_gid { raw: route.gid.octets() },
            sgid_index: route.local_gid_index,
            traffic_class: route.traffic_class,
            hop_limit: 64,
            flow_label: 0,
        });
        let attributes = ibv_qp_attr {
            qp_state: IBV_QPS_RTR,
            path_mtu: (destination.mtu / 128).trailing_zeros(),
            dest_qp_num: peer_number,
            rq_psn: peer_sequence,
            min_rnr_timer: 12,
            ah_attr: ibv_ah_attr {
                is_global: route.is_some().into(),
                grh: route.unwrap_or_default(),
                dlid: destination.lid,
                sl: destination.service_level,
                port_num: destination.local_port,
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
        self.modify("the queue pair's move to RTR", attributes, mask, State::ReadyToReceive)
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
        self.modify("the queue pair's move to RTS", attributes, mask, State::ReadyToSend)
    }

    /// Stops the pair and flushes its work requests.
    pub fn move_to_error(&mut self) -> Result<(), VerbError> {
        let attributes = ibv_qp_attr { qp_state: IBV_QPS_ERR, ..Default::default() };
        self.modify("the queue pair's move to ERROR", attributes, 0, State::Error)
    }

    pub fn stage_send(&mut self, data: SendData, signalled: bool) {
        self.sends.entries.push_back((data, signalled));
    }

    #[inline]
    pub fn stage_receive(&mut self, room: Room) {
        let element = match &room {
            Room::Buffer(buffer) => buffer.element(0..buffer.len()),
            Room::Lent(key, claim) => key.element(claim.as_raw()),
        };
        self.receives.entries.push_back((room, element));
    }

    pub fn post_receives(&mut self) -> Result<(), VerbError> {
        while self.receives.posted < self.receives.entries.len() {
            let Chain { elements, receives: requests, .. } = &mut *self.chain;
            let mut count = 0;
            for (sequence, (_, element)) in self.receives.unposted().take(CHAIN_LENGTH) {
                elements[count] = *element;
                requests[count].wr_id =
                    WorkId { lane: self.lane, operation: Operation::Receive, sequence }.into();
                requests[count].num_sge = 1;
                count += 1;
            }
            let post = self
                .domain
                .context
                .operations()
                .post_recv
                .ok_or_else(|| missing("ibv_post_recv"))?;
            self.receives.posted += count;
            let (first, elements) = (requests.as_mut_ptr(), elements.as_mut_ptr());
            // SAFETY: `count` is within both arrays, which outlive the call. The buffers stay
            // in `self.receives` until their completions, even if the post fails half-way.
            check("ibv_post_recv", unsafe {
                for index in 0..count {
                    (*first.add(index)).sg_list = elements.add(index);
                    (*first.add(index)).next =
                        if index + 1 < count { first.add(index + 1) } else { ptr::null_mut() };
                }
                post(self.raw.as_ptr(), first, &mut ptr::null_mut())
            })?;
        }
        Ok(())
    }

    #[inline]
    pub fn has_staged_sends(&self) -> bool {
        self.sends.posted < self.sends.entries.len()
    }

    pub fn post_sends(&mut self) -> Result<(), VerbError> {
        while self.has_staged_sends() {
            let Chain { elements, sends: requests, .. } = &mut *self.chain;
            let mut count = 0;
            for (sequence, (data, signalled)) in self.sends.unposted().take(CHAIN_LENGTH) {
                let element = match data {
                    SendData::Owned(buffer, length) => buffer.element(0..*length),
                    SendData::Shared(key, bytes) => key.element(&raw const **bytes),
                    SendData::Empty => ibv_sge::default(),
                };
                let inline = (1..=self.inline_limit).contains(&element.length);
                let request = &mut requests[count];
                request.wr_id =
                    WorkId { lane: self.lane, operation: Operation::Send, sequence }.into();
                request.opcode = IBV_WR_SEND;
                // Some cards read an element of length 0 as 2 GiB, so an empty send has none.
                request.num_sge = (element.length > 0).into();
                request.send_flags = if *signalled { IBV_SEND_SIGNALED } else { 0 }
                    | if inline { IBV_SEND_INLINE } else { 0 };
                elements[count] = element;
                count += 1;
            }
            let post = self
                .domain
                .context
                .operations()
                .post_send
                .ok_or_else(|| missing("ibv_post_send"))?;
            self.sends.posted += count;
            let (first, elements) = (requests.as_mut_ptr(), elements.as_mut_ptr());
            // SAFETY: as in `post_receives`, with the buffers in `self.sends`.
            check("ibv_post_send", unsafe {
                for index in 0..count {
                    (*first.add(index)).sg_list = elements.add(index);
                    (*first.add(index)).next =
                        if index + 1 < count { first.add(index + 1) } else { ptr::null_mut() };
                }
                post(self.raw.as_ptr(), first, &mut ptr::null_mut())
            })?;
        }
        Ok(())
    }

    /// The oldest send that the successful completion of send `sequence` covers. Sends
    /// complete in order, so one completion covers the unsignalled sends before it.
    pub fn release_send(&mut self, sequence: u32) -> Option<SendData> {
        self.sends.release(sequence).map(|(data, _)| data)
    }

    pub fn release_receive(&mut self, sequence: u32) -> Option<Room> {
        self.receives.release(sequence).map(|(room, _)| room)
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        self.note_state(State::Closed);
        // SAFETY: the pair is destroyed once, before its buffers are dropped.
        if destroyed("ibv_destroy_qp", unsafe {
            (self.domain.context.library.ibv_destroy_qp)(self.raw.as_ptr())
        }) {
            self.domain.queue_pairs.fetch_sub(1, Ordering::Relaxed);
        } else {
            let buffers = (
                std::mem::take(&mut self.sends.entries),
                std::mem::take(&mut self.receives.entries),
            );
            std::mem::forget((buffers, Arc::clone(&self.completions), Arc::clone(&self.domain)));
        }
    }
}
