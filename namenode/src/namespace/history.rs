//! Which positions of the journal are this namenode's own past.
//!
//! An epoch is the clock's milliseconds at its start, so a namenode that is restored from an old
//! copy does not repeat the epochs that it has forgotten, and its datanodes' positions stand out.

use verbline_protocol::JournalPosition;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct EpochHistory {
    /// The last position of each epoch, in order.
    pub(super) epoch_ends: Vec<JournalPosition>,
    /// Up to here, the operator has accepted the loss of unknown edits.
    pub(super) disowned: JournalPosition,
}

impl EpochHistory {
    pub fn last(&self) -> JournalPosition {
        self.epoch_ends.last().copied().unwrap_or_default()
    }

    pub(super) fn record(&mut self, position: JournalPosition) {
        self.epoch_ends.pop_if(|last| last.epoch == position.epoch);
        self.epoch_ends.push(position);
    }

    pub(super) fn disown(&mut self, position: JournalPosition) {
        self.disowned = self.disowned.max(position);
    }

    /// Whether a datanode that has seen `position` knows nothing that this namenode lacks.
    pub fn covers(&self, position: JournalPosition) -> bool {
        let epoch = self.epoch_ends.binary_search_by_key(&position.epoch, |end| end.epoch);
        position <= self.disowned
            || epoch.is_ok_and(|epoch| position.index <= self.epoch_ends[epoch].index)
    }
}
