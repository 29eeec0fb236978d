//! Which positions of the journal are this namenode's own past.
//!
//! A term is the clock's milliseconds at its start, so a namenode that is restored from an old
//! copy does not repeat the terms that it has forgotten, and its datanodes' positions stand out.

use verbline_protocol::Position;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct History {
    /// The last position of each term, in order.
    pub(super) term_ends: Vec<Position>,
    /// Up to here, the operator has accepted the loss of unknown edits.
    pub(super) disowned: Position,
}

impl History {
    pub fn last(&self) -> Position {
        self.term_ends.last().copied().unwrap_or_default()
    }

    pub(super) fn record(&mut self, position: Position) {
        self.term_ends.pop_if(|last| last.term == position.term);
        self.term_ends.push(position);
    }

    pub(super) fn disown(&mut self, position: Position) {
        self.disowned = self.disowned.max(position);
    }

    /// Whether a datanode that has seen `position` knows nothing that this namenode lacks.
    pub fn covers(&self, position: Position) -> bool {
        let term = self.term_ends.binary_search_by_key(&position.term, |end| end.term);
        position <= self.disowned
            || term.is_ok_and(|term| position.index <= self.term_ends[term].index)
    }
}
