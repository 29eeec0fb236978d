//! Steps that the tests of single situations share.

use std::ops::Range;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use verbline_client::{Client, CreateOptions};
use verbline_integration::random_bytes;

use crate::cluster::Cluster;

pub async fn write(client: &Client, path: &str, length: usize) {
    let mut writer = client.create(path, CreateOptions::new()).await.unwrap();
    writer.write_all(&random_bytes(length)).await.unwrap();
    writer.close().await.unwrap();
}

/// Whether the file can be read. If so, it must be as [`write`] made it.
pub async fn is_readable(client: &Client, path: &str) -> bool {
    let mut found = Vec::new();
    let outcome = client.open(path).await.unwrap().read_to_end(&mut found).await;
    assert!(outcome.is_err() || found == random_bytes(found.len()));
    outcome.is_ok()
}

impl Cluster {
    /// Each is named by its number.
    pub fn write_files(&mut self, numbers: Range<usize>) {
        self.ask(async |client| {
            for number in numbers {
                write(&client, &format!("/{number}"), 100 + number).await;
            }
        });
    }

    /// Reads them all at once.
    pub fn count_readable(&mut self, numbers: Range<usize>) -> usize {
        self.ask(async |client| {
            let read = async |number| is_readable(&client, &format!("/{number}")).await;
            let outcomes = futures_util::future::join_all(numbers.map(read)).await;
            outcomes.into_iter().filter(|&is_readable| is_readable).count()
        })
    }

    /// The replicas' files on the disk of the datanode at `index`.
    pub fn replica_files(&self, index: usize) -> Vec<String> {
        let mut names = self.world[self.datanodes[index]].disk.file_names();
        names.retain(|name| name.starts_with("blk_"));
        names
    }

    pub fn reported_replicas(&mut self) -> u64 {
        self.report().datanodes.iter().map(|node| node.replicas).sum()
    }
}
