//! The commands that copy. A folder's files are copied several at once, each under another
//! name until it is whole.

mod attributes;
mod copier;
mod crc;
mod interrupt;
mod job;
mod local;
mod local_paths;
mod moved;
mod remote;
mod schedule;
mod source;
mod target;
mod unfinished;
mod update;

use std::cell::RefCell;
use std::ffi::OsString;

use anyhow::{Result, anyhow, bail, ensure};
use indicatif::{ProgressDrawTarget, ProgressStyle};
use verbline_client::CreateOptions;

use self::copier::Copier;
use self::interrupt::Interrupt;
use self::job::Job;
use self::local_paths::{is_local_url, local_path, url_of};
use self::schedule::run_jobs;
use self::source::Source;
use self::target::Target;
use super::context::Shell;
use super::errors::{IS_DIRECTORY, about};
use super::location::{Item, Location, Lookup, into_itself, is_same_cluster};
use super::paths::Placement;
use super::syntax::Verb;

impl Shell<'_> {
    fn replaces_files(&self) -> bool {
        self.invocation.has("-f") || self.invocation.has("-update")
    }

    /// Applies `-T`, which makes the target the copy itself, even if it is a directory.
    fn unless_named_exactly(&self, usual: Placement, sources: usize) -> Result<Placement> {
        if !self.invocation.has("-T") {
            return Ok(usual);
        }
        ensure!(sources <= 1, "-T takes one source");
        Ok(Placement::AtTarget)
    }

    /// Shows the progress bar, which draws only on a terminal, and gathers the options.
    fn begin_copying(&self) -> Result<Copier<'_>> {
        self.progress.set_style(ProgressStyle::with_template(
            "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}",
        )?);
        self.progress.set_length(0);
        self.progress.set_draw_target(ProgressDrawTarget::stderr());
        let create_options = if self.invocation.has("-l") {
            CreateOptions::new().replication(1)
        } else {
            CreateOptions::new()
        };
        Ok(Copier {
            replaces: self.replaces_files(),
            updates: self.invocation.has("-update"),
            writes_checksums: self.invocation.has("-crc"),
            moved: (self.invocation.verb == Verb::MoveFromLocal).then(RefCell::default),
            preserves: self.invocation.has("-p"),
            create_options,
            progress: &self.progress,
            interrupt: Interrupt::default(),
        })
    }

    async fn copy_all(
        &self,
        sources: Vec<Source>,
        target: Target,
        placement: Placement,
    ) -> Result<()> {
        let copier = self.begin_copying()?;
        if copier.updates
            && placement == Placement::Inside
            && let [source] = &sources[..]
        {
            target.check_is_no_copy_of(source).await?;
        }
        let job = |source| match placement {
            Placement::Inside => Job { target: target.for_operand(&source), source },
            Placement::AtTarget => Job { target: target.clone(), source },
        };
        let jobs = sources.into_iter().map(job).collect();
        copier.interrupt.watch(run_jobs(self, &copier, jobs)).await?;
        if let Some(moved) = copier.moved {
            for removed in moved.into_inner().remove_all() {
                self.or_report(removed)?;
            }
        }
        Ok(())
    }

    /// Those that do not exist are reported, and left out.
    fn local_sources(&self, operands: &[OsString]) -> Result<Vec<Source>> {
        let find = |typed: &OsString| {
            if operands == ["-"] {
                Ok(Source::Input)
            } else {
                Source::local(local_path(typed)).checked()
            }
        };
        operands.iter().filter_map(|typed| self.or_report(find(typed)).transpose()).collect()
    }

    pub(super) async fn put(&self) -> Result<()> {
        let (operands, typed) = self.invocation.sources_and_target();
        let sources = self.local_sources(operands)?;
        let (target, placement) = self.destination(typed, operands.len()).await?;
        let placement = self.unless_named_exactly(placement, operands.len())?;
        ensure!(
            placement == Placement::AtTarget || operands != ["-"],
            about(&target, IS_DIRECTORY)
        );
        self.copy_all(sources, Target::Remote(target), placement).await
    }

    pub(super) async fn get(&self) -> Result<()> {
        let (operands, typed) = self.invocation.sources_and_target();
        let sources = self.items(operands).await?;
        let target = local_path(typed);
        let count = sources.len().max(operands.len());
        let is_directory = target.metadata().ok().map(|found| found.is_dir());
        let placement = Placement::of(typed, &url_of(&target), is_directory, count)?;
        let placement = self.unless_named_exactly(placement, count)?;
        self.copy_all(
            sources.into_iter().map(Source::Remote).collect(),
            Target::Local(target),
            placement,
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
        if self.has_failed() {
            return Ok(());
        }
        if self.invocation.has("-skip-empty-file") {
            files.retain(|file| file.status.length > 0 || file.status.is_being_written);
        }
        let source = Source::Merged { files, adds_newlines: self.invocation.has("-nl") };
        let copier = Copier { replaces: true, ..self.begin_copying()? };
        self.progress.inc_length(source.length());
        let target = Target::Local(local_path(typed));
        copier.interrupt.watch(target.write(&copier, &source, None)).await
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
        let (target, placement) = self.destination(typed, count).await?;
        let placement = self.unless_named_exactly(placement, count)?;
        let mut sources = Vec::new();
        for item in items {
            let to = placement.path_for(&target, &item.status.name);
            let checked = self.check_apart(&item, &to).await;
            sources.extend(self.or_report(checked)?.map(|()| Source::Remote(item)));
        }
        self.copy_all(sources, Target::Remote(target), placement).await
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
        let Lookup { location: target, status } = self.one_path(typed).await?;
        for source in &sources {
            self.or_report(source.check_readable())?;
        }
        if self.has_failed() {
            return Ok(());
        }
        let copier = self.begin_copying()?;
        sources.iter().for_each(|source| self.progress.inc_length(source.length()));
        copier.interrupt.watch(copier.append(&sources, &target, status.is_some())).await
    }
}
