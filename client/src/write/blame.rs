//! Decides what a writer does about each failure while it tries to get a pipeline going.

use verbline_protocol::{DatanodeId, PipelineError, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Remedy {
    /// Try the same datanode again at once.
    Reconnect,
    /// Try it again after a pause.
    Wait,
    /// Go on without it.
    LeaveOut,
}

#[derive(Default)]
pub(super) struct Blame {
    /// Each gets one new connection: the old one may have ended while this process was paused, or
    /// with one rail of several.
    reconnected: Vec<DatanodeId>,
}

impl Blame {
    pub fn choose_remedy(&mut self, failure: &PipelineError) -> Remedy {
        match failure.verdict {
            Verdict::Blameless => Remedy::Wait,
            Verdict::Disconnected if !self.reconnected.contains(&failure.node.id) => {
                self.reconnected.push(failure.node.id);
                Remedy::Reconnect
            }
            Verdict::Disconnected | Verdict::Silent | Verdict::Refused => Remedy::LeaveOut,
        }
    }
}
