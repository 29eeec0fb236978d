//! `-ls`.

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use verbline_client::FileStatus;

use super::{Location, Shell};
use crate::output::short_size;

/// As in Hadoop, columns widen to fit what has been listed so far.
struct Columns {
    replication: usize,
    owner: usize,
    group: usize,
    size: usize,
    zone: TimeZone,
}

fn permissions(status: &FileStatus) -> String {
    let letters = "rwxrwxrwx".chars().enumerate().map(|(index, letter)| {
        let (is_set, is_sticky) =
            (status.mode & (0o400 >> index) != 0, index == 8 && status.mode & 0o1000 != 0);
        match (is_set, is_sticky) {
            (true, false) => letter,
            (false, false) => '-',
            (true, true) => 't',
            (false, true) => 'T',
        }
    });
    std::iter::once(if status.is_directory { 'd' } else { '-' }).chain(letters).collect()
}

impl Shell<'_> {
    pub(super) async fn ls(&mut self) -> Result<()> {
        let mut columns =
            Columns { replication: 3, owner: 0, group: 0, size: 10, zone: TimeZone::system() };
        let operands = self.invocation.operands;
        for typed in operands.iter().map(String::as_str).chain(operands.is_empty().then_some(".")) {
            let listed = self.list_one(typed, &mut columns).await;
            self.note(listed)?;
        }
        Ok(())
    }

    async fn list_one(&mut self, typed: &str, columns: &mut Columns) -> Result<()> {
        let (top, status) = self.find(typed).await?;
        if !status.is_directory || self.invocation.has("-d") {
            self.widen(columns, &status);
            return self.print(columns, &top, &status);
        }
        let (recursive, entries) = (self.invocation.has("-R"), self.entries(&top).await?);
        if !(recursive || entries.is_empty() || self.invocation.has("-C")) {
            say!("Found {} items", entries.len())?;
        }
        entries.iter().for_each(|entry| self.widen(columns, entry));
        let mut open = vec![(top, entries.into_iter())];
        while let Some((directory, entries)) = open.last_mut() {
            let Some(entry) = entries.next() else {
                open.pop();
                continue;
            };
            let location = directory.join(&entry.name);
            self.print(columns, &location, &entry)?;
            if recursive && entry.is_directory {
                let inside = self.entries(&location).await;
                let inside = self.note(inside)?.unwrap_or_default();
                inside.iter().for_each(|entry| self.widen(columns, entry));
                open.push((location, inside.into_iter()));
            }
        }
        Ok(())
    }

    fn widen(&self, columns: &mut Columns, status: &FileStatus) {
        columns.owner = columns.owner.max(status.owner.chars().count());
        columns.group = columns.group.max(status.group.chars().count());
        columns.size = columns.size.max(self.size(status).len());
    }

    fn size(&self, status: &FileStatus) -> String {
        if self.invocation.has("-h") {
            short_size(status.length)
        } else {
            status.length.to_string()
        }
    }

    fn print(&self, columns: &Columns, location: &Location, status: &FileStatus) -> Result<()> {
        if self.invocation.has("-C") {
            return Ok(say!("{location}")?);
        }
        let Columns { replication, owner, group, size, zone } = columns;
        let replicas =
            if status.is_directory { "-".into() } else { status.replication.to_string() };
        let time = Timestamp::from_millisecond(status.modified_ms.try_into()?)?
            .to_zoned(zone.clone())
            .strftime("%Y-%m-%d %H:%M");
        Ok(say!(
            "{} {replicas:>replication$} {:owner$} {:group$} {:>size$} {time} {location}",
            permissions(status),
            status.owner,
            status.group,
            self.size(status)
        )?)
    }
}
