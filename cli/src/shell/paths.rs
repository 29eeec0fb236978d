//! From what the user typed to what is in the cluster.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, bail};
use verbline_client::{Client, FileStatus};
use verbline_conf::keys;

use super::glob::{Matches, Operand};
use super::location::{Item, Location};
use super::{NOT_DIRECTORY, NOT_FOUND, NOT_UTF8, Shell, about};

/// A path that may or may not exist.
pub(super) type Found = (Location, Option<FileStatus>);

/// An operand that names something in a cluster.
pub(super) fn as_text(typed: &OsStr) -> Result<&str> {
    typed.to_str().ok_or_else(|| about(typed.display(), NOT_UTF8))
}

impl Shell<'_> {
    /// The directory from which `typed` starts, and the rest of it.
    async fn start_of<'text>(&self, typed: &'text str) -> Result<(Location, &'text str)> {
        let (authority, rest) = match typed
            .split_once(":/")
            .filter(|(scheme, _)| scheme.chars().all(char::is_alphanumeric))
        {
            Some(("hdfs", rest)) => rest
                .strip_prefix('/')
                .map_or(("", rest), |rest| rest.split_once('/').unwrap_or((rest, ""))),
            Some((scheme, rest)) if scheme == "file" || rest.starts_with('/') => {
                return Err(about(
                    typed,
                    "only hdfs:// names a cluster; for local files, use -put, -get or -cp",
                ));
            }
            _ => ("", typed),
        };
        let mut config = self.config.clone();
        if !authority.is_empty() {
            config.set(keys::DEFAULT_FS.name(), authority);
        }
        let cluster = format!("hdfs://{}", config.file_system_name()?);
        if !self.clients.borrow().contains_key(&cluster) {
            let client = Client::from_config(&config).await;
            self.clients.borrow_mut().insert(cluster.clone(), client);
        }
        let mut client = self.clients.borrow()[&cluster].clone()?;
        if self.invocation.has("-ignoreCrc") {
            client = client.taking_damaged_bytes();
        }
        let (shown, path) = match () {
            () if rest != typed => (format!("hdfs://{authority}/"), "/".into()),
            () if typed.starts_with('/') => ("/".into(), "/".into()),
            () => (".".into(), format!("/user/{}", client.user())),
        };
        Ok((Location { client, cluster: cluster.into(), shown, path }, rest))
    }

    /// What a glob matches, by path, which may be nothing; or else the one path that was typed.
    /// With that, an error for each directory that could not be searched.
    async fn search(&self, typed: &OsStr) -> Result<(Vec<Found>, Vec<anyhow::Error>)> {
        let (start, rest) = self.start_of(as_text(typed)?).await?;
        match Operand::parse(rest)? {
            Operand::Plain(names) => {
                let location = start.join_all(&names);
                let status = location.look_up().await?;
                Ok((vec![(location, status)], Vec::new()))
            }
            Operand::Glob(glob) => {
                let Matches { items, problems } = glob.matches(&start).await?;
                let found = items.into_iter().map(|item| (item.location, Some(item.status)));
                Ok((found.collect(), problems))
            }
        }
    }

    /// As [`Self::search`], but it reports those errors and goes on.
    pub(super) async fn expand(&self, typed: &OsStr) -> Result<Vec<Found>> {
        let (found, mut problems) = self.search(typed).await?;
        // With no match, the last of them is the reason for that.
        let reason = problems.pop_if(|_| found.is_empty());
        for problem in problems {
            self.note::<()>(Err(problem))?;
        }
        reason.map_or(Ok(found), Err)
    }

    /// As [`Self::expand`], but a glob must match.
    pub(super) async fn expand_some(&self, typed: &OsStr) -> Result<Vec<Found>> {
        Some(self.expand(typed).await?)
            .filter(|found| !found.is_empty())
            .ok_or_else(|| about(typed.display(), NOT_FOUND))
    }

    /// All that the operands name, or the user's directory if there are none. Those that name
    /// nothing are reported.
    pub(super) async fn items(&self, operands: &[OsString]) -> Result<Vec<Item>> {
        let home = operands.is_empty().then_some(OsStr::new("."));
        let mut items = Vec::new();
        for typed in operands.iter().map(OsString::as_os_str).chain(home) {
            for (location, status) in self.note(self.expand_some(typed).await)?.unwrap_or_default()
            {
                let status = self.note(status.ok_or_else(|| about(typed.display(), NOT_FOUND)))?;
                items.extend(status.map(|status| Item { location, status }));
            }
        }
        Ok(items)
    }

    /// Does `work` for each of those, and with `recursive`, for all below them, parents first.
    pub(super) async fn for_each(
        &self,
        operands: &[OsString],
        recursive: bool,
        mut work: impl AsyncFnMut(&Item) -> Result<()>,
    ) -> Result<()> {
        let mut unvisited: Vec<_> = self.items(operands).await?.into_iter().rev().collect();
        while let Some(item) = unvisited.pop() {
            if self.note(work(&item).await)?.is_some() && recursive && item.status.is_directory {
                unvisited
                    .extend(self.note(item.location.entries().await)?.into_iter().flatten().rev());
            }
        }
        Ok(())
    }

    /// Does `work` for each path that the operands name, whether it exists or not.
    pub(super) async fn for_each_path(
        &self,
        work: impl AsyncFn(Found) -> Result<()>,
    ) -> Result<()> {
        for typed in self.invocation.operands {
            for found in self.note(self.expand_some(typed).await)?.unwrap_or_default() {
                self.note(work(found).await)?;
            }
        }
        Ok(())
    }

    /// A directory that could not be searched may hold a second match, so that is an error here.
    pub(super) async fn one_path(&self, typed: &OsStr) -> Result<Found> {
        let (mut found, problems) = self.search(typed).await?;
        if let Some(problem) = problems.into_iter().next() {
            return Err(problem);
        }
        let last = found.pop().ok_or_else(|| about(typed.display(), NOT_FOUND))?;
        if found.is_empty() { Ok(last) } else { Err(about(typed.display(), "Too many matches")) }
    }

    /// The target of a copy or a move, and whether the sources go inside it.
    pub(super) async fn destination(
        &self,
        typed: &OsStr,
        sources: usize,
    ) -> Result<(Location, bool)> {
        let (location, status) = self.one_path(typed).await?;
        goes_inside(typed, &location.url(), status.map(|status| status.is_directory), sources)
            .map(|inside| (location, inside))
    }
}

/// Whether sources go inside a target; `is_directory` is `None` if that does not exist.
pub(super) fn goes_inside(
    typed: &OsStr,
    url: &str,
    is_directory: Option<bool>,
    sources: usize,
) -> Result<bool> {
    let typed = &*typed.to_string_lossy();
    match is_directory {
        Some(true) => Ok(true),
        Some(false) if sources > 1 || typed.ends_with('/') => bail!(about(typed, NOT_DIRECTORY)),
        None if sources > 1 => bail!(about(typed, NOT_FOUND)),
        None if typed.ends_with('/') || typed == "." => {
            bail!(about(typed, format_args!("{NOT_FOUND}: `{url}'")))
        }
        _ => Ok(false),
    }
}
