//! `-ls`.

use std::cmp::Reverse;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use verbline_client::FileStatus;

use super::context::Shell;
use super::errors::about;
use super::location::Item;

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
        self.for_each(self.invocation.operands, async |top| self.list_one(top, &mut columns).await)
            .await
    }

    async fn list_one(&self, top: &Item, columns: &mut Columns) -> Result<()> {
        if !top.status.is_directory || self.invocation.has("-d") {
            self.widen(columns, &top.status);
            return self.print_entry(columns, top);
        }
        let recursive = self.invocation.has("-R");
        // A stack, with the next line on top.
        let mut unlisted = self.fetch_sorted(top, columns).await?;
        unlisted.reverse();
        if !(recursive || unlisted.is_empty() || self.invocation.has("-C")) {
            say!("Found {} items", unlisted.len())?;
        }
        while let Some(item) = unlisted.pop() {
            self.or_report(self.print_entry(columns, &item))?;
            if recursive && item.status.is_directory {
                let entries = self.or_report(self.fetch_sorted(&item, columns).await)?;
                unlisted.extend(entries.unwrap_or_default().into_iter().rev());
            }
        }
        Ok(())
    }

    /// A directory's entries in the order of the listing. It widens the columns to fit them.
    async fn fetch_sorted(&self, directory: &Item, columns: &mut Columns) -> Result<Vec<Item>> {
        let mut entries = directory.location.entries().await?;
        for entry in &entries {
            self.widen(columns, &entry.status);
        }
        let by_time = self.invocation.has("-t");
        let is_reversed = self.invocation.has("-r");
        if by_time || self.invocation.has("-S") {
            let key = |Item { status, .. }: &Item| {
                if by_time { self.time_ms(status) } else { status.length }
            };
            // Equals stay in the order of their names, either way.
            if is_reversed {
                entries.sort_by_key(key);
            } else {
                entries.sort_by_key(|entry| Reverse(key(entry)));
            }
        } else if is_reversed {
            entries.reverse();
        }
        Ok(entries)
    }

    fn time_ms(&self, status: &FileStatus) -> u64 {
        if self.invocation.has("-u") { status.accessed_ms } else { status.modified_ms }
    }

    fn widen(&self, columns: &mut Columns, status: &FileStatus) {
        columns.owner = columns.owner.max(status.owner.chars().count());
        columns.group = columns.group.max(status.group.chars().count());
        columns.size = columns.size.max(self.format_size(status.length).len());
    }

    fn print_entry(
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
            self.format_size(status.length)
        )?;
        Ok(())
    }
}
