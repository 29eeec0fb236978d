//! The names of the files in the name folder.
//!
//! Each starts with a generation, which counts how often the folder has been formatted. Only the
//! highest is in use, so one rename replaces a whole file system.

use std::path::Path;

use verbline_conf::keys;
use verbline_disk::{Disk, DiskError, Folder, STAGED};

use super::formats;
use crate::error::Error;

/// Ends the name of a whole image that does not follow from this folder's journal. It counts once
/// the journal that starts after it is there, so one rename puts both in force.
const FOREIGN: &str = ".foreign";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    /// Numbered by its first entry.
    Journal,
    /// Numbered by its last entry.
    Image,
}

struct FileName<'text> {
    generation: u64,
    kind: FileKind,
    index: u64,
    /// Marks a file that is staged, or kept aside.
    suffix: &'text str,
}

impl<'text> FileName<'text> {
    fn parse(name: &'text str) -> Option<Self> {
        let (stem, suffix) = name.split_at(name.find('.').unwrap_or(name.len()));
        let (generation, rest) = stem.strip_prefix("verbline-")?.split_once('-')?;
        let (kind, index) = match rest.split_once('-')? {
            ("journal", index) => (FileKind::Journal, index),
            ("image", index) => (FileKind::Image, index),
            _ => return None,
        };
        let parsed = Self {
            generation: generation.parse::<u32>().ok()?.into(),
            kind,
            index: index.parse().ok()?,
            suffix,
        };
        (stem == name_of(parsed.generation, kind, parsed.index)).then_some(parsed)
    }
}

fn name_of(generation: u64, kind: FileKind, index: u64) -> String {
    let kind = match kind {
        FileKind::Journal => "journal",
        FileKind::Image => "image",
    };
    format!("verbline-{generation}-{kind}-{index:020}")
}

pub(super) struct NameFolder {
    pub files: Folder,
    /// 0 if it has never been formatted.
    pub generation: u64,
}

impl NameFolder {
    pub fn open(disk: &Disk, path: &Path) -> Result<Self, DiskError> {
        let files = disk.open_folder(
            path,
            "namenode",
            keys::NAME_FOLDER.name(),
            &[formats::JOURNAL, formats::IMAGE],
            |name| FileName::parse(name).is_some(),
        )?;
        let names = files.names_in("")?;
        let in_place = names
            .iter()
            .filter_map(|name| FileName::parse(name))
            .filter(|name| name.suffix.is_empty());
        Ok(Self { generation: in_place.map(|name| name.generation).max().unwrap_or(0), files })
    }

    /// As [`Self::open`], for a folder that must hold a file system already.
    pub fn open_formatted(disk: &Disk, path: &Path) -> Result<Self, Error> {
        if disk.has_folder(path)? {
            let folder = Self::open(disk, path)?;
            if folder.generation > 0 {
                return Ok(folder);
            }
        }
        Err(Error::NotFormatted(path.to_owned()))
    }

    pub fn name(&self, kind: FileKind, index: u64) -> String {
        name_of(self.generation, kind, index)
    }

    pub fn foreign_image(&self, index: u64) -> String {
        self.name(FileKind::Image, index) + FOREIGN
    }

    /// Gives each foreign image that counts its lasting name, and deletes what is older.
    pub fn adopt_foreign_images(&self) -> Result<(), DiskError> {
        let journals = self.list(FileKind::Journal)?;
        for index in self.list_ending_in(FileKind::Image, FOREIGN)? {
            if journals.contains(&(index + 1)) {
                self.files
                    .rename(&self.foreign_image(index), &self.name(FileKind::Image, index))?;
                self.files.sync("")?;
                self.remove_before(FileKind::Image, index)?;
                self.remove_before(FileKind::Journal, index + 1)?;
            }
        }
        Ok(())
    }

    fn remove_before(&self, kind: FileKind, first_kept: u64) -> Result<(), DiskError> {
        let mut older = self.list(kind)?.into_iter().filter(|&index| index < first_kept);
        older.try_for_each(|index| self.files.remove(&self.name(kind, index)))
    }

    /// The numbers of the files of one kind, in order.
    pub fn list(&self, kind: FileKind) -> Result<Vec<u64>, DiskError> {
        self.list_ending_in(kind, "")
    }

    fn list_ending_in(&self, kind: FileKind, suffix: &str) -> Result<Vec<u64>, DiskError> {
        let names = self.files.names_in("")?;
        let is_listed = |name: &FileName<'_>| {
            (name.generation, name.kind, name.suffix) == (self.generation, kind, suffix)
        };
        Ok(names
            .iter()
            .filter_map(|name| FileName::parse(name))
            .filter(is_listed)
            .map(|name| name.index)
            .collect())
    }

    /// Whether a start would find the image of entry `image`, unless that is 0, and the journal
    /// that follows it.
    pub fn has_start(&self, image: u64) -> Result<bool, DiskError> {
        let has_image = image == 0 || self.list(FileKind::Image)?.contains(&image);
        let has_journal =
            self.list(FileKind::Journal)?.first().is_some_and(|&first| first <= image + 1);
        Ok(has_image && has_journal)
    }

    /// Deletes what a crash left half made, and the files of earlier generations.
    pub fn sweep(&self) -> Result<(), DiskError> {
        let is_left_over = |name: FileName<'_>| {
            name.suffix.ends_with(STAGED)
                || name.suffix == FOREIGN
                || name.generation < self.generation && name.suffix.is_empty()
        };
        let names = self.files.names_in("")?;
        names
            .iter()
            .filter(|name| FileName::parse(name).is_some_and(is_left_over))
            .try_for_each(|name| self.files.remove(name))
    }

    /// Keeps the two newest images, and the journal from the older of them on.
    pub fn remove_old_files(&self) -> Result<(), DiskError> {
        let images = self.list(FileKind::Image)?;
        let [older @ .., previous, _] = images.as_slice() else { return Ok(()) };
        older
            .iter()
            .try_for_each(|&index| self.files.remove(&self.name(FileKind::Image, index)))?;
        let journals = self.list(FileKind::Journal)?;
        let mut covered = journals.windows(2).filter(|pair| pair[1] <= previous + 1);
        covered.try_for_each(|pair| self.files.remove(&self.name(FileKind::Journal, pair[0])))
    }
}
