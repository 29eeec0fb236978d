//! Carries out one namenode's orders, and gathers their outcomes for its reports. Each volume has
//! its own backlog, so that one which hangs holds up no other.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::select_all;
use parking_lot::Mutex;
use verbline_protocol::{
    Block, BlockId, BlockReport, FsResult, JournalPosition, Orders, REPORT_PAGE, Replica,
};

use crate::block_queue::BlockQueue;
use crate::scanner::Scanner;
use crate::store::{ChangeBatch, Changes, Store};

/// The orders of one registration, which end with it. Each is about a replica here, so there are no
/// more of them than replicas.
pub(crate) struct Backlog {
    store: Arc<Store>,
    volumes: Vec<VolumeBacklog>,
    failed_copies: Mutex<Vec<BlockId>>,
    /// The replicas that have passed a check which the namenode has asked for.
    sound: Mutex<Vec<Block>>,
    changes: Changes,
    fenced: Mutex<FencedEpoch>,
}

/// See [`BlockReport::fenced_at`].
#[derive(Default)]
struct FencedEpoch {
    /// That of this namenode's last orders.
    epoch: u64,
    /// What reports say. It catches up with `epoch` once all earlier changes have been reported.
    reported: u64,
}

#[derive(Default)]
struct VolumeBacklog {
    cuts: BlockQueue<Cut>,
    checks: BlockQueue<Block>,
}

struct Cut {
    reported: Replica,
    block: Block,
    position: JournalPosition,
}

impl Backlog {
    pub fn new(store: &Arc<Store>) -> Self {
        Self {
            store: Arc::clone(store),
            volumes: (0..store.volume_count()).map(|_| VolumeBacklog::default()).collect(),
            failed_copies: Mutex::default(),
            sound: Mutex::default(),
            changes: store.watch_changes(),
            fenced: Mutex::default(),
        }
    }

    /// Accepts all of `orders` but the copies. One about a replica that is gone is dropped, since
    /// that loss is reported anyway.
    pub fn add(&self, orders: &Orders) {
        let position = orders.position;
        self.store.note_position(position);
        self.note_epoch(position.epoch);
        for &id in &orders.report {
            self.changes.note_dealt_with(id);
        }
        for &(id, stamp) in &orders.delete {
            self.store.delete(id, stamp);
        }
        for &(reported, block) in &orders.cut {
            if let Some(volume) = self.store.volume_of(block.id) {
                self.volumes[volume].cuts.add(block.id, Cut { reported, block, position });
            }
        }
        for &block in &orders.check {
            if let Some(volume) = self.store.volume_of(block.id) {
                self.volumes[volume].checks.add(block.id, block);
            }
        }
    }

    /// The datanode takes no orders from before `epoch` any more. The deletions that it has
    /// accepted from then are reported before it says so.
    fn note_epoch(&self, epoch: u64) {
        let mut fenced = self.fenced.lock();
        if epoch > fenced.epoch {
            self.changes.note_pending_removals();
            fenced.epoch = epoch;
            self.changes.added.notify_one();
        }
    }

    pub async fn carry_out(&self, scanner: &Scanner) -> Infallible {
        let of_volumes = self.volumes.iter().map(|volume| {
            Box::pin(async move {
                tokio::select! {
                    never = self.cut_replicas(volume) => never,
                    never = self.check_replicas(volume, scanner) => never,
                }
            })
        });
        select_all(of_volumes).await.0
    }

    async fn cut_replicas(&self, volume: &VolumeBacklog) -> Infallible {
        loop {
            let (id, Cut { reported, block, position }) = volume.cuts.next().await;
            if let Err(error) = self.store.cut(reported, block, position).await {
                tracing::warn!("cannot cut {id}: {error}");
                self.store.queue_report(id);
            }
        }
    }

    async fn check_replicas(&self, volume: &VolumeBacklog, scanner: &Scanner) -> Infallible {
        loop {
            let (id, block) = volume.checks.next().await;
            if scanner.verify(block).await {
                self.sound.lock().push(block);
                self.changes.added.notify_one();
            } else {
                // This lets the namenode ask another datanode.
                self.store.queue_report(id);
            }
        }
    }

    pub fn note_failed_copy(&self, block: BlockId) {
        self.failed_copies.lock().push(block);
        self.changes.added.notify_one();
    }

    /// Waits until there are outcomes or changes to tell of.
    pub async fn next_report(&self) -> FsResult<BlockReport> {
        loop {
            if let Some(report) = self.take_report()? {
                return Ok(report);
            }
            self.changes.added.notified().await;
        }
    }

    fn take_report(&self) -> FsResult<Option<BlockReport>> {
        let mut fenced = self.fenced.lock();
        let ChangeBatch { present, removed, is_all } = self.changes.take(REPORT_PAGE / 2)?;
        let has_fence_moved = is_all && fenced.reported < fenced.epoch;
        if has_fence_moved {
            fenced.reported = fenced.epoch;
        }
        let report = BlockReport {
            present,
            removed,
            failed_copies: take_some(&mut self.failed_copies.lock(), REPORT_PAGE / 4),
            sound: take_some(&mut self.sound.lock(), REPORT_PAGE / 4),
            fenced_at: fenced.reported,
            ..BlockReport::default()
        };
        Ok((has_fence_moved || report.items() > 0).then_some(report))
    }
}

fn take_some<T>(items: &mut Vec<T>, limit: usize) -> Vec<T> {
    items.split_off(items.len().saturating_sub(limit))
}
