//! Copies one file, or begins one directory, as a command's options say.

use std::cell::RefCell;
use std::fmt::Display;

use anyhow::Result;
use indicatif::ProgressBar;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};
use verbline_client::CreateOptions;

use super::crc;
use super::interrupt::Interrupt;
use super::moved::Copied;
use super::source::{Attributes, Source};
use super::target::Target;
use crate::shell::about;
use crate::shell::location::Location;

/// What the files of one command share.
pub(super) struct Copying<'a> {
    pub replaces: bool,
    pub updates: bool,
    pub preserves: bool,
    pub writes_checksums: bool,
    /// The local sources that are to be deleted in the end, if any are.
    pub copied: Option<RefCell<Copied>>,
    pub options: CreateOptions,
    pub progress: &'a ProgressBar,
    pub interrupt: Interrupt,
}

/// What is left to do for a directory that has been made.
pub(super) struct Directory {
    pub entries: Vec<(Source, Target)>,
    /// To be set once its entries are in it.
    pub attributes: Option<(Target, Attributes)>,
}

impl Copying<'_> {
    /// An error names the side that has failed.
    pub async fn pour(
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
        let pour_all = async {
            for source in sources {
                self.pour(source, source.open().await?, target, &mut writer).await?;
            }
            Ok(())
        };
        let poured = self.interrupt.at_once(pour_all).await;
        // Even after a failure, so that the next writer need not wait for the lease.
        let close = async { writer.close().await.map_err(|error| target.error(error)) };
        poured.and(self.interrupt.after_grace(close).await)
    }

    pub async fn copy(&self, source: Source, target: Target) -> Result<Option<Directory>> {
        let attributes = self.preserves.then(|| source.attributes()).flatten();
        let directory = if source.is_directory() {
            Some(self.begin_directory(&source, target, attributes).await?)
        } else {
            self.copy_file(&source, &target, attributes).await?;
            None
        };
        if let (Some(copied), Source::Local(path, Some(metadata))) = (&self.copied, source) {
            copied.borrow_mut().note(path, metadata);
        }
        Ok(directory)
    }

    async fn copy_file(
        &self,
        source: &Source,
        target: &Target,
        attributes: Option<Attributes>,
    ) -> Result<()> {
        if let (Some(copied), Target::Remote(location)) = (&self.copied, target) {
            copied.borrow_mut().claim(location)?;
        }
        if self.updates && self.interrupt.at_once(target.is_copy_of(source)).await? {
            self.progress.inc(source.length());
            if let Some(attributes) = &attributes {
                self.interrupt.at_once(target.set(attributes)).await?;
            }
        } else {
            target.write(self, source, attributes).await?;
        }
        match target {
            Target::Local(path) if self.writes_checksums && path.is_file() => {
                crc::write_beside(path, self.replaces)
            }
            _ => Ok(()),
        }
    }

    async fn begin_directory(
        &self,
        source: &Source,
        target: Target,
        attributes: Option<Attributes>,
    ) -> Result<Directory> {
        let make = async {
            let entries = source.entries().await?;
            target.make_directory(attributes.as_ref()).await?;
            if self.updates {
                target.clear_unfinished().await?;
            }
            Ok(entries.into_iter().map(|entry| entry.into_copy_of_its_folder(&target)).collect())
        };
        let entries = self.interrupt.at_once(make).await?;
        Ok(Directory { entries, attributes: attributes.map(|attributes| (target, attributes)) })
    }
}
