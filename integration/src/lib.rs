//! The fixture for tests that run real processes, on this host or in the lab's guests.
//!
//! It runs the `verbline` binary that was built beside the test, so build that too: use
//! `cargo test --workspace`, or `integration/test`.
#![allow(clippy::unwrap_used, missing_docs, reason = "test support: a failure is a panic")]

pub mod agent;
pub mod chaos;
mod cluster;
mod group;
pub mod hadoop;
mod host;
mod lab;
pub mod probe;
pub mod workload;

use std::fmt::Display;
use std::time::{Duration, Instant};

pub use cluster::Cluster;
pub use group::Group;
pub use host::{Host, Process};
pub use lab::Lab;
use verbline_client::{Client, DatanodeReport};

/// The manual's examples run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/evolving.md")]
#[doc = include_str!("../../docs/interceptors.md")]
#[doc = include_str!("../../docs/connections.md")]
struct Manual;

pub const MIB: usize = 1 << 20;
/// The bound on every wait. It is generous, because the lab is emulated.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `check` gives a value, and panics with its last complaint if it never does.
pub async fn eventually<T, E: Display>(mut check: impl AsyncFnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match check().await {
            Ok(value) => return value,
            Err(complaint) => assert!(start.elapsed() < PATIENCE, "gave up waiting: {complaint}"),
        }
        tokio::time::sleep(
            Duration::from_millis(5) + start.elapsed().min(Duration::from_secs(4)) / 10,
        )
        .await;
    }
}

/// Polls until `read` gives `expected`.
pub async fn until_equal<T: PartialEq + std::fmt::Debug>(
    mut read: impl AsyncFnMut() -> T,
    expected: T,
) {
    eventually(async || {
        Some(read().await)
            .filter(|found| *found != expected)
            .map_or(Ok(()), |found| Err(format!("{found:?} is not {expected:?}")))
    })
    .await;
}

/// The datanodes as the namenode knows them now.
pub async fn datanodes(client: &Client) -> Vec<DatanodeReport> {
    client.cluster_report().await.unwrap().datanodes
}

#[track_caller]
pub fn assert_mentions(text: impl Display, facts: &[&str]) {
    let text = text.to_string();
    for fact in facts {
        assert!(text.contains(fact), "{fact:?} is missing from:\n{text}");
    }
}

/// The same bytes for the same length.
pub fn random_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}
