//! Carries out the namenode's orders. Each volume has its own backlog, so that one which hangs
//! holds up no other. Each order is about a replica here, which bounds them, and they end with their
//! registration.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::select_all;
use parking_lot::Mutex;
use verbline_protocol::{Block, BlockId, FsResult, Orders, Position, REPORT_PAGE, Replica, Report};

use crate::scanner::Scanner;
use crate::store::{Changes, Store, Taken};
use crate::waiting::Waiting;

pub(crate) struct Backlog {
    store: Arc<Store>,
    volumes: Vec<VolumeBacklog>,
    failed_copies: Mutex<Vec<BlockId>>,
    sound: Mutex<Vec<Block>>,
    changes: Changes,
    fence: Mutex<Fence>,
}

/// See [`Report::fenced_at`].
#[derive(Default)]
struct Fence {
    /// That of this namenode's last orders.
    epoch: u64,
    told: u64,
}

#[derive(Default)]
struct VolumeBacklog {
    cuts: Waiting<Cut>,
    checks: Waiting<Block>,
}

struct Cut {
    reported: Replica,
    block: Block,
    position: Position,
}

impl Backlog {
    pub fn new(store: &Arc<Store>) -> Self {
        Self {
            store: Arc::clone(store),
            volumes: (0..store.volume_count()).map(|_| VolumeBacklog::default()).collect(),
            failed_copies: Mutex::default(),
            sound: Mutex::default(),
            changes: store.watch_changes(),
            fence: Mutex::default(),
        }
    }

    /// Takes all of `orders` but the copies. The namenode hears by itself of a replica that is gone.
    pub fn add(&self, orders: &Orders) {
        let position = orders.position;
        self.store.learn(position);
        self.note_epoch(position.epoch);
        orders.report.iter().for_each(|&id| self.changes.note_dealt_with(id));
        orders.delete.iter().for_each(|&(id, stamp)| self.store.delete(id, stamp));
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

    /// The datanode takes no orders from before it any more.
    fn note_epoch(&self, epoch: u64) {
        let mut fence = self.fence.lock();
        if epoch > fence.epoch {
            self.changes.note_removals_in_hand();
            fence.epoch = epoch;
            self.changes.added.notify_one();
        }
    }

    pub async fn work(&self, scanner: &Scanner) -> Infallible {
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
                self.store.report(id);
            }
        }
    }

    async fn check_replicas(&self, volume: &VolumeBacklog, scanner: &Scanner) -> Infallible {
        loop {
            let (id, block) = volume.checks.next().await;
            if scanner.is_sound(block).await {
                self.sound.lock().push(block);
                self.changes.added.notify_one();
            } else {
                // This lets the namenode ask another datanode.
                self.store.report(id);
            }
        }
    }

    pub fn note_failed_copy(&self, block: BlockId) {
        self.failed_copies.lock().push(block);
        self.changes.added.notify_one();
    }

    /// Waits until there are outcomes or changes to tell of.
    pub async fn next_report(&self) -> FsResult<Report> {
        loop {
            if let Some(report) = self.take_report()? {
                return Ok(report);
            }
            self.changes.added.notified().await;
        }
    }

    fn take_report(&self) -> FsResult<Option<Report>> {
        let mut fence = self.fence.lock();
        let Taken { present, removed, is_all } = self.changes.take(REPORT_PAGE / 2)?;
        let is_news = is_all && fence.told < fence.epoch;
        if is_news {
            fence.told = fence.epoch;
        }
        let report = Report {
            present,
            removed,
            failed_copies: take_some(&mut self.failed_copies.lock(), REPORT_PAGE / 4),
            sound: take_some(&mut self.sound.lock(), REPORT_PAGE / 4),
            fenced_at: fence.told,
            ..Report::default()
        };
        Ok((is_news || report.items() > 0).then_some(report))
    }
}

fn take_some<T>(items: &mut Vec<T>, limit: usize) -> Vec<T> {
    items.split_off(items.len().saturating_sub(limit))
}
