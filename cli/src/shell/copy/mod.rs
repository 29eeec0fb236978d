//! `-put`, `-get`, `-cp` and `-appendToFile`. A folder's files are copied several at once, each under another
//! name until it is whole.

mod source;
mod target;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;
use verbline_client::CreateOptions;

use self::source::{Attributes, Source};
use self::target::Target;
use super::entries::{into_itself, is_same_cluster};
use super::location::Location;
use super::paths::goes_inside;
use super::{EXISTS, IS_DIRECTORY, Interrupted, NOT_FOUND, Shell, about};
use crate::process::StopSignals;

const READ_SIZE: usize = 1 << 20;
const FILES_AT_ONCE: u32 = 8;
const MOST_FILES_AT_ONCE: u32 = 128;

fn local_path(typed: &str) -> PathBuf {
    typed
        .strip_prefix("file://")
        .or(typed.strip_prefix("file:"))
        .filter(|path| path.starts_with('/'))
        .unwrap_or(typed)
        .into()
}

fn local_error(path: &std::path::Path, error: std::io::Error) -> anyhow::Error {
    match error.kind() {
        std::io::ErrorKind::NotFound => about(path.display(), NOT_FOUND),
        std::io::ErrorKind::AlreadyExists => about(path.display(), EXISTS),
        _ => about(path.display(), error),
    }
}

/// What the files of one command share.
struct Copying<'a> {
    replaces: bool,
    preserves: bool,
    options: CreateOptions,
    progress: &'a ProgressBar,
    interrupt: CancellationToken,
}

/// What is left to do for a directory that has been made.
struct Directory {
    entries: Vec<(Source, Target)>,
    /// To be set once its entries are in it.
    attributes: Option<(Target, Attributes)>,
}

impl Copying<'_> {
    async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.interrupt.run_until_cancelled(work).await.unwrap_or_else(|| Err(anyhow!(Interrupted)))
    }

    async fn pour(
        &self,
        mut from: impl AsyncBufRead + Unpin,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<()> {
        while let bytes = from.fill_buf().await?
            && !bytes.is_empty()
        {
            let count = bytes.len();
            to.write_all(bytes).await?;
            from.consume(count);
            self.progress.inc(count as u64);
        }
        Ok(to.flush().await?)
    }

    async fn copy(&self, source: Source, target: Target) -> Result<Option<Directory>> {
        let attributes = self.preserves.then(|| source.attributes()).flatten();
        if !source.is_directory() {
            return target.write(self, &source, attributes).await.map(|()| None);
        }
        self.unless_interrupted(async {
            let entries = source.entries().await?;
            target.make_directory().await?;
            let entries = entries.into_iter().map(|entry| entry.into_directory(&target)).collect();
            Ok(Some(Directory {
                entries,
                attributes: attributes.map(|attributes| (target, attributes)),
            }))
        })
        .await
    }
}

