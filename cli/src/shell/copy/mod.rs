//! The commands that copy. A folder's files are copied several at once, each under another
//! name until it is whole.

mod crc;
mod interrupt;
mod local;
mod moved;
mod remote;
mod source;
mod target;
mod update;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};
use verbline_client::CreateOptions;

use self::interrupt::Interrupt;
use self::moved::Copied;
use self::source::{Attributes, Source};
use self::target::Target;
use super::entries::{into_itself, is_same_cluster};
use super::location::{Item, Location};
use super::paths::goes_inside;
use super::syntax::Verb;
use super::{EXISTS, IS_DIRECTORY, NOT_FOUND, Shell, about};

const READ_SIZE: usize = 1 << 20;
const FILES_AT_ONCE: u32 = 8;
const MOST_FILES_AT_ONCE: u32 = 128;

const UNFINISHED: &str = "._COPYING_";
/// The modes of copies that get their real ones only when they are whole.
const PRIVATE_FILE: u16 = 0o600;
const PRIVATE_DIRECTORY: u16 = 0o700;
const NOT_REGULAR: &str = "it is a pipe, a socket or a device, which is used only if it is named";

fn local_path(typed: &OsStr) -> PathBuf {
    let bytes = typed.as_bytes();
    let in_url = bytes.strip_prefix(b"file://").or(bytes.strip_prefix(b"file:"));
    in_url.filter(|path| path.starts_with(b"/")).map_or(typed, OsStr::from_bytes).into()
}

fn is_local_url(typed: &OsStr) -> bool {
    typed.as_bytes().starts_with(b"file:/")
}

fn is_special(metadata: &std::fs::Metadata) -> bool {
    !metadata.is_file() && !metadata.is_dir()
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
    updates: bool,
    preserves: bool,
    writes_checksums: bool,
    /// The local sources that are to be deleted in the end, if any are.
    copied: Option<RefCell<Copied>>,
    options: CreateOptions,
    progress: &'a ProgressBar,
    interrupt: Interrupt,
}

/// What is left to do for a directory that has been made.
struct Directory {
    entries: Vec<(Source, Target)>,
    /// To be set once its entries are in it.
    attributes: Option<(Target, Attributes)>,
}

impl Copying<'_> {
    /// An error names the side that has failed.
    async fn pour(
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

    async fn append(&self, sources: &[Source], target: &Location, exists: bool) -> Result<()> {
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

    async fn copy(&self, source: Source, target: Target) -> Result<Option<Directory>> {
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
                crc::write_beside(path).map_err(|error| local_error(path, error))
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

impl Shell<'_> {
    /// The bar draws only on a terminal.
    fn begin_copying(&self) -> Result<Copying<'_>> {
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
            replaces: self.invocation.has("-f") || self.invocation.has("-update"),
            updates: self.invocation.has("-update"),
            writes_checksums: self.invocation.has("-crc"),
            copied: (self.invocation.verb == Verb::MoveFromLocal).then(RefCell::default),
            preserves: self.invocation.has("-p"),
            options,
            progress: &self.progress,
            interrupt: Interrupt::default(),
        })
    }

    async fn copy_all(&self, sources: Vec<Source>, target: Target, inside: bool) -> Result<()> {
        let copying = self.begin_copying()?;
        copying.interrupt.watch(self.run_copies(&copying, sources, target, inside)).await?;
        for removed in
            copying.copied.into_iter().flat_map(|copied| copied.into_inner().remove_all())
        {
            self.note(removed)?;
        }
        Ok(())
    }

    async fn run_copies(
        &self,
        copying: &Copying<'_>,
        sources: Vec<Source>,
        target: Target,
        inside: bool,
    ) -> Result<()> {
        let at_once =
            self.invocation.number("-t")?.unwrap_or(FILES_AT_ONCE).clamp(1, MOST_FILES_AT_ONCE)
                as usize;
        let mut running = FuturesUnordered::new();
        let mut directories = Vec::new();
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
            self.note(copying.interrupt.at_once(target.set(&attributes)).await)?;
        }
        Ok(())
    }

    fn local_sources(&self, operands: &[OsString]) -> Result<Vec<Source>> {
        let find = |typed: &OsString| {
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
            &local::url_of(&target),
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

    /// Nothing is written unless every source is found.
    pub(super) async fn getmerge(&self) -> Result<()> {
        let (operands, typed) = self.invocation.sources_and_target();
        let mut files = Vec::new();
        for item in self.items(operands).await? {
            if item.status.is_directory {
                let entries = item.location.entries().await?;
                files.extend(entries.into_iter().filter(|entry| !entry.status.is_directory));
            } else {
                files.push(item);
            }
        }
        if self.failed.get() {
            return Ok(());
        }
        if self.invocation.has("-skip-empty-file") {
            files.retain(|file| file.status.length > 0 || file.status.is_being_written);
        }
        let source = Source::Merged { files, adds_newlines: self.invocation.has("-nl") };
        let copying = Copying { replaces: true, ..self.begin_copying()? };
        self.progress.inc_length(source.length());
        let target = Target::Local(local_path(typed));
        copying.interrupt.watch(target.write(&copying, &source, None)).await
    }

    pub(super) async fn cp(&self) -> Result<()> {
        let (operands, typed) = self.invocation.sources_and_target();
        let local_sources = operands.iter().filter(|typed| is_local_url(typed)).count();
        match (local_sources, is_local_url(typed)) {
            (0, false) => {}
            (0, true) => return self.get().await,
            (count, false) if count == operands.len() => return self.put().await,
            _ => bail!(
                "either the sources or the target may be file:///, but not both, nor only some sources"
            ),
        }
        let (items, mut sources) = (self.items(operands).await?, Vec::new());
        let (target, inside) = self.destination(typed, items.len().max(operands.len())).await?;
        for item in items {
            let to = if inside { target.join(&item.status.name) } else { target.clone() };
            let checked = self.check_apart(&item, &to).await;
            sources.extend(self.note(checked)?.map(|()| Source::Remote(item)));
        }
        self.copy_all(sources, Target::Remote(target), inside).await
    }

    /// Refuses a copy onto its own source, or into it.
    async fn check_apart(
        &self,
        Item { location: from, status }: &Item,
        to: &Location,
    ) -> Result<()> {
        let is_within = Location { cluster: from.cluster.clone(), ..to.clone() }.is_within(from)
            && is_same_cluster(from, to).await?;
        if is_within && from.path == to.path && (status.is_directory || self.invocation.has("-f")) {
            return Err(anyhow!("`{from}' to `{to}': are identical"));
        }
        ensure!(!(is_within && status.is_directory), into_itself(from, to));
        Ok(())
    }

    /// An append cannot be taken back, so all sources are checked before the target is touched.
    pub(super) async fn append(&self) -> Result<()> {
        let (operands, typed) = self.invocation.sources_and_target();
        let sources = self.local_sources(operands)?;
        let (target, status) = self.one_path(typed).await?;
        for source in &sources {
            self.note(source.check_readable())?;
        }
        if self.failed.get() {
            return Ok(());
        }
        let copying = self.begin_copying()?;
        sources.iter().for_each(|source| self.progress.inc_length(source.length()));
        copying.interrupt.watch(copying.append(&sources, &target, status.is_some())).await
    }
}
