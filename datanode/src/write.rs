//! One replica's owner: the task that applies its packets in offset order.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use verbline_protocol::{
    Block, ErrorKind, FsError, FsResult, Packet, Position, Replica, ReplicaState, WRITE_IDLE_LIMIT,
    checksum,
};

use crate::replica_file::ReplicaFile;
use crate::store::Store;
use crate::{disk_failure, on_disk};

/// A checked packet, and where to say that it and everything before it is written.
pub(crate) type Delivery = (Packet, oneshot::Sender<FsResult<()>>);

pub(crate) struct Owner {
    pub store: Arc<Store>,
    pub file: Arc<ReplicaFile>,
    /// With the length written so far.
    pub block: Block,
    /// From the namenode's grant.
    pub position: Position,
    /// The length that a copy must have; `None` for a new block.
    pub copy_length: Option<u64>,
}

impl Owner {
    /// Runs until the last packet, a failure, `stop`, or the writer's silence. Returns whether
    /// the replica is finalised.
    pub async fn run(
        mut self,
        mut packets: mpsc::Receiver<Delivery>,
        stop: CancellationToken,
    ) -> bool {
        // By offset, then arrival. The window bounds it.
        let mut early = BTreeMap::new();
        let outcome = self.apply_packets(&mut packets, &mut early, &stop).await;
        let state = if outcome.is_ok() { ReplicaState::Finalized } else { ReplicaState::Writing };
        if outcome.is_ok() || self.copy_length.is_none() {
            self.store.release(Replica { block: self.block, state });
        } else {
            let (store, file, id) =
                (Arc::clone(&self.store), Arc::clone(&self.file), self.block.id);
            if let Err(error) =
                on_disk(move || store.discard_copy(&file, id).map_err(disk_failure)).await
            {
                tracing::warn!("{error}");
            }
        }

        let cause = match outcome {
            Ok(last) => {
                // Only now can the replica be read, so only now is it acknowledged.
                let _ = last.send(Ok(()));
                ErrorKind::InvalidArgument
                    .because(format_args!("{} ended before this packet", self.block.id))
            }
            Err(cause) => {
                tracing::warn!(
                    "the write of {} ended unfinished at {} bytes: {cause}",
                    self.block.id,
                    self.block.length
                );
                cause
            }
        };
        packets.close();
        for (_, reply) in early.into_values().chain(std::iter::from_fn(|| packets.try_recv().ok()))
        {
            // Its caller may have given up.
            let _ = reply.send(Err(cause.clone()));
        }
        state == ReplicaState::Finalized
    }

    /// Returns where to acknowledge the last packet.
    async fn apply_packets(
        &mut self,
        packets: &mut mpsc::Receiver<Delivery>,
        early: &mut BTreeMap<(u64, u64), Delivery>,
        stop: &CancellationToken,
    ) -> FsResult<oneshot::Sender<FsResult<()>>> {
        for arrival in 0.. {
            let Some(Ok(Some(delivery))) = stop
                .run_until_cancelled(tokio::time::timeout(WRITE_IDLE_LIMIT, packets.recv()))
                .await
            else {
                break;
            };
            early.insert((delivery.0.offset, arrival), delivery);
            while let Some(next) =
                early.first_entry().filter(|next| next.key().0 <= self.block.length)
            {
                let (packet, reply) = next.remove();
                match self.apply(&packet).await {
                    Ok(()) if packet.last => return Ok(reply),
                    result => {
                        let _ = reply.send(result.clone());
                        result?;
                    }
                }
            }
        }
        Err(ended(if stop.is_cancelled() { "it was stopped" } else { "its writer fell silent" }))
    }

    async fn apply(&mut self, packet: &Packet) -> FsResult<()> {
        let (offset, chunks) = (self.block.length, packet.chunks.clone());
        let end = packet.offset + chunks.data.len() as u64;
        if packet.last && (end < offset || self.copy_length.is_some_and(|length| length != end)) {
            return Err(ErrorKind::InvalidArgument.because(format_args!(
                "{} cannot end at {end}: it has {offset} bytes",
                self.block.id
            )));
        }
        // A repeated packet brings bytes that are here already.
        let known = chunks.data.len().min((offset - packet.offset) as usize);
        let block = Block { length: end.max(offset), ..self.block };
        let (store, file, position) =
            (Arc::clone(&self.store), Arc::clone(&self.file), self.position);
        let (sync, last) = (packet.sync, packet.last);
        // A copy lets the namenode delete another replica, so it is always synced.
        let sync_last = store.sync_on_close || self.copy_length.is_some();
        let work = move || {
            file.write(
                offset,
                &chunks.data[known..],
                &chunks.checksums[checksum::size_for(known)..],
            )?;
            if sync || (last && sync_last) {
                store.identity.witness(position)?;
            }
            if sync {
                store.sync(&file)?;
            }
            if last { store.finalize(&file, block, sync_last) } else { Ok(()) }
        };
        on_disk(move || work().map_err(disk_failure)).await?;
        self.block = block;
        Ok(())
    }
}

pub(crate) fn ended(why: &str) -> FsError {
    ErrorKind::Unavailable.because(format_args!("the write has ended: {why}"))
}
