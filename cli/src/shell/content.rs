//! `-cat`, `-head`, `-tail` and `-checksum`.

use std::fmt::Display;
use std::io::{SeekFrom, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncSeekExt};

use super::context::Shell;
use super::errors::about;
use super::location::Item;
use crate::output::Stdout;

/// The bytes that `-head` and `-tail` show.
const EXCERPT_LENGTH: u64 = 1024;

/// Copies `source`, which is the file `name`, to `out`. Returns the number of bytes.
pub(super) async fn print(
    name: impl Display,
    mut source: impl AsyncBufRead + Unpin,
    out: &mut impl Write,
) -> Result<u64> {
    let mut printed = 0;
    loop {
        let bytes = source.fill_buf().await.map_err(|error| about(&name, error))?;
        let count = bytes.len();
        if count == 0 {
            return Ok(printed);
        }
        // This task runs on the main thread, so the reads ahead go on while it blocks.
        out.write_all(bytes).context("cannot write to standard output")?;
        source.consume(count);
        printed += count as u64;
    }
}

impl Shell<'_> {
    pub(super) async fn cat(&self) -> Result<()> {
        self.for_each(self.invocation.operands, async |item| {
            print(&item.location, item.location.open().await?, &mut Stdout).await.map(drop)
        })
        .await
    }

    pub(super) async fn head(&self) -> Result<()> {
        self.for_each(self.invocation.operands, async |item| {
            print(&item.location, item.location.open().await?.take(EXCERPT_LENGTH), &mut Stdout)
                .await
                .map(drop)
        })
        .await
    }

    pub(super) async fn tail(&self) -> Result<()> {
        let pause =
            Duration::from_millis(self.invocation.number("-s")?.unwrap_or(1000).max(1).into());
        self.for_each(self.invocation.operands, async |Item { location, .. }| {
            let mut reader = location.open().await?;
            let inode = reader.status().inode;
            let mut position = reader.status().length.saturating_sub(EXCERPT_LENGTH);
            loop {
                reader.seek(SeekFrom::Start(position)).await?;
                position += print(location, reader, &mut Stdout).await?;
                if !self.invocation.has("-f") {
                    return Ok(());
                }
                tokio::time::sleep(pause).await;
                reader = location.open().await?;
                ensure!(reader.status().inode == inode, about(location, "it has been replaced"));
            }
        })
        .await
    }

    pub(super) async fn checksum(&self) -> Result<()> {
        self.for_each(self.invocation.operands, async |Item { location, status }| {
            let checksum = location
                .client
                .checksum(&location.path)
                .await
                .map_err(|error| location.error(error))?;
            let block_size = if self.invocation.has("-v") {
                format!("\tBlockSize={}", status.block_size)
            } else {
                String::new()
            };
            say!("{location}\t{}\t{}{block_size}", checksum.algorithm, checksum.value)?;
            Ok(())
        })
        .await
    }
}
