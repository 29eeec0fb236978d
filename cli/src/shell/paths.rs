//! From what the user typed to what is in the cluster.

use anyhow::{Result, bail};
use verbline_client::{Client, FileStatus};
use verbline_conf::keys;

use super::glob::{Pattern, alternatives};
use super::location::{Item, Location};
use super::{NOT_DIRECTORY, NOT_FOUND, Shell, about};

/// A path that may or may not exist.
pub(super) type Found = (Location, Option<FileStatus>);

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
                    "only hdfs:// names a cluster; for local files, use -put and -get",
                ));
            }
            _ => ("", typed),
        };
        let mut config = self.config.clone();
        if !authority.is_empty() {
            config.set(keys::DEFAULT_FS.name(), authority);
        }
        let cluster = format!("hdfs://{}", config.file_system_address()?);
        if !self.clients.borrow().contains_key(&cluster) {
            let client = Client::from_config(&config).await;
            self.clients.borrow_mut().insert(cluster.clone(), client);
        }
        let client = self.clients.borrow()[&cluster].clone()?;
        let (shown, path) = match () {
            () if rest != typed => (format!("hdfs://{authority}/"), "/".into()),
            () if typed.starts_with('/') => ("/".into(), "/".into()),
            () => (".".into(), format!("/user/{}", client.user())),
        };
        Ok((Location { client, cluster: cluster.into(), shown, path }, rest))
    }

    /// What a glob matches, by path, which may be nothing; or else the one path that was typed.
    pub(super) async fn expand(&self, typed: &str) -> Result<Vec<Found>> {
        let (start, rest) = self.start_of(typed).await?;
        let (patterns, mut all) = (alternatives(rest)?, Vec::new());
        let mut is_glob = patterns != [rest];
        // A brace stands for entries, so `/data/{a,}` must not come to mean `/data`.
        let non_entries =
            |path: &str| path.split('/').filter(|name| matches!(*name, "" | "." | "..")).count();
        for pattern in patterns.iter().filter(|pattern| non_entries(pattern) <= non_entries(rest)) {
            let (names, mut reached) = (
                pattern.split('/').map(Pattern::new).collect::<Result<Vec<_>>>()?,
                vec![(start.clone(), None)],
            );
            for name in names {
                is_glob |= name.literal().is_none();
                reached = descend(reached, &name).await?;
            }
            for (location, status) in reached {
                let status = if status.is_some() { status } else { location.look_up().await? };
                all.push((location, status));
            }
        }
        all.retain(|(_, status)| status.is_some() || !is_glob);
        all.sort_by(|left, right| left.0.path.cmp(&right.0.path));
        all.dedup_by(|left, right| left.0.path == right.0.path);
        Ok(all)
    }

    /// As [`Self::expand`], but a glob must match.
    pub(super) async fn expand_some(&self, typed: &str) -> Result<Vec<Found>> {
        Some(self.expand(typed).await?)
            .filter(|found| !found.is_empty())
            .ok_or_else(|| about(typed, NOT_FOUND))
    }

    /// All that the operands name, or the user's directory if there are none. Those that name
    /// nothing are reported.
    pub(super) async fn items(&self, operands: &[String]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for typed in operands.iter().map(String::as_str).chain(operands.is_empty().then_some(".")) {
            for (location, status) in self.note(self.expand_some(typed).await)?.unwrap_or_default()
            {
                items.extend(
                    self.note(status.ok_or_else(|| about(typed, NOT_FOUND)))?
                        .map(|status| Item { location, status }),
                );
            }
        }
        Ok(items)
    }

    /// Does `work` for each of those, and with `recursive`, for all below them, parents first.
    pub(super) async fn for_each(
        &self,
        operands: &[String],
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

    pub(super) async fn one_path(&self, typed: &str) -> Result<Found> {
        let found: Result<[Found; 1], _> = self.expand_some(typed).await?.try_into();
        found.map(|[found]| found).map_err(|_| about(typed, "Too many matches"))
    }

    /// The target of a copy or a move, and whether the sources go inside it.
    pub(super) async fn destination(
        &self,
        typed: &str,
        sources: usize,
    ) -> Result<(Location, bool)> {
        let (location, status) = self.one_path(typed).await?;
        goes_inside(typed, &location.url(), status.map(|status| status.is_directory), sources)
            .map(|inside| (location, inside))
    }
}

/// One step down from each path. A name without wildcards needs no right to list its directory.
async fn descend(reached: Vec<Found>, name: &Pattern) -> Result<Vec<Found>> {
    if let Some(name) = name.literal() {
        return Ok(reached.into_iter().map(|(location, _)| (location.join(&name), None)).collect());
    }
    let mut below = Vec::new();
    for (location, status) in reached {
        let status = if status.is_some() { status } else { location.look_up().await? };
        if status.is_some_and(|status| status.is_directory) {
            let matches = location
                .entries()
                .await?
                .into_iter()
                .filter(|item| name.matches(&item.status.name));
            below.extend(matches.map(|item| (item.location, Some(item.status))));
        }
    }
    Ok(below)
}

/// Whether sources go inside a target; `is_directory` is `None` if that does not exist.
pub(super) fn goes_inside(
    typed: &str,
    url: &str,
    is_directory: Option<bool>,
    sources: usize,
) -> Result<bool> {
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
