//! Moves replicas for the balancer. A move is a copy, and then a trim of the source's replica by
//! the usual rules. So a block never has fewer good replicas for it, whatever fails in between.

use std::time::{Duration, Instant};

use verbline_protocol::{Block, BlockId, DatanodeId, ErrorKind, FsResult, Move, MoveOrders};

use super::block_set::BlockSet;
use super::move_batch::MoveBatch;
use super::{Cluster, DatanodeDescriptor};
use crate::namespace::Namespace;

/// A batch is about this many seconds of copying, so little goes on once the balancer has stopped.
const BATCH_SECONDS: u64 = 30;
const MOST_BLOCKS: usize = 1000;
/// After this, a batch is no longer waited for.
const BATCH_TIME: Duration = Duration::from_secs(900);

/// The search for the blocks of one batch. It is done a slice at a time.
pub(crate) struct MoveSelection {
    pub source: DatanodeId,
    target: DatanodeId,
    most_bytes: u64,
    bytes_per_second: u64,
    unseen: BlockSet,
    chosen: Vec<Block>,
    bytes: u64,
}

impl Cluster {
    fn at_address(&self, address: &str) -> FsResult<&DatanodeDescriptor> {
        let found = self.datanodes.values().find(|datanode| datanode.address.address == address);
        found.ok_or_else(|| {
            ErrorKind::NotFound.because(format_args!("no datanode is at {address:?}"))
        })
    }

    pub fn begin_move_selection(&self, asked: &Move) -> FsResult<MoveSelection> {
        self.safe_mode.check_off()?;
        let source = self.at_address(&asked.from)?;
        Ok(MoveSelection {
            source: source.address.id,
            target: self.at_address(&asked.to)?.address.id,
            most_bytes: asked.most_bytes,
            bytes_per_second: self.move_bandwidth.unwrap_or(asked.bytes_per_second).max(1),
            unseen: source.blocks.clone(),
            chosen: Vec::new(),
            bytes: 0,
        })
    }

    /// Does one slice. Returns whether the choice is complete.
    pub fn select_moves(
        &self,
        selection: &mut MoveSelection,
        namespace: &Namespace,
        now: Instant,
    ) -> bool {
        let enough =
            selection.bytes_per_second.saturating_mul(BATCH_SECONDS).min(selection.most_bytes);
        debug_assert!(
            selection.bytes <= selection.most_bytes,
            "more was chosen than was asked for"
        );
        for id in selection.unseen.take(MOST_BLOCKS) {
            if selection.bytes >= enough || selection.chosen.len() == MOST_BLOCKS {
                return true;
            }
            if let Some(block) =
                self.movable(id, selection.source, selection.target, namespace, now)
                && block.length <= selection.most_bytes - selection.bytes
            {
                selection.bytes += block.length;
                selection.chosen.push(block);
            }
        }
        selection.unseen.is_empty()
    }

    /// Only a block that needs no repair, and that ends up on no fewer hosts.
    fn movable(
        &self,
        id: BlockId,
        source: DatanodeId,
        target: DatanodeId,
        namespace: &Namespace,
        now: Instant,
    ) -> Option<Block> {
        let (block, file) = namespace.finished_block(id)?;
        let source = self.datanodes.get(&source).filter(|node| self.takes_replicas(node, now))?;
        let target = self.datanodes.get(&target).filter(|node| self.takes_replicas(node, now))?;
        let holders = self.staying_holders(block, now);
        let is_whole = holders.len() == file.replication.into() && !self.repairs.is_copying(id);
        let has_source = holders.iter().any(|holder| holder.address.id == source.address.id);
        let is_crowded =
            target.host != source.host && holders.iter().any(|holder| holder.host == target.host);
        let is_free = !target.blocks.contains(id)
            && !target.being_deleted.contains(&id)
            && target.usage.largest_room >= block.length;
        (is_whole && has_source && is_free && !is_crowded).then_some(block)
    }

    /// Returns the bytes that the source is now moving. It takes nothing new while either end is
    /// busy.
    pub fn begin_moves(&mut self, selection: MoveSelection, now: Instant) -> u64 {
        let MoveSelection { source, target, bytes_per_second, chosen, .. } = selection;
        let mut batches = self.datanodes.values().filter_map(|datanode| datanode.moving.as_ref());
        let is_target_busy = batches.any(|batch| batch.target == target);
        let Some(source) = self.datanodes.get_mut(&source) else { return 0 };
        if self.is_leading && !is_target_busy && !chosen.is_empty() {
            let batch =
                MoveBatch { target, bytes_per_second, blocks: chosen, is_sent: false, since: now };
            source.moving.get_or_insert(batch);
        }
        source.moving.as_ref().map_or(0, MoveBatch::bytes)
    }

    /// The moves that `source` is to be sent now, judged by the blocks as they are now.
    pub(super) fn take_moves(
        &mut self,
        source: DatanodeId,
        namespace: &Namespace,
        now: Instant,
    ) -> Option<MoveOrders> {
        let mut batch = self.datanodes.get_mut(&source)?.moving.take_if(|batch| !batch.is_sent)?;
        let target = self.datanodes.get(&batch.target)?.address.clone();
        batch.blocks.retain(|&block| {
            self.movable(block.id, source, target.id, namespace, now) == Some(block)
        });
        for &block in &batch.blocks {
            self.repairs.begin_copy(block, source, vec![target.id], now);
        }
        let orders = MoveOrders {
            blocks: batch.blocks.clone(),
            target,
            bytes_per_second: batch.bytes_per_second,
        };
        self.datanodes.get_mut(&source)?.moving = Some(MoveBatch { is_sent: true, ..batch });
        Some(orders)
    }

    /// Drops the moves that have ended, either way.
    pub(super) fn review_moves(&mut self, namespace: &Namespace, now: Instant) {
        let busy =
            self.datanodes.iter_mut().filter_map(|(&id, node)| Some((id, node.moving.take()?)));
        for (id, mut batch) in busy.collect::<Vec<_>>() {
            let Some(source) = self.datanodes.get(&id) else { continue };
            let has_excess = |block: Block| {
                let wanted =
                    namespace.finished_block(block.id).map(|(_, file)| file.replication.into());
                wanted.is_some_and(|wanted: usize| self.staying_holders(block, now).len() > wanted)
            };
            let is_sent = batch.is_sent;
            batch.blocks.retain(|&block| {
                !is_sent
                    || self.repairs.is_copying(block.id)
                    || source.being_deleted.contains(&block.id)
                    || source.blocks.contains(block.id) && has_excess(block)
            });
            let goes_on = !batch.blocks.is_empty()
                && self.takes_replicas(source, now)
                && now.saturating_duration_since(batch.since) < BATCH_TIME;
            if let Some(source) = self.datanodes.get_mut(&id).filter(|_| goes_on) {
                source.moving = Some(batch);
            }
        }
    }
}
