//! From what the user typed to what is in the cluster.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, bail, ensure};
use verbline_conf::keys;

use super::context::Shell;
use super::errors::{NOT_DIRECTORY, NOT_FOUND, NOT_UTF8, about};
use super::glob::{Matches, Operand};
use super::location::{Item, Location, Lookup};

/// How far a command goes from each of its operands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    Operand,
    /// To all below it too, parents first.
    Tree,
}

/// Where the sources of a copy or a move go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placement {
    /// Into the target, under their own names.
    Inside,
    /// The one source takes the target's own path.
    AtTarget,
}

impl Placement {
    /// By Hadoop's rules. `is_directory` is `None` if the target does not exist.
    pub fn of(
        typed: &OsStr,
        url: &str,
        is_directory: Option<bool>,
        sources: usize,
    ) -> Result<Self> {
        let typed = &*typed.to_string_lossy();
        match is_directory {
            Some(true) => Ok(Self::Inside),
            Some(false) if sources > 1 || typed.ends_with('/') => {
                bail!(about(typed, NOT_DIRECTORY))
            }
            None if sources > 1 => bail!(about(typed, NOT_FOUND)),
            None if typed.ends_with('/') || typed == "." => {
                bail!(about(typed, format_args!("{NOT_FOUND}: `{url}'")))
            }
            _ => Ok(Self::AtTarget),
        }
    }

    /// The path that a source called `name` gets.
    pub fn path_for(self, target: &Location, name: &str) -> Location {
        match self {
            Self::Inside => target.join(name),
            Self::AtTarget => target.clone(),
        }
    }
}

/// An operand that names something in a cluster.
pub(super) fn as_text(typed: &OsStr) -> Result<&str> {
    typed.to_str().ok_or_else(|| about(typed.display(), NOT_UTF8))
}

/// The authority of a URL, which is empty for the default cluster, and the path.
fn split_url(typed: &str) -> Result<(&str, &str)> {
    let is_scheme = |scheme: &str| scheme.chars().all(char::is_alphanumeric);
    match typed.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) {
        Some(("hdfs", rest)) => Ok(match rest.strip_prefix('/') {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        }),
        Some((scheme, rest)) if scheme == "file" || rest.starts_with('/') => Err(about(
            typed,
            "only hdfs:// names a cluster; for local files, use -put, -get or -cp",
        )),
        _ => Ok(("", typed)),
    }
}

