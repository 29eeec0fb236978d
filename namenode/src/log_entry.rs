//! The entries of the Raft log, as the journal stores them and as members send them to each other.
//! They change by the same rules as edits.
//!
//! One entry holds many edits, so entries and edits are numbered apart. Both count from 1.

use std::fmt;

use bytes::Bytes;
use prost::{DecodeError, Message, Oneof};
use serde::{Deserialize, Serialize};
use verbline_protocol::JournalPosition;

use crate::edit::Edit;

/// Names one entry in every member's log. The default comes before the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message, Serialize, Deserialize)]
pub(crate) struct EntryId {
    /// Raft's term: the election that was won by the entry's author.
    #[prost(uint64, tag = 1)]
    pub term: u64,
    #[prost(uint64, tag = 2)]
    pub index: u64,
}

#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub(crate) struct LogEntry {
    #[prost(message, required, tag = 1)]
    pub id: EntryId,
    /// A leader's first entry has none.
    #[prost(oneof = "EntryContent", tags = "2, 3")]
    pub content: Option<EntryContent>,
}

#[derive(Clone, PartialEq, Oneof, Serialize, Deserialize)]
pub(crate) enum EntryContent {
    #[prost(message, tag = 2)]
    Edits(Edits),
    #[prost(message, tag = 3)]
    Roster(Roster),
}

/// Edits that follow each other. They stay encoded, since their author need not read them again.
#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub(crate) struct Edits {
    /// The index of the last one.
    #[prost(uint64, tag = 1)]
    pub last: u64,
    /// Each is a [`PlacedEdit`] after its length.
    #[prost(bytes = "bytes", tag = 2)]
    pub encoded: Bytes,
}

/// An edit with its position. In version 1, the journal had nothing but these.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct PlacedEdit {
    #[prost(uint64, tag = 1)]
    epoch: u64,
    #[prost(uint64, tag = 2)]
    index: u64,
    #[prost(message, required, tag = 3)]
    pub edit: Edit,
}

/// Who is in the group.
#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// A decision needs a majority of each. There is more than one only in the middle of a change.
    #[prost(message, repeated, tag = 1)]
    pub voters: Vec<Voters>,
    /// Also those that are still catching up, and have no vote.
    #[prost(message, repeated, tag = 2)]
    pub members: Vec<Member>,
}

#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub(crate) struct Voters {
    #[prost(fixed64, repeated, tag = 1)]
    pub ids: Vec<u64>,
}

#[derive(Clone, PartialEq, Eq, Message, Serialize, Deserialize)]
pub(crate) struct Member {
    /// Random for each name folder, so a member that has lost its disk is a new one.
    #[prost(fixed64, tag = 1)]
    pub id: u64,
    /// As in `dfs.ha.namenodes`. Without that key, this and the address are empty.
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub address: String,
}

/// Whom a member follows, or has voted for.
#[derive(Clone, Copy, PartialEq, Message, Serialize, Deserialize)]
pub(crate) struct Vote {
    #[prost(uint64, tag = 1)]
    pub term: u64,
    #[prost(fixed64, tag = 2)]
    pub candidate: u64,
    #[prost(bool, tag = 3)]
    pub has_won: bool,
}

/// How far the log has been applied, and the roster at that point.
#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub(crate) struct Applied {
    #[prost(message, required, tag = 1)]
    pub last: EntryId,
    /// The index of the last edit in the entries up to `last`.
    #[prost(uint64, tag = 2)]
    pub last_edit: u64,
    #[prost(message, required, tag = 3)]
    pub roster: Roster,
    /// The entry that has set the roster.
    #[prost(message, required, tag = 4)]
    pub roster_entry: EntryId,
}

impl Applied {
    /// For a namespace that no log has led to. It counts as one entry for each edit.
    pub fn of_edits_alone(last_edit: u64) -> Self {
        Self { last: EntryId { term: 0, index: last_edit }, last_edit, ..Self::default() }
    }

    pub fn note(&mut self, entry: &LogEntry) {
        self.last = entry.id;
        match &entry.content {
            Some(EntryContent::Edits(edits)) => self.last_edit = edits.last,
            Some(EntryContent::Roster(roster)) => {
                self.roster = roster.clone();
                self.roster_entry = entry.id;
            }
            None => {}
        }
    }
}

impl LogEntry {
    pub fn edits(&self) -> Option<&Edits> {
        match &self.content {
            Some(EntryContent::Edits(edits)) => Some(edits),
            _ => None,
        }
    }
}

impl Edits {
    pub fn of_one(edit: &PlacedEdit) -> Self {
        Self { last: edit.index, encoded: edit.encode_length_delimited_to_vec().into() }
    }

    pub fn decode(&self) -> Result<Vec<PlacedEdit>, DecodeError> {
        decode_all(&self.encoded)
    }
}

/// Messages that each follow their length.
pub(crate) fn decode_all<M: Message + Default>(mut bytes: &[u8]) -> Result<Vec<M>, DecodeError> {
    let mut messages = Vec::new();
    while !bytes.is_empty() {
        messages.push(M::decode_length_delimited(&mut bytes)?);
    }
    Ok(messages)
}

impl PlacedEdit {
    pub fn new(JournalPosition { epoch, index }: JournalPosition, edit: Edit) -> Self {
        Self { epoch, index, edit }
    }

    pub fn position(&self) -> JournalPosition {
        JournalPosition { epoch: self.epoch, index: self.index }
    }
}

impl Roster {
    pub fn of_one(member: Member) -> Self {
        Self { voters: vec![Voters { ids: vec![member.id] }], members: vec![member] }
    }
}

impl fmt::Display for Edits {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the edits up to {}", self.last)
    }
}

impl fmt::Display for Member {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} at {}", self.name, self.address)
    }
}
