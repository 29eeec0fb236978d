//! Finds what a glob matches. No directory is listed twice, and no path is followed twice in one
//! step, whatever braces or `..` the glob has.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use anyhow::{Result, ensure};
use verbline_client::{ErrorKind, FileStatus};

use super::operand::{Glob, Step};
use super::pattern::Pattern;
use crate::shell::location::{Item, Location};

/// The names that any glob may test. Beyond these, it may test each name that it has fetched once
/// for each of its own characters, which only braces that multiply each other exceed.
const FREE_TESTS: usize = 5_000_000;
/// Fewer names than this are always looked up one by one.
const FEW_LOOKUPS: usize = 8;
/// About how many entries a listing gives for the cost of one look-up.
const ENTRIES_PER_LOOKUP: u64 = 1000;

pub struct Matches {
    /// By path.
    pub items: Vec<Item>,
    /// One for each directory that could not be searched.
    pub problems: Vec<anyhow::Error>,
}

/// What is known of one directory.
#[derive(Default)]
struct KnownEntries {
    /// `None` for a name that was looked up in vain.
    entries: BTreeMap<String, Option<FileStatus>>,
    is_listed: bool,
}

type ByPath = BTreeMap<String, Item>;

struct Walk {
    directories: HashMap<String, KnownEntries>,
    /// Whether a listing may be needed again.
    keeps_listings: bool,
    /// By the directory's path.
    problems: BTreeMap<String, anyhow::Error>,
    /// The budget of names to test, which grows by `tests_per_name` for each name fetched.
    tests_left: usize,
    tests_per_name: usize,
}

impl Glob {
    pub async fn matches(&self, start: &Location) -> Result<Matches> {
        let goes_up = self.routes.iter().flatten().any(|step| step.name() == Some(".."));
        let mut walk = Walk {
            directories: HashMap::new(),
            keeps_listings: goes_up || self.routes.len() > 1,
            problems: BTreeMap::new(),
            tests_left: FREE_TESTS,
            tests_per_name: self.typed_length,
        };
        let mut found = ByPath::new();
        for route in &self.routes {
            found.extend(walk.follow(start, route).await?);
        }
        Ok(Matches {
            items: found.into_values().collect(),
            problems: walk.problems.into_values().collect(),
        })
    }
}

impl Walk {
    async fn follow(&mut self, start: &Location, route: &[Step]) -> Result<ByPath> {
        let plain: Vec<_> = route.iter().map_while(Step::name).collect();
        let mut reached = ByPath::new();
        self.add_if_there(start.join_all(&plain), &mut reached).await?;
        for step in &route[plain.len()..] {
            for Item { location, status } in std::mem::take(&mut reached).into_values() {
                match step {
                    // A name without wildcards needs no right to list its directory.
                    Step::Name(name) if status.is_directory || name == ".." => {
                        self.add_if_there(location.join(name), &mut reached).await?;
                    }
                    Step::Wildcard(pattern) if status.is_directory => {
                        self.add_matching(&location, pattern, &mut reached).await?;
                    }
                    _ => {}
                }
            }
        }
        Ok(reached)
    }

    fn spend_tests(&mut self, tests: usize) -> Result<()> {
        ensure!(
            tests <= self.tests_left,
            "Illegal file pattern: its braces give too many alternatives for so many entries"
        );
        self.tests_left -= tests;
        Ok(())
    }

    fn known_mut(&mut self, path: &str) -> &mut KnownEntries {
        self.directories.entry(path.to_owned()).or_default()
    }

    /// Keeps an error that concerns only one directory for the end. Any other ends the walk.
    fn pass_over(
        &mut self,
        directory: &str,
        location: &Location,
        error: verbline_client::Error,
    ) -> Result<()> {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotDirectory => {}
            ErrorKind::PermissionDenied | ErrorKind::BadName => {
                self.problems.entry(directory.to_owned()).or_insert_with(|| location.error(error));
            }
            _ => return Err(location.error(error)),
        }
        Ok(())
    }

    async fn list(&mut self, location: &Location) -> verbline_client::Result<()> {
        let listed = location.client.list(&location.path)?.collect().await?;
        self.tests_left += listed.len() * self.tests_per_name;
        let entries = listed.into_iter().map(|entry| (entry.name.clone(), Some(entry))).collect();
        *self.known_mut(&location.path) = KnownEntries { entries, is_listed: true };
        Ok(())
    }

    async fn add_matching(
        &mut self,
        location: &Location,
        pattern: &Pattern,
        reached: &mut ByPath,
    ) -> Result<()> {
        if !self.known_mut(&location.path).is_listed {
            if self.problems.contains_key(&location.path) {
                return Ok(());
            }
            if let Err(error) = self.list(location).await {
                self.pass_over(&location.path, location, error)?;
                return Ok(());
            }
        }
        let prefix = pattern.prefix();
        let from_prefix = (Bound::Included(prefix.as_str()), Bound::Unbounded);
        let entries = self.known_mut(&location.path).entries.range::<str, _>(from_prefix);
        let mut tests = 0;
        for (name, status) in entries.take_while(|(name, _)| name.starts_with(&prefix)) {
            tests += 1;
            if let Some(status) = status.as_ref().filter(|_| pattern.matches(name)) {
                let item = Item { location: location.join(name), status: status.clone() };
                reached.insert(item.location.path.clone(), item);
            }
        }
        if !self.keeps_listings {
            self.directories.remove(&location.path);
        }
        self.spend_tests(tests)
    }

    async fn add_if_there(&mut self, location: Location, reached: &mut ByPath) -> Result<()> {
        self.spend_tests(1)?;
        let (parent, name) = match location.path.rsplit_once('/').unwrap_or_default() {
            ("", name) if !name.is_empty() => ("/", name),
            // The root is the only entry of a directory with no path.
            parts => parts,
        };
        let known = self.known_mut(parent);
        if !known.is_listed && !known.entries.contains_key(name) {
            self.look_up(&location, parent, name).await?;
        }
        if let Some(status) = self.known_mut(parent).entries.get(name).cloned().flatten() {
            reached.insert(location.path.clone(), Item { location, status });
        }
        Ok(())
    }

    /// Once the look-ups in a directory have cost as much as its listing would, it is listed.
    async fn look_up(&mut self, location: &Location, parent: &str, name: &str) -> Result<()> {
        let status = match location.client.status(&location.path).await {
            Ok(status) => Some(status),
            Err(error) => self.pass_over(parent, location, error).map(|()| None)?,
        };
        self.tests_left += self.tests_per_name;
        let known = self.known_mut(parent);
        known.entries.insert(name.to_owned(), status);
        let lookups = known.entries.len();
        if lookups >= FEW_LOOKUPS && lookups.is_power_of_two() {
            let parent = location.join("..");
            let status = parent.client.status(&parent.path).await;
            if status.is_ok_and(|status| status.entries / ENTRIES_PER_LOOKUP <= lookups as u64) {
                // If the user may not list it, look-ups go on.
                let _ = self.list(&parent).await;
            }
        }
        Ok(())
    }
}