impl Shell<'_> {
    /// Connects to the cluster that `typed` is in. Returns the directory from which it starts, and
    /// the rest of it.
    async fn resolve_start<'text>(&self, typed: &'text str) -> Result<(Location, &'text str)> {
        let (authority, rest) = split_url(typed)?;
        let mut config = self.config.clone();
        if !authority.is_empty() {
            config.set(keys::DEFAULT_FS.name(), authority);
        }
        let cluster = format!("hdfs://{}", config.file_system_name()?);
        let mut client = self.connect(&cluster, &config).await?;
        if self.invocation.has("-ignoreCrc") {
            client = client.taking_damaged_bytes();
        }
        let is_url = rest != typed;
        let (shown, path) = if is_url {
            (format!("hdfs://{authority}/"), "/".into())
        } else if typed.starts_with('/') {
            ("/".into(), "/".into())
        } else {
            (".".into(), format!("/user/{}", client.user()))
        };
        Ok((Location { client, cluster: cluster.into(), shown, path }, rest))
    }

    /// What a glob matches, by path, which may be nothing; or else the one path that was typed.
    /// With that, an error for each directory that could not be searched.
    async fn search(&self, typed: &OsStr) -> Result<(Vec<Lookup>, Vec<anyhow::Error>)> {
        let (start, rest) = self.resolve_start(as_text(typed)?).await?;
        match Operand::parse(rest)? {
            Operand::Plain(names) => {
                let location = start.join_all(&names);
                let status = location.look_up().await?;
                Ok((vec![Lookup { location, status }], Vec::new()))
            }
            Operand::Glob(glob) => {
                let Matches { items, problems } = glob.matches(&start).await?;
                let found = items
                    .into_iter()
                    .map(|Item { location, status }| Lookup { location, status: Some(status) });
                Ok((found.collect(), problems))
            }
        }
    }

    /// As [`Self::search`], but it reports those errors and goes on.
    pub(super) async fn expand(&self, typed: &OsStr) -> Result<Vec<Lookup>> {
        let (found, mut problems) = self.search(typed).await?;
        // With no match, the last of them is the reason for that.
        let reason = problems.pop_if(|_| found.is_empty());
        for problem in problems {
            self.or_report::<()>(Err(problem))?;
        }
        reason.map_or(Ok(found), Err)
    }

    /// As [`Self::expand`], but a glob must match.
    pub(super) async fn expand_some(&self, typed: &OsStr) -> Result<Vec<Lookup>> {
        let found = self.expand(typed).await?;
        ensure!(!found.is_empty(), about(typed.display(), NOT_FOUND));
        Ok(found)
    }

    /// All that the operands name, or the user's directory if there are none. Those that name
    /// nothing are reported.
    pub(super) async fn items(&self, operands: &[OsString]) -> Result<Vec<Item>> {
        let home = operands.is_empty().then_some(OsStr::new("."));
        let mut items = Vec::new();
        for typed in operands.iter().map(OsString::as_os_str).chain(home) {
            let found = self.or_report(self.expand_some(typed).await)?.unwrap_or_default();
            for Lookup { location, status } in found {
                let status =
                    self.or_report(status.ok_or_else(|| about(typed.display(), NOT_FOUND)))?;
                items.extend(status.map(|status| Item { location, status }));
            }
        }
        Ok(items)
    }

    /// Does `work` for each of [`Self::items`], and reports its failures.
    pub(super) async fn for_each(
        &self,
        operands: &[OsString],
        work: impl AsyncFnMut(&Item) -> Result<()>,
    ) -> Result<()> {
        self.walk(operands, Depth::Operand, work).await
    }

    /// The same, to some depth. A directory for which `work` fails is not entered.
    pub(super) async fn walk(
        &self,
        operands: &[OsString],
        depth: Depth,
        mut work: impl AsyncFnMut(&Item) -> Result<()>,
    ) -> Result<()> {
        let mut unvisited: Vec<_> = self.items(operands).await?.into_iter().rev().collect();
        while let Some(item) = unvisited.pop() {
            let has_worked = self.or_report(work(&item).await)?.is_some();
            if has_worked && depth == Depth::Tree && item.status.is_directory {
                let entries = self.or_report(item.location.entries().await)?.unwrap_or_default();
                unvisited.extend(entries.into_iter().rev());
            }
        }
        Ok(())
    }

    /// Does `work` for each path that the operands name, whether it exists or not.
    pub(super) async fn for_each_path(
        &self,
        work: impl AsyncFn(Lookup) -> Result<()>,
    ) -> Result<()> {
        for typed in self.invocation.operands {
            for found in self.or_report(self.expand_some(typed).await)?.unwrap_or_default() {
                self.or_report(work(found).await)?;
            }
        }
        Ok(())
    }

    /// The only path that `typed` names. A directory that could not be searched may hold a second
    /// match, so that is an error here.
    pub(super) async fn one_path(&self, typed: &OsStr) -> Result<Lookup> {
        let (mut found, problems) = self.search(typed).await?;
        if let Some(problem) = problems.into_iter().next() {
            return Err(problem);
        }
        let last = found.pop().ok_or_else(|| about(typed.display(), NOT_FOUND))?;
        if found.is_empty() { Ok(last) } else { Err(about(typed.display(), "Too many matches")) }
    }

    /// The target of a copy or a move, and where its sources go.
    pub(super) async fn destination(
        &self,
        typed: &OsStr,
        sources: usize,
    ) -> Result<(Location, Placement)> {
        let Lookup { location, status } = self.one_path(typed).await?;
        let is_directory = status.map(|status| status.is_directory);
        let placement = Placement::of(typed, &location.url(), is_directory, sources)?;
        Ok((location, placement))
    }
}
