//! What all the copies of one command share, and the loop that moves their bytes.

use std::cell::RefCell;
use std::fmt::Display;

use anyhow::Result;
use indicatif::ProgressBar;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};
use verbline_client::CreateOptions;

use super::interrupt::Interrupt;
use super::moved::MovedSources;
use super::source::Source;
use crate::shell::errors::about;
use crate::shell::location::Location;

pub(super) struct Copier<'a> {
    /// `-f` or `-update`.
    pub replaces: bool,
    /// `-update`.
    pub updates: bool,
    /// `-p`.
    pub preserves: bool,
    /// `-crc`.
    pub writes_checksums: bool,
    /// For `-moveFromLocal`: the sources that are to be deleted in the end.
    pub moved: Option<RefCell<MovedSources>>,
    pub create_options: CreateOptions,
    pub progress: &'a ProgressBar,
    pub interrupt: Interrupt,
}

impl Copier<'_> {
    /// An error names the side that has failed.
    pub async fn copy_bytes(
        &self,
        source: &Source,
        mut from: impl AsyncBufRead + Unpin,
        target: impl Display,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<()> {
        let write_error = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::BrokenPipe => error.into(),
            _ => about(&target, error),
        };
        while let bytes = from.fill_buf().await.map_err(|error| about(source, error))?
            && !bytes.is_empty()
        {
            let count = bytes.len();
            to.write_all(bytes).await.map_err(write_error)?;
            from.consume(count);
            self.progress.inc(count as u64);
        }
        to.flush().await.map_err(write_error)
    }

    /// Adds `sources` to a file, which is made unless it `exists`.
    pub async fn append(&self, sources: &[Source], target: &Location, exists: bool) -> Result<()> {
        let Location { client, path, .. } = target;
        let open = async {
            if exists {
                client.append(path).await.map_err(|error| target.error(error))
            } else {
                let created = client.create(path, CreateOptions::new()).await;
                created.map_err(|error| target.creation_error(error))
            }
        };
        let mut writer = self.interrupt.after_grace(open).await?;
        let copy_all = async {
            for source in sources {
                self.copy_bytes(source, source.open().await?, target, &mut writer).await?;
            }
            Ok(())
        };
        let copied = self.interrupt.at_once(copy_all).await;
        // Even after a failure, so that the next writer need not wait for the lease.
        let close = async { writer.close().await.map_err(|error| target.error(error)) };
        copied.and(self.interrupt.after_grace(close).await)
    }
}
