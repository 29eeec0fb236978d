//! Sealed frames on a stream of bytes.
//!
//! A record is a 32-bit length, and then that many bytes: whole frames, encrypted, and their tag.
//! Its last frame may be only the start of a fragment, whose bytes then follow unsealed.

use std::ops::Range;

use super::input::InputBuffer;
use super::output::{OutputBuffer, SMALLEST_SHARED};
use crate::machine::Sink;
use crate::seal::{self, Cipher, Ciphers, TAG_LENGTH};
use crate::{Bulk, Error, Sealing};

const HEADER: usize = 4;
/// The most bytes of frames in one record. They are still in the cache when they are read.
const MOST_FRAMES: usize = 128 << 10;

pub(super) struct RecordLayer {
    pub writer: RecordWriter,
    pub reader: RecordReader,
}

impl RecordLayer {
    pub fn new(Ciphers { sending, receiving }: Ciphers, sealing: Sealing) -> Self {
        let seals_bulk = sealing == Sealing::All;
        Self {
            writer: RecordWriter { cipher: sending, seals_bulk, filled: Vec::new() },
            reader: RecordReader { cipher: receiving, opened: 0 },
        }
    }
}

pub(super) struct RecordWriter {
    cipher: Cipher,
    seals_bulk: bool,
    /// Where the frames lie that are still to be sealed.
    filled: Vec<Range<usize>>,
}

impl RecordWriter {
    /// Appends the frames of `fill` as records. `fill` is free to take a lock: it has returned
    /// before any is sealed.
    #[inline]
    pub fn write<T>(
        &mut self,
        out: &mut OutputBuffer,
        fill: impl FnOnce(&mut Records<'_>) -> T,
    ) -> T {
        let mut records = Records { start: 0, writer: self, out };
        records.begin();
        let result = fill(&mut records);
        records.end();
        for frames in self.filled.drain(..) {
            let record = &mut out.copied()[frames.start - HEADER..frames.end + TAG_LENGTH];
            let (header, rest) = record.split_at_mut(HEADER);
            header.copy_from_slice(&(rest.len() as u32).to_le_bytes());
            let (frames, tag) = rest.split_at_mut(frames.len());
            tag.copy_from_slice(&self.cipher.seal(frames));
        }
        result
    }
}

/// The records of one write, with blanks for their lengths and tags.
pub(super) struct Records<'a> {
    writer: &'a mut RecordWriter,
    out: &'a mut OutputBuffer,
    /// Where in `out` the frames of the last record start.
    start: usize,
}

impl Records<'_> {
    #[inline]
    fn begin(&mut self) {
        self.out.put(&[0; HEADER]);
        self.start = self.out.copied().len();
    }

    #[inline]
    fn end(&mut self) {
        let frames = self.start..self.out.copied().len();
        if frames.is_empty() {
            self.out.copied().truncate(self.start - HEADER);
        } else {
            self.out.put(&[0; TAG_LENGTH]);
            self.writer.filled.push(frames);
        }
    }
}

impl Sink for Records<'_> {
    #[inline]
    fn room(&self) -> usize {
        let used = self.out.copied_length() - self.start;
        self.out.room().min(MOST_FRAMES.saturating_sub(used))
    }

    fn room_for_attachment(&self) -> usize {
        // A short last piece goes into the record after all.
        let goes_beside = !self.writer.seals_bulk && self.room() >= 2 * SMALLEST_SHARED;
        if goes_beside { self.out.room() } else { self.room() }
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.out.put(bytes);
    }

    fn put_attachment(&mut self, bytes: Bulk) {
        if self.writer.seals_bulk || bytes.len() < SMALLEST_SHARED {
            self.put(&bytes);
            return;
        }
        self.end();
        self.out.put_shared(bytes);
        self.begin();
    }
}

pub(super) struct RecordReader {
    cipher: Cipher,
    /// How many of the input's unread bytes are frames that have been opened.
    opened: usize,
}

impl RecordReader {
    /// Opens the next record, unless one is open. False if it has not all come.
    #[inline]
    pub fn open(&mut self, input: &mut InputBuffer) -> Result<bool, Error> {
        if self.opened > 0 {
            return Ok(true);
        }
        let Some((header, rest)) = input.unread_mut().split_first_chunk_mut::<HEADER>() else {
            return Ok(false);
        };
        let length = u32::from_le_bytes(*header) as usize;
        if !(TAG_LENGTH + 1..=TAG_LENGTH + MOST_FRAMES).contains(&length) {
            return Err(seal::broken());
        }
        let Some(sealed) = rest.get_mut(..length) else { return Ok(false) };
        self.opened = self.cipher.open_tagged(sealed)?.len();
        input.consume(HEADER);
        Ok(true)
    }

    /// What is left of the open record.
    #[inline]
    pub fn frames<'i>(&self, input: &'i InputBuffer) -> &'i [u8] {
        &input.unread()[..self.opened]
    }

    /// Marks all but the last `length` bytes of [`Self::frames`] as read.
    #[inline]
    pub fn keep_last(&mut self, input: &mut InputBuffer, length: usize) {
        let tag = if length == 0 { TAG_LENGTH } else { 0 };
        input.consume(self.opened - length + tag);
        self.opened = length;
    }
}
