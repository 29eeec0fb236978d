//! The commands that copy. A folder's files are copied several at once, each under another
//! name until it is whole.

mod copying;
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
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indicatif::{ProgressDrawTarget, ProgressStyle};
use verbline_client::CreateOptions;

use self::copying::{Copying, Directory};
use self::interrupt::Interrupt;
use self::source::Source;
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
/// Names for the descriptors that the process has open.
const DESCRIPTORS: [&str; 5] =
    ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
const NOT_REGULAR: &str = "it is a pipe, a socket or a device, which is used only if it is named";

fn local_path(typed: &OsStr) -> PathBuf {
    let bytes = typed.as_bytes();
    let starts: [&[u8]; 3] = [b"file://localhost", b"file://", b"file:"];
    let in_url = starts.iter().find_map(|start| bytes.strip_prefix(*start));
    in_url.filter(|path| path.starts_with(b"/")).map_or(typed, OsStr::from_bytes).into()
}

fn is_local_url(typed: &OsStr) -> bool {
    typed.as_bytes().starts_with(b"file:/")
}

fn is_descriptor(path: &std::path::Path) -> bool {
    DESCRIPTORS.iter().any(|name| path.starts_with(name))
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

impl Shell<'_> {
    fn replaces_files(&self) -> bool {
        self.invocation.has("-f") || self.invocation.has("-update")
    }

    /// Whether the `sources` go inside their target, as they would without `-T`.
    fn unless_named_exactly(&self, inside: bool, sources: usize) -> Result<bool> {
        let is_exact = self.invocation.has("-T");
        ensure!(!is_exact || sources <= 1, "-T takes one source");
        Ok(inside && !is_exact)
    }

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
            replaces: self.replaces_files(),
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
        if let ([source], true) = (&sources[..], inside && copying.updates) {
            target.check_is_no_copy_of(source).await?;
        }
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
        let inside = self.unless_named_exactly(inside, operands.len())?;
        ensure!(!(inside && operands == ["-"]), about(&target, IS_DIRECTORY));
        self.copy_all(sources, Target::Remote(target), inside).await
    }

    pub(super) async fn get(&self) -> Result<()> {
        let (operands, typed) = self.invocation.sources_and_target();
        let sources = self.items(operands).await?;
        let target = local_path(typed);
        let count = sources.len().max(operands.len());
        let inside = goes_inside(
            typed,
            &local::url_of(&target),
            target.metadata().ok().map(|found| found.is_dir()),
            count,
        )?;
        let inside = self.unless_named_exactly(inside, count)?;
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
        let items = self.items(operands).await?;
        let count = items.len().max(operands.len());
        let (target, inside) = self.destination(typed, count).await?;
        let inside = self.unless_named_exactly(inside, count)?;
        let mut sources = Vec::new();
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
        if is_within && from.path == to.path && (status.is_directory || self.replaces_files()) {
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
