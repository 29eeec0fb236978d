//! Loads an image and the journal after it, and tells a torn tail from damage.

use std::io::Read;

use verbline_disk::{Access, DiskError, During};
use verbline_protocol::ClusterId;

use super::batch::{BatchHeader, BatchReader};
use super::folder::{FileKind, NameFolder};
use super::formats;
use super::image::{self, Image};
use super::log::Log;
use super::segment::{self, JournalOwner, Record, Segment, SegmentHeader, SegmentStart};
use crate::log_entry::{Applied, EntryContent, EntryId, Member, Roster};
use crate::namespace::Namespace;

const ADVICE: &str = "nothing was changed\n  try: in a group, empty the name folder and run \
                      `namenode -bootstrapStandby`; otherwise restore it from a copy";
const HAS_READ: &str = "a replay has read a file of the journal";

/// The state after the entries that are known to be committed.
pub(crate) struct CommittedState {
    pub namespace: Namespace,
    pub applied: Applied,
}

pub(super) struct LoadedFolder {
    pub owner: JournalOwner,
    pub committed: CommittedState,
    /// The one that it started from.
    pub image: Option<Image>,
    pub end: JournalEnd,
}

/// Where a replay has ended.
pub(super) struct JournalEnd {
    pub log: Log,
    pub segment: Segment,
    /// Where the next batch goes.
    pub offset: u64,
}

/// What a name folder holds.
pub(super) struct Replay<'a> {
    folder: &'a NameFolder,
    cluster_id: Option<ClusterId>,
    /// `None` as long as all files are of version 1.
    member_id: Option<u64>,
    image: Option<Image>,
    /// Newer images that cannot be read, by their names.
    damaged: Vec<(String, DiskError)>,
    committed: CommittedState,
    /// At first, the image may be ahead of it.
    log: Log,
}

/// The journal's last file.
pub(super) struct LastSegment {
    segment: Segment,
    /// Of its sound batches.
    end: u64,
    /// What follows those.
    rest: Vec<u8>,
}

fn read_image(folder: &NameFolder, index: u64) -> Result<(Image, Namespace), DiskError> {
    let file = folder.files.open_file(&folder.name(FileKind::Image, index), Access::Read)?;
    let (image, namespace) = image::read(file)?;
    let last = image.applied.last.index;
    if last != index {
        let problem =
            format!("it holds the state at entry {last}, which is not what its name says");
        return Err(DiskError::damaged(image.file.path(), 0, problem));
    }
    Ok((image, namespace))
}

impl<'a> Replay<'a> {
    /// Starts from the newest image that is sound. It finishes the change to a foreign image, and
    /// changes nothing else.
    pub fn run(folder: &'a NameFolder) -> Result<(Self, LastSegment), DiskError> {
        folder.adopt_foreign_images()?;
        let images = folder.list(FileKind::Image)?;
        let journals = folder.list(FileKind::Journal)?;
        let mut replay = Self::from_newest_image(folder, &images)?;
        let next = replay.committed.applied.last.index + 1;
        let Some(start) = journals.iter().rposition(|&first| first <= next) else {
            let problem = format!("no journal has entry {next}; {ADVICE}");
            let missing = DiskError::damaged(folder.files.path(), 0, problem);
            return Err(replay.damaged.into_iter().next().map_or(missing, |(_, error)| error));
        };
        for pair in journals[start..].windows(2) {
            replay.read_file(pair[0], pair[1] - 1)?;
        }
        let newest_image = images.last().copied().unwrap_or(0);
        let last_segment = replay.read_file(journals[journals.len() - 1], newest_image)?;
        replay.check_only_last_batch_is_torn(&last_segment)?;
        replay.check_is_last(&last_segment.segment, &images)?;
        Ok((replay, last_segment))
    }

