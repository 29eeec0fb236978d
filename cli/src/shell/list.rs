//! `-ls`.

use std::cmp::Reverse;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use verbline_client::FileStatus;

use super::location::Item;
use super::{Shell, about};

/// As in Hadoop, columns widen to fit what has been listed so far.
struct Columns {
    owner: usize,
    group: usize,
    size: usize,
    zone: TimeZone,
}

impl Shell<'_> {
    pub(super) async fn ls(&self) -> Result<()> {
        let mut columns = Columns { owner: 0, group: 0, size: 10, zone: TimeZone::system() };
        self.for_each(self.invocation.operands, false, async |top| {
            self.list_one(top, &mut columns).await
        })
        .await
    }

    async fn list_one(&self, top: &Item, columns: &mut Columns) -> Result<()> {
        if !top.status.is_directory || self.invocation.has("-d") {
            self.widen(columns, &top.status);
            return self.print(columns, top);
        }
        let (recursive, mut unlisted) =
            (self.invocation.has("-R"), self.last_first(top, columns).await?);
        if !(recursive || unlisted.is_empty() || self.invocation.has("-C")) {
            say!("Found {} items", unlisted.len())?;
        }
        while let Some(item) = unlisted.pop() {
            self.note(self.print(columns, &item))?;
            if recursive && item.status.is_directory {
                unlisted
                    .extend(self.note(self.last_first(&item, columns).await)?.unwrap_or_default());
            }
        }
        Ok(())
    }

    /// A directory's entries, as a stack.
    async fn last_first(&self, directory: &Item, columns: &mut Columns) -> Result<Vec<Item>> {
        let mut entries = directory.location.entries().await?;
        entries.iter().for_each(|entry| self.widen(columns, &entry.status));
        let key = |status: &FileStatus| match () {
            () if self.invocation.has("-t") => Some(self.time_ms(status)),
            () => self.invocation.has("-S").then_some(status.length),
        };
        // Equals stay in the order of their names, either way.
        match self.invocation.has("-r") {
            true if entries.first().is_some_and(|first| key(&first.status).is_none()) => {
                return Ok(entries);
            }
            true => entries.sort_by_key(|entry| key(&entry.status)),
            false => entries.sort_by_key(|entry| Reverse(key(&entry.status))),
        }
        entries.reverse();
        Ok(entries)
    }

    fn time_ms(&self, status: &FileStatus) -> u64 {
        if self.invocation.has("-u") { status.accessed_ms } else { status.modified_ms }
    }

    fn widen(&self, columns: &mut Columns, status: &FileStatus) {
        columns.owner = columns.owner.max(status.owner.chars().count());
        columns.group = columns.group.max(status.group.chars().count());
        columns.size = columns.size.max(self.size(status.length).len());
    }

    fn print(
        &self,
        Columns { owner, group, size, zone }: &Columns,
        Item { location, status }: &Item,
    ) -> Result<()> {
        let path = if self.invocation.has("-q") {
            location.shown.replace(char::is_control, "?")
        } else {
            location.shown.clone()
        };
        if self.invocation.has("-C") {
            say!("{path}")?;
            return Ok(());
        }
        let replicas =
            if status.is_directory { "-".into() } else { status.replication.to_string() };
        let time = Timestamp::from_millisecond(self.time_ms(status).try_into().unwrap_or(i64::MAX))
            .map_err(|_| about(location, "its time is past the year 9999"))?
            .to_zoned(zone.clone())
            .strftime("%Y-%m-%d %H:%M");
        say!(
            "{} {replicas:>3} {:owner$} {:group$} {:>size$} {time} {path}",
            status.permissions(),
            status.owner,
            status.group,
            self.size(status.length)
        )?;
        Ok(())
    }
}
