//! Runs Verbline and its peers in turn; `integration/compare` builds them and calls this.
//!
//! - `compare PART PEERS` prints one line for each figure that it measures.
//! - `compare watch PART COMMAND…` runs a command, and prints such a line for the stolen time.
//! - `compare report CHART` sums up the lines on its standard input.
#![allow(clippy::unwrap_used, reason = "a failure is a panic")]

mod chart;
mod contender;
mod costs;
mod file_system;
mod python;
mod rdma;
mod report;
mod steal;
mod systems;
mod tcp;

use std::path::Path;
use std::process::ExitCode;

const ROUNDS: usize = 5;
const VERBLINE: &str = "Verbline";
const VERBLINE_INLINE: &str = "Verbline, inline";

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
async fn main() -> ExitCode {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let path = Path::new(&words[1]);
    match words[0].as_str() {
        "tcp" => tcp::compare(path).await,
        "costs" => costs::over_tcp(path).await,
        "rdma" => rdma::compare(path).await,
        "rdma-files" => rdma::compare_files().await,
        "rdma-costs" => rdma::count_instructions().await,
        "files" => file_system::compare(path).await,
        "python" => python::compare(path).await,
        "watch" => return steal::watch(&words[1], &words[2..]),
        "report" => return report::print(path),
        other => panic!("there is no part {other}"),
    }
    ExitCode::SUCCESS
}