    fn from_newest_image(folder: &'a NameFolder, images: &[u64]) -> Result<Self, DiskError> {
        let mut damaged = Vec::new();
        let mut start = None;
        for &index in images.iter().rev() {
            match read_image(folder, index) {
                Ok(sound) => {
                    start = Some(sound);
                    break;
                }
                Err(error @ DiskError::TooNew { .. }) => return Err(error),
                Err(error) if error.is_out_of_resources() => return Err(error),
                Err(error) => damaged.push((folder.name(FileKind::Image, index), error)),
            }
        }
        let (image, namespace): (Option<Image>, _) = start.unzip();
        let applied = image.as_ref().map(|image| image.applied.clone()).unwrap_or_default();
        Ok(Self {
            folder,
            cluster_id: image.as_ref().map(|image| image.cluster_id),
            member_id: None,
            image,
            damaged,
            committed: CommittedState { namespace: namespace.unwrap_or_default(), applied },
            log: Log::default(),
        })
    }

    /// Replays the file that starts at entry `first`, and which is known to reach `synced`.
    fn read_file(&mut self, first: u64, synced: u64) -> Result<LastSegment, DiskError> {
        let name = self.folder.name(FileKind::Journal, first);
        let file = self.folder.files.open_file(&name, Access::Update)?;
        file.settle()?;
        let (mut reader, header) = BatchReader::new::<SegmentHeader>(&file, formats::JOURNAL)?;
        self.begin_file(first, header).map_err(|problem| reader.damaged(problem))?;
        let is_version_1 = header.member_id.is_none();
        let segment = Segment { file: file.clone(), first, is_version_1 };
        let mut is_empty = true;
        while let Some(records) = segment.next_batch(&mut reader)? {
            is_empty = false;
            self.take_batch(&segment, reader.offset, records)
                .map_err(|problem| reader.damaged(problem))?;
        }
        let synced = if is_version_1 { synced.max(1) } else { synced };
        if self.log.last.index < synced {
            return Err(reader.damaged(self.lost_entry_message()));
        }
        if is_empty && !is_version_1 {
            return Err(reader.damaged(format_args!("its first batch cannot be read; {ADVICE}")));
        }
        let mut rest = Vec::new();
        file.cursor(reader.offset).read_to_end(&mut rest).during("read", file.path())?;
        Ok(LastSegment { segment, end: reader.offset, rest })
    }

    fn begin_file(&mut self, first: u64, header: SegmentHeader) -> Result<(), String> {
        let cluster_id = ClusterId(header.cluster_id.into());
        if *self.cluster_id.get_or_insert(cluster_id) != cluster_id {
            return Err("it belongs to another cluster than the files before it".into());
        }
        if self.member_id.is_some() && self.member_id != header.member_id {
            return Err("it belongs to another namenode than the files before it".into());
        }
        self.member_id = header.member_id;
        let after = EntryId { term: header.previous_term, index: first.saturating_sub(1) };
        if self.log.last == EntryId::default() {
            drop(self.log.purge(after));
        }
        self.commit(after.index)?;
        if self.log.committed != after {
            return Err(format!("it does not go on from the file before it; {ADVICE}"));
        }
        self.log.truncate_after(after);
        Ok(())
    }

    fn take_batch(
        &mut self,
        segment: &Segment,
        offset: u64,
        records: Vec<Record>,
    ) -> Result<(), String> {
        let mut first_entry = None;
        for record in records {
            let last = self.log.last;
            match record {
                Record::Entry(entry) => {
                    if entry.id.index != last.index + 1 || entry.id.term < last.term {
                        return Err(format!("{:?} cannot follow {last:?}", entry.id));
                    }
                    first_entry.get_or_insert(entry.id.index);
                    self.log.append(entry);
                }
                Record::Vote(vote) => self.log.vote = Some(vote),
                Record::Truncation(kept) if kept.index < self.log.committed.index => {
                    return Err("it takes back a committed entry".into());
                }
                Record::Truncation(kept) => self.log.truncate_after(kept),
                Record::Commit(index) => self.commit(index)?,
            }
        }
        if let Some(first) = first_entry {
            self.log.note_batch(segment, offset, first..=self.log.last.index);
        }
        Ok(())
    }

    fn commit(&mut self, index: u64) -> Result<(), String> {
        let CommittedState { namespace, applied } = &mut self.committed;
        for entry in self.log.in_memory(applied.last.index + 1..index.saturating_add(1)) {
            if let Some(edits) = entry.edits() {
                namespace.replay(edits)?;
            }
            applied.note(entry);
        }
        self.log.commit(index.min(self.log.last.index));
        Ok(())
    }