impl Shell<'_> {
    /// The bar draws only on a terminal.
    fn begin_copying(&self) -> Result<Copying<'_>> {
        let (interrupt, mut signals) = (CancellationToken::new(), StopSignals::catch()?);
        let signalled = interrupt.clone();
        tokio::spawn(async move {
            signals.received().await;
            signalled.cancel();
        });
        self.progress.set_style(ProgressStyle::with_template(
            "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}",
        )?);
        self.progress.set_length(0);
        self.progress.set_draw_target(ProgressDrawTarget::stderr());
        let options = if self.invocation.has("-l") {
            CreateOptions::new().replication(1)
        } else {
            CreateOptions::new()
        };
        Ok(Copying {
            replaces: self.invocation.has("-f"),
            preserves: self.invocation.has("-p"),
            options,
            progress: &self.progress,
            interrupt,
        })
    }

    async fn copy_all(&self, sources: Vec<Source>, target: Target, inside: bool) -> Result<()> {
        let at_once =
            self.invocation.number("-t")?.unwrap_or(FILES_AT_ONCE).clamp(1, MOST_FILES_AT_ONCE)
                as usize;
        let (copying, mut running, mut directories) =
            (self.begin_copying()?, FuturesUnordered::new(), Vec::new());
        let mut named: VecDeque<_> = sources
            .into_iter()
            .map(
                |source| {
                    if inside { source.into_directory(&target) } else { (source, target.clone()) }
                },
            )
            .collect();
        named.iter().for_each(|(source, _)| self.progress.inc_length(source.length()));
        // As in Hadoop, operands go in turn unless -t is given, so their times are in their order.
        let mut waiting =
            if self.invocation.has("-t") { std::mem::take(&mut named) } else { VecDeque::new() };
        let mut outcome = Ok(());
        loop {
            if running.is_empty() && waiting.is_empty() {
                waiting.extend(named.pop_front());
            }
            while outcome.is_ok()
                && running.len() < at_once
                && let Some((source, target)) = waiting.pop_front()
            {
                running.push(copying.copy(source, target));
            }
            // After a signal too, so that each copy cleans up.
            let Some(copied) = running.next().await else { break };
            match self.note(copied) {
                Ok(Some(Some(Directory { entries, attributes }))) => {
                    entries
                        .iter()
                        .for_each(|(source, _)| self.progress.inc_length(source.length()));
                    waiting.extend(entries);
                    directories.extend(attributes);
                }
                Ok(_) => {}
                Err(fatal) => outcome = Err(fatal),
            }
        }
        outcome?;
        for (target, attributes) in directories.into_iter().rev() {
            self.note(copying.unless_interrupted(target.set(&attributes)).await)?;
        }
        Ok(())
    }

    fn local_sources(&self, operands: &[String]) -> Result<Vec<Source>> {
        let find = |typed: &String| {
            if operands == ["-"] {
                Ok(Source::Input)
            } else {
                Source::local(local_path(typed)).checked()
            }
        };
        operands.iter().filter_map(|typed| self.note(find(typed)).transpose()).collect()
    }

    pub(super) async fn put(&self) -> Result<()> {
        let (operands, typed) = self.invocation.sources_and_target();
        let sources = self.local_sources(operands)?;
        let (target, inside) = self.destination(typed, operands.len()).await?;
        ensure!(!(inside && operands == ["-"]), about(&target, IS_DIRECTORY));
        self.copy_all(sources, Target::Remote(target), inside).await
    }

    pub(super) async fn get(&self) -> Result<()> {
        let (operands, typed) = self.invocation.sources_and_target();
        let (sources, target) = (self.items(operands).await?, local_path(typed));
        let inside = goes_inside(
            typed,
            &target::url_of(&target),
            target.metadata().ok().map(|found| found.is_dir()),
            sources.len().max(operands.len()),
        )?;
        self.copy_all(
            sources.into_iter().map(Source::Remote).collect(),
            Target::Local(target),
            inside,
        )
        .await
    }

    pub(super) async fn cp(&self) -> Result<()> {
        let (operands, typed) = self.invocation.sources_and_target();
        let (items, mut sources) = (self.items(operands).await?, Vec::new());
        let (target, inside) = self.destination(typed, items.len().max(operands.len())).await?;
        for item in items {
            let (from, to) = (
                &item.location,
                if inside { target.join(&item.status.name) } else { target.clone() },
            );
            let is_within = Location { cluster: from.cluster.clone(), ..to.clone() }
                .is_within(from)
                && is_same_cluster(from, &to).await?;
            let refusal = match item.status.is_directory {
                _ if is_within
                    && from.path == to.path
                    && (item.status.is_directory || self.invocation.has("-f")) =>
                {
                    Some(anyhow!("`{from}' to `{to}': are identical"))
                }
                true if is_within => Some(into_itself(from, &to)),
                _ => None,
            };
            sources.extend(self.note(refusal.map_or(Ok(Source::Remote(item)), Err))?);
        }
        self.copy_all(sources, Target::Remote(target), inside).await
    }

    pub(super) async fn append(&self) -> Result<()> {
        const CLOSE_TIME: Duration = Duration::from_secs(10);
        let (operands, typed) = self.invocation.sources_and_target();
        let (sources, (target, status)) =
            (self.local_sources(operands)?, self.one_path(typed).await?);
        if let Some(directory) = sources.iter().find(|source| source.is_directory()) {
            return Err(about(directory, IS_DIRECTORY));
        } else if self.failed.get() {
            return Ok(());
        }
        let mut writer = match status {
            Some(_) => {
                target.client.append(&target.path).await.map_err(|error| target.error(error))?
            }
            None => target
                .client
                .create(&target.path, CreateOptions::new())
                .await
                .map_err(|error| target.creation_error(error))?,
        };
        let copying = self.begin_copying()?;
        sources.iter().for_each(|source| self.progress.inc_length(source.length()));
        let poured = copying
            .unless_interrupted(async {
                for source in &sources {
                    copying.pour(source.open().await?, &mut writer).await?;
                }
                Ok(())
            })
            .await;
        // Even after a failure, so that the next writer need not wait for the lease.
        let given_up = async {
            copying.interrupt.cancelled().await;
            tokio::time::sleep(CLOSE_TIME).await
        };
        let closed = tokio::select! {
            closed = writer.close() => closed.map_err(|error| target.error(error)),
            () = given_up => Err(anyhow!(Interrupted)),
        };
        poured.and(closed)
    }
}
