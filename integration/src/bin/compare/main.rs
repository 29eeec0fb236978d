//! Runs Verbline and its peers in turn; `integration/compare` builds them and calls this.
//!
//! `compare PART PEERS` prints one line for each figure that it measures, and `compare report CHART`
//! sums up such lines.
#![allow(clippy::unwrap_used, reason = "a failure is a panic")]

mod calls;
mod file_system;
mod report;

use std::path::Path;

const ROUNDS: usize = 5;

fn record(work: &str, contender: &str, value: f64) {
    println!("figure\t{work}\t{contender}\t{value}");
}

fn field(json: &str, key: &str) -> f64 {
    serde_json::from_str::<serde_json::Value>(json)
        .ok()
        .and_then(|value| value[key].as_f64())
        .unwrap_or_else(|| panic!("no {key} in {json}"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let path = Path::new(&words[1]);
    match words[0].as_str() {
        "tcp" => calls::over_tcp(path).await,
        "costs" => {
            calls::count_instructions(path).await;
            calls::measure_idle_server().await
        }
        "rdma" => calls::over_rdma(path).await,
        "files" => file_system::compare(path).await,
        "report" => report::print(path),
        other => panic!("there is no part {other}"),
    }
}
