//! One volume's free space, as it is reckoned between two measurements.

use verbline_disk::Space;

/// All in bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct SpaceLedger {
    /// `None` until the volume has been opened.
    pub measured: Option<Space>,
    /// What open writes may yet take.
    pub promised: u64,
    /// What they have taken that the measurement may lack.
    pub written: u64,
}

impl SpaceLedger {
    /// `written_before` is [`Self::written`] as it was when the measuring began, which `space`
    /// therefore covers.
    pub fn note_measurement(&mut self, space: Space, written_before: u64) {
        debug_assert!(written_before <= self.written, "two measurements have overlapped");
        self.measured = Some(space);
        self.written -= written_before;
    }
}
