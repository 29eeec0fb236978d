//! Reads a file from start to end, and then at random places, and prints both rates as JSON.
//! `integration/compare` also builds it against 0.1.0, so it uses only what that has.
//!
//! `reads PATH [-D KEY=VALUE]…`

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use verbline_client::{Client, Config, FileReader};

const MIB: usize = 1 << 20;
const CALLERS: u64 = 32;
const READS_PER_CALLER: u64 = 4000;
const PAGE: u64 = 4096;

async fn mib_per_second(mut file: FileReader) -> Result<f64, Box<dyn Error>> {
    let mebibytes = file.status().length / MIB as u64;
    let mut buffer = vec![0; MIB];
    let start = Instant::now();
    for _ in 0..mebibytes {
        file.read_exact(&mut buffer).await?;
    }
    Ok(mebibytes as f64 / start.elapsed().as_secs_f64())
}

async fn random_reads_per_second(file: FileReader) -> Result<f64, Box<dyn Error>> {
    let pages = file.status().length / PAGE;
    let file = Arc::new(file);
    let mut callers = JoinSet::<verbline_client::Result<()>>::new();
    let start = Instant::now();
    for seed in 0..CALLERS {
        let file = Arc::clone(&file);
        callers.spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..READS_PER_CALLER {
                file.read_at(random.u64(..pages) * PAGE, PAGE as usize).await?;
            }
            Ok(())
        });
    }
    while let Some(ended) = callers.join_next().await {
        ended??;
    }
    Ok((CALLERS * READS_PER_CALLER) as f64 / start.elapsed().as_secs_f64())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut words = std::env::args().skip(1);
    let path = words.next().ok_or("usage: reads PATH [-D KEY=VALUE]…")?;
    let mut config = Config::from_environment()?;
    for setting in words.filter(|word| word != "-D") {
        let (key, value) = setting.split_once('=').ok_or("a setting is KEY=VALUE")?;
        config.set(key, value);
    }
    let client = Client::from_config(&config).await?;
    let sequential = mib_per_second(client.open(&path).await?).await?;
    let random = random_reads_per_second(client.open(&path).await?).await?;
    println!(r#"{{"read_mib_per_s": {sequential}, "random_reads_per_s": {random}}}"#);
    Ok(())
}
