//! One replica's owner: applies its packets in offset order.

use std::collections::BTreeMap;

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use verbline_protocol::{ErrorKind, FsError, FsResult, Packet, WRITE_IDLE_LIMIT};

use crate::store::Writer;

/// A checked packet, and where to say that it and everything before it is written. Dropping the
/// sender says that the write has ended.
pub(crate) type Delivery = (Packet, oneshot::Sender<()>);

pub(crate) struct Owner {
    packets: mpsc::Receiver<Delivery>,
    /// By offset, then arrival. The window bounds it.
    early: BTreeMap<(u64, u64), Delivery>,
    arrivals: u64,
}

/// An end that is no fault of this datanode.
pub(crate) fn ended(why: &str) -> FsError {
    ErrorKind::WriteEnded.because(format_args!("the write has ended: {why}"))
}

impl Owner {
    pub fn new(packets: mpsc::Receiver<Delivery>) -> Self {
        Self { packets, early: BTreeMap::new(), arrivals: 0 }
    }

    /// Runs until the last packet, a failure, `stop`, or the writer's silence, and lets go of the
    /// replica. Packets that it has not acknowledged wait until this owner is dropped.
    pub async fn run(&mut self, mut replica: Writer, stop: &CancellationToken) -> FsResult<()> {
        while let Some(Some((key, packet))) =
            stop.run_until_cancelled(self.next(replica.stored().length)).await
        {
            let rest = replica.write(packet).await?;
            if let Some((_, reply)) = self.early.remove(&key) {
                // Its caller may have given up.
                let _ = reply.send(());
            }
            match rest {
                Some(rest) => replica = rest,
                None => return Ok(()),
            }
        }
        replica.close().await?;
        Err(ended(if stop.is_cancelled() { "it was stopped" } else { "its writer fell silent" }))
    }

    /// The first packet that leaves no gap after `stored` bytes.
    async fn next(&mut self, stored: u64) -> Option<((u64, u64), Packet)> {
        loop {
            if let Some((&key, (packet, _))) =
                self.early.first_key_value().filter(|(key, _)| key.0 <= stored)
            {
                return Some((key, packet.clone()));
            }
            let delivery =
                tokio::time::timeout(WRITE_IDLE_LIMIT, self.packets.recv()).await.ok()??;
            self.arrivals += 1;
            self.early.insert((delivery.0.after.length, self.arrivals), delivery);
        }
    }
}
