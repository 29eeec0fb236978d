//! Loads an image and the journal after it, and tells a torn tail from damage.

use std::io::Read;

use verbline_disk::{Access, DiskError, DiskFile, During, FileFormat};
use verbline_protocol::{ClusterId, Position};

use super::batch::{BatchHeader, BatchReader};
use super::folder::{Kind, NameFolder};
use super::image;
use super::journal::Record;
use super::segment::{self, Segment};
use crate::namespace::Namespace;

/// The bytes of a torn tail, behind a header that holds their offset.
const TORN_TAIL: FileFormat = FileFormat { magic: *b"VRBLTORN", version: 1 };
const ADVICE: &str = "nothing was changed\n  try: restore the name folder from a copy";

pub(super) struct Loaded {
    pub cluster_id: ClusterId,
    pub namespace: Namespace,
    /// The index of the image that it started from, or 0.
    pub image: u64,
    /// Ready for more edits.
    pub segment: Segment,
}

/// Starts from the newest image that is sound, and sets newer ones aside under the time `now_ms`.
pub(super) fn load(folder: &NameFolder, now_ms: u64) -> Result<Loaded, DiskError> {
    let (mut images, journals) = (folder.list(Kind::Image)?, folder.list(Kind::Journal)?);
    let newest = images.last().copied().unwrap_or(0);
    let mut damaged = Vec::new();
    let start = loop {
        let Some(index) = images.pop() else { break None };
        let name = folder.name(Kind::Image, index);
        match folder.files.open_file(&name, Access::Read).and_then(|file| image::read(&file, index))
        {
            Ok(start) => break Some(start),
            Err(error)
                if matches!(error, DiskError::TooNew { .. }) || error.is_out_of_resources() =>
            {
                return Err(error);
            }
            Err(error) => damaged.push((name, error)),
        }
    };
    let (cluster_id, namespace) = start.unzip();
    let namespace = namespace.unwrap_or_default();
    let next = namespace.history().last().index + 1;
    let Some(first) = journals.iter().rposition(|&first| first <= next) else {
        let missing = || {
            DiskError::damaged(
                folder.files.path(),
                0,
                format_args!("no journal has edit {next}; {ADVICE}"),
            )
        };
        return Err(damaged.into_iter().next().map_or_else(missing, |(_, error)| error));
    };
    let mut replay =
        Replay { folder, cluster_id, namespace, last: journals[first].saturating_sub(1) };
    for pair in journals[first..].windows(2) {
        replay.segment(pair[0], pair[1] - 1)?;
    }
    let last = journals[journals.len() - 1];
    let (cluster_id, file, end) = replay.segment(last, newest)?;
    let segment = replay.drop_torn_tail(&folder.name(Kind::Journal, last), file, end, now_ms)?;
    for (name, error) in damaged {
        let aside = format!("{name}.damaged-{}", now_ms);
        folder.files.rename(&name, &aside)?;
        tracing::warn!(
            "{error}; nothing is lost, since its edits were read from the journal, and it is kept \
             as {aside}"
        );
    }
    Ok(Loaded { cluster_id, namespace: replay.namespace, image: next - 1, segment })
}

struct Replay<'a> {
    folder: &'a NameFolder,
    cluster_id: Option<ClusterId>,
    namespace: Namespace,
    /// The index of the last record that was read. The image may be ahead of it.
    last: u64,
}

impl Replay<'_> {
    /// Replays the file that starts at `first`, and which is known to reach `synced`.
    fn segment(
        &mut self,
        first: u64,
        synced: u64,
    ) -> Result<(ClusterId, DiskFile, u64), DiskError> {
        let file =
            self.folder.files.open_file(&self.folder.name(Kind::Journal, first), Access::Update)?;
        file.settle()?;
        let mut reader = BatchReader::new(&file, segment::FORMAT)?;
        if *self.cluster_id.get_or_insert(reader.cluster_id) != reader.cluster_id {
            return Err(reader.damaged("it belongs to another cluster than the files before it"));
        }
        reader.for_each(|record| self.take(&record))?;
        if self.last < synced.max(1) {
            return Err(reader.damaged(self.loss(synced.max(1))));
        }
        let (cluster_id, end) = (reader.cluster_id, reader.end);
        Ok((cluster_id, file, end))
    }

    fn take(&mut self, Record { term, index, edit }: &Record) -> Result<(), String> {
        let (position, applied) =
            (Position { term: *term, index: *index }, self.namespace.history().last());
        if position.index != self.last + 1
            || position.index > applied.index && position.term < applied.term
        {
            return Err(format!("{position} cannot follow edit {}", self.last));
        }
        self.last = position.index;
        if position.index > applied.index {
            self.namespace
                .apply(position, edit)
                .map_err(|error| format!("{position} cannot be applied: {error}"))?;
            while self.namespace.has_debris() {
                self.namespace.clear_debris();
            }
        }
        Ok(())
    }

    fn loss(&self, synced: u64) -> String {
        format!(
            "edit {} cannot be read, although edits up to {synced} were synced and acknowledged; \
             {ADVICE}",
            self.last + 1
        )
    }

    /// Deals with the bytes after the last sound batch.
    fn drop_torn_tail(
        &self,
        name: &str,
        file: DiskFile,
        end: u64,
        now_ms: u64,
    ) -> Result<Segment, DiskError> {
        let mut tail = Vec::new();
        file.cursor(end).read_to_end(&mut tail).during("read", file.path())?;
        let Some(last_written) = tail.iter().rposition(|&byte| byte != 0) else {
            // Zeros hold nothing, and batches that were written over them could tear a copy.
            if !tail.is_empty() {
                file.set_length(end)?;
                file.sync()?;
            }
            return Ok(Segment { file, end });
        };
        let headers = (0..=last_written)
            .filter_map(|skip| BatchHeader::decode(end + skip as u64, &tail[skip..]));
        if let Some(synced) =
            headers.map(|header| header.synced).max().filter(|&synced| synced > self.last)
        {
            return Err(DiskError::damaged(file.path(), end, self.loss(synced)));
        }
        let aside = format!("{name}.torn-{}", now_ms);
        TORN_TAIL.store(&self.folder.files, &aside, &end, &tail[..=last_written])?;
        file.set_length(end)?;
        file.sync()?;
        tracing::warn!(
            "{} ends in a write that was never acknowledged; its {} bytes are kept in {aside}",
            file.path().display(),
            last_written + 1
        );
        Ok(Segment { file, end })
    }
}