    fn lost_entry_message(&self) -> String {
        let lost = self.log.last.index + 1;
        format!("entry {lost} cannot be read, although the journal was synced beyond it; {ADVICE}")
    }

    /// Detects that the journal's last file is missing. A checkpoint rolls the journal before it
    /// saves its image, so the last file must start later than the entry after the second newest
    /// image.
    fn check_is_last(&self, segment: &Segment, images: &[u64]) -> Result<(), DiskError> {
        let previous = match images {
            [] => return Ok(()),
            [_] => 0,
            [.., previous, _] => *previous,
        };
        if segment.is_version_1 || segment.first > previous + 1 {
            return Ok(());
        }
        let problem = format!("the file of the journal that follows it is missing; {ADVICE}");
        Err(DiskError::damaged(segment.file.path(), 0, problem))
    }

    /// Each batch is written once the one before is synced, so only the last can be torn.
    fn check_only_last_batch_is_torn(
        &self,
        LastSegment { segment, end, rest }: &LastSegment,
    ) -> Result<(), DiskError> {
        let is_header =
            |skip: usize| BatchHeader::decode(end + skip as u64, &rest[skip..]).is_some();
        if (1..rest.len()).any(is_header) {
            return Err(DiskError::damaged(segment.file.path(), *end, self.lost_entry_message()));
        }
        Ok(())
    }

    /// With the entries that are not known to be committed, since they may be.
    pub fn into_everything(mut self) -> Result<(ClusterId, Namespace), DiskError> {
        let damaged = |problem| DiskError::damaged(self.folder.files.path(), 0, problem);
        self.commit(self.log.last.index).map_err(damaged)?;
        Ok((self.cluster_id.expect(HAS_READ), self.committed.namespace))
    }

    /// Makes the folder ready for more entries, and sets what is unsound aside under the time
    /// `now_ms`. A folder of version 1 becomes that of a group whose one member is `founder`.
    pub fn finish(
        mut self,
        last_segment: LastSegment,
        founder: Member,
        now_ms: u64,
    ) -> Result<LoadedFolder, DiskError> {
        self.drop_torn_tail(&last_segment, now_ms)?;
        let cluster_id = self.cluster_id.expect(HAS_READ);
        let owner = JournalOwner { cluster_id, member_id: self.member_id.unwrap_or(founder.id) };
        let last_segment =
            if self.member_id.is_some() { last_segment } else { self.migrate(owner, founder)? };
        for (name, error) in &self.damaged {
            let aside = format!("{name}.damaged-{now_ms}");
            self.folder.files.rename(name, &aside)?;
            tracing::warn!(
                "{error}; nothing is lost, since its edits were read from the journal, and it is \
                 kept as {aside}"
            );
        }
        if let Some(image) = &self.image {
            drop(self.log.purge(image.applied.last));
        }
        let end =
            JournalEnd { log: self.log, segment: last_segment.segment, offset: last_segment.end };
        Ok(LoadedFolder { owner, committed: self.committed, image: self.image, end })
    }

    /// The old files stay as they are, and one new one follows them.
    fn migrate(&mut self, owner: JournalOwner, founder: Member) -> Result<LastSegment, DiskError> {
        let last = self.log.last;
        let roster = EntryContent::Roster(Roster::of_one(founder));
        segment::create(self.folder, owner, SegmentStart::committed(last, [roster]))?;
        self.read_file(last.index + 1, last.index + 1)
    }

    fn drop_torn_tail(&self, last_segment: &LastSegment, now_ms: u64) -> Result<(), DiskError> {
        let LastSegment { segment: Segment { file, first, .. }, end, rest } = last_segment;
        if rest.is_empty() {
            return Ok(());
        }
        // Zeros hold nothing, but batches that were written over them could tear a copy.
        if let Some(last_written) = rest.iter().rposition(|&byte| byte != 0) {
            let aside = format!("{}.torn-{now_ms}", self.folder.name(FileKind::Journal, *first));
            formats::TORN_TAIL.store(&self.folder.files, &aside, end, &rest[..=last_written])?;
            tracing::warn!(
                "{} ends in a write that was never acknowledged; its {} bytes are kept in {aside}",
                file.path().display(),
                last_written + 1
            );
        }
        file.set_length(*end)?;
        file.sync()
    }
}
