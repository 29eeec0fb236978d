//! Chooses the pipeline for a new block.

use std::net::IpAddr;
use std::time::Instant;

use verbline_protocol::{Block, DatanodeAddress, DatanodeId, ErrorKind, FsResult, Health};

use super::{Cluster, DatanodeDescriptor};
use crate::namespace::File;

/// Datanodes named in the error for a block that cannot be placed.
const MAX_REASONS: usize = 20;

/// Picks up to `count` of `usable`: one that `is_home` if there are no `holders` yet, and then
/// on hosts that have no replica. The chance of each goes by its free space.
pub(super) fn spread(
    usable: Vec<&DatanodeDescriptor>,
    count: usize,
    holders: &[&DatanodeDescriptor],
    is_home: impl Fn(&DatanodeDescriptor) -> bool,
) -> Vec<DatanodeAddress> {
    // Sorting by exponential draws, each at the rate of its weight, is a weighted shuffle.
    let draw = |datanode: &DatanodeDescriptor| {
        -(1.0 - fastrand::f64()).ln() / datanode.usage.remaining.max(1) as f64
    };
    let mut usable: Vec<_> =
        usable.into_iter().map(|datanode| (draw(datanode), datanode)).collect();
    usable.sort_by(|left, right| left.0.total_cmp(&right.0));
    let mut chosen = holders.to_vec();
    while chosen.len() < holders.len() + count && !usable.is_empty() {
        let preferred = usable.iter().position(|(_, datanode)| match chosen.as_slice() {
            [] => is_home(datanode),
            chosen => chosen.iter().all(|other| other.host != datanode.host),
        });
        chosen.push(usable.remove(preferred.unwrap_or(0)).1);
    }
    chosen[holders.len()..].iter().map(|datanode| datanode.address.clone()).collect()
}

impl Cluster {
    /// Up to `replication` datanodes: one on the writer's host first, then on as many hosts as
    /// there are.
    pub fn choose_pipeline(
        &self,
        replication: u16,
        block_size: u64,
        writer: IpAddr,
        excluded: &[DatanodeId],
        now: Instant,
    ) -> FsResult<Vec<DatanodeAddress>> {
        let objection =
            |datanode: &DatanodeDescriptor| self.objection(datanode, block_size, excluded, now);
        let mut usable: Vec<_> =
            self.datanodes.values().filter(|datanode| objection(datanode).is_none()).collect();
        if usable.len() < self.settings.min_replication {
            // One that is stopping may still be finishing its uploads, which need blocks.
            usable.extend(self.datanodes.values().filter(|datanode| {
                datanode.is_stopping
                    && !self.is_retiring(datanode)
                    && now.saturating_duration_since(datanode.contact.time)
                        < self.settings.return_time
                    && datanode.usage.largest_room >= block_size
                    && !excluded.contains(&datanode.address.id)
            }));
        }
        // Just after a restart, a short pipeline would leave a block with fewer replicas for
        // nothing.
        let wanted =
            if self.has_issued_blocks { replication.into() } else { self.settings.min_replication };
        let must_wait = usable.len() < wanted && self.is_gathering(now);
        if must_wait || usable.len() < self.settings.min_replication {
            let mut text = format!(
                "a block needs at least {} of the {} registered datanodes, but {} can take it",
                if must_wait { wanted } else { self.settings.min_replication },
                self.datanodes.len(),
                usable.len()
            );
            let reasons = self.datanodes.values().filter_map(|datanode| {
                Some(format!("\n  {}: {}", datanode.address.address, objection(datanode)?))
            });
            text.extend(reasons.take(MAX_REASONS));
            let is_late = |datanode: &DatanodeDescriptor| {
                let health = datanode.health(&self.settings, now);
                (health == Health::Stale || health == Health::Live && datanode.has_no_volume())
                    && !excluded.contains(&datanode.address.id)
                    && !self.is_retiring(datanode)
            };
            let is_transient = must_wait || self.datanodes.values().any(is_late);
            let kind = if is_transient { ErrorKind::RetryLater } else { ErrorKind::NoSpace };
            return Err(kind.because(text));
        }

        // One that has missed heartbeats may have crashed, and few of Hadoop's clients try another.
        let is_punctual = |datanode: &&DatanodeDescriptor| {
            now.saturating_duration_since(datanode.contact.time) < self.settings.return_time
        };
        if usable.iter().copied().filter(is_punctual).count() >= replication.into() {
            usable.retain(is_punctual);
        }
        let is_at_writer = |datanode: &DatanodeDescriptor| datanode.contact.source == writer;
        Ok(spread(usable, replication.into(), &[], is_at_writer))
    }

    /// Why `datanode` cannot take a new block, if it cannot.
    fn objection(
        &self,
        datanode: &DatanodeDescriptor,
        block_size: u64,
        excluded: &[DatanodeId],
        now: Instant,
    ) -> Option<String> {
        if excluded.contains(&datanode.address.id) {
            return Some("the writer could not use it".to_owned());
        }
        if self.is_retiring(datanode) {
            return Some("it is in dfs.hosts.exclude".to_owned());
        }
        let free = datanode.usage.largest_room;
        Some(match datanode.health(&self.settings, now) {
            Health::Live if free >= block_size => return None,
            Health::Live if datanode.has_no_volume() => "none of its volumes answers".to_owned(),
            Health::Live => format!("it has {free} bytes free, and a block needs {block_size}"),
            _ if datanode.is_stopping => "it has said that it is stopping".to_owned(),
            Health::Joining => "it is still reporting its replicas".to_owned(),
            _ => format!("it has been silent for {} s", (now - datanode.contact.time).as_secs()),
        })
    }

    /// The holders through which a file's `last` block can grow. Appending makes all other replicas
    /// stale, so a block that is short of live ones is left alone.
    pub fn pipeline_to_append(
        &self,
        last: Block,
        file: &File,
        now: Instant,
    ) -> Option<Vec<DatanodeId>> {
        let holders = self.staying_holders(last, now);
        let with_room = holders.iter().filter(|holder| {
            holder.usage.largest_room >= file.block_size.saturating_sub(last.length)
        });
        let pipeline: Vec<_> =
            with_room.take(file.replication.into()).map(|holder| holder.address.id).collect();
        (pipeline.len() >= self.settings.min_replication.max(file.replication.into()))
            .then_some(pipeline)
    }

    pub fn min_replication(&self) -> usize {
        self.settings.min_replication
    }
}
