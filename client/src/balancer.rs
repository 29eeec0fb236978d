//! Evens out how full the datanodes are, in rounds. The namenode does the moving, and keeps each
//! block safe meanwhile; this only pairs full datanodes with empty ones. It keeps no state between
//! rounds.
#![allow(
    clippy::exhaustive_structs,
    clippy::missing_errors_doc,
    missing_debug_implementations,
    reason = "it is no stable API"
)]

use std::time::Duration;

use tokio::time::{Instant, sleep};
use verbline_protocol::Move;

use crate::{Client, DatanodeReport, ErrorKind, Health, Result};

const POLL: Duration = Duration::from_millis(200);

/// What to balance, and how.
pub struct Balancer {
    /// It must be an administrator's.
    pub client: Client,
    /// How far a datanode may be from the average, as a share of its capacity.
    pub threshold: f64,
    /// For each datanode.
    pub bytes_per_second: u64,
    /// Which datanodes take part.
    pub includes: Box<dyn Fn(&DatanodeReport) -> bool + Send + Sync>,
}

/// One round, as it has begun.
#[derive(Debug, Default)]
pub struct Round {
    /// What must move until all are within the threshold. With 0, the cluster is balanced.
    pub bytes_left: u64,
    /// What this round moves.
    pub bytes_moving: u64,
}

/// How far one datanode is from the average.
struct Deviation<'a> {
    address: &'a str,
    bytes: u64,
    /// Those of them beyond the threshold.
    excess: u64,
}

/// The datanodes above the average and those below it, each with the furthest first.
fn deviations<'a>(datanodes: &[&'a DatanodeReport], threshold: f64) -> [Vec<Deviation<'a>>; 2] {
    let used: f64 = datanodes.iter().map(|node| node.space.used as f64).sum();
    let capacity: f64 = datanodes.iter().map(|node| node.space.capacity as f64).sum();
    [1.0, -1.0].map(|sign| {
        let deviation = |node: &&'a DatanodeReport| {
            let own_capacity = node.space.capacity as f64;
            let bytes = sign * (node.space.used as f64 - own_capacity * used / capacity);
            let excess = bytes - own_capacity * threshold;
            Deviation { address: &node.address, bytes: bytes as u64, excess: excess as u64 }
        };
        let mut side: Vec<_> =
            datanodes.iter().map(deviation).filter(|node| node.bytes > 0).collect();
        side.sort_by_key(|node| std::cmp::Reverse((node.excess, node.bytes)));
        side
    })
}

impl Balancer {
    /// Waits for the moves that are under way, and then begins more.
    pub async fn next_round(&self) -> Result<Round> {
        let all = self.await_settled_datanodes().await?;
        let takes_part = |node: &&DatanodeReport| {
            node.health == Health::Live
                && node.retirement.is_none()
                && node.space.capacity > 0
                && (self.includes)(node)
        };
        let datanodes: Vec<_> = all.iter().filter(takes_part).collect();
        let [sources, mut targets] = deviations(&datanodes, self.threshold);
        let excess_of = |side: &[Deviation<'_>]| side.iter().map(|node| node.excess).sum::<u64>();
        let mut round =
            Round { bytes_left: excess_of(&sources).max(excess_of(&targets)), bytes_moving: 0 };
        for source in &sources {
            for (index, target) in targets.iter().enumerate() {
                let bytes = self.begin_moves(source, target).await?;
                if bytes > 0 {
                    round.bytes_moving += bytes;
                    targets.remove(index);
                    break;
                }
            }
        }
        Ok(round)
    }

    /// Returns the bytes that will move. Neither datanode passes the average, so nothing ever moves
    /// back.
    async fn begin_moves(&self, source: &Deviation<'_>, target: &Deviation<'_>) -> Result<u64> {
        if source.excess == 0 && target.excess == 0 {
            return Ok(0);
        }
        let asked = Move {
            from: source.address.to_owned(),
            to: target.address.to_owned(),
            most_bytes: source.bytes.min(target.bytes),
            bytes_per_second: self.bytes_per_second,
        };
        match self.client.move_replicas(&asked).await {
            // Another namenode leads now, and has not heard from one of them.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
            outcome => outcome,
        }
    }

    /// Once nothing moves, and each live datanode has since said how full it is.
    async fn await_settled_datanodes(&self) -> Result<Vec<DatanodeReport>> {
        let mut quiet_since = None;
        loop {
            let asked = Instant::now();
            let datanodes = self.client.cluster_report().await?.datanodes;
            if datanodes.iter().any(|node| node.bytes_moving > 0 || node.health == Health::Joining)
            {
                quiet_since = None;
            } else {
                let quiet =
                    asked.saturating_duration_since(*quiet_since.get_or_insert_with(Instant::now));
                let mut live = datanodes.iter().filter(|node| node.health == Health::Live);
                if live.all(|node| Duration::from_millis(node.last_contact_ms) < quiet) {
                    return Ok(datanodes);
                }
            }
            sleep(POLL).await;
        }
    }
}
