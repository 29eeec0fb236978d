//! `ping`: times empty calls to any Verbline server.

use std::time::{Duration, Instant};

use anyhow::Result;
use verbline_conf::Config;
use verbline_rpc::Bulk;

use super::endpoints;

pub async fn ping(config: &Config, address: &str, count: u32) -> Result<()> {
    let connection = endpoints::authenticated(config)?.connect(address).await?;
    let info = connection.info().await?;
    say!("connected to {} from {}: {}", info.peer_addr, info.local_addr, info.path)?;
    let mut fastest = Duration::MAX;
    let mut slowest = Duration::ZERO;
    let mut total = Duration::ZERO;
    for number in 1..=count {
        let start = Instant::now();
        connection.ping(Bulk::new()).await?;
        let time = start.elapsed();
        fastest = fastest.min(time);
        slowest = slowest.max(time);
        total += time;
        say!("call {number}: {time:.1?}")?;
    }
    say!("{count} calls: min {fastest:.1?}, mean {:.1?}, max {slowest:.1?}", total / count)?;
    Ok(())
}
