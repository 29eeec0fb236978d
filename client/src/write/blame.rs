//! Decides what a writer does about each failure while it tries to get a pipeline going.

use verbline_protocol::{DatanodeId, PipelineError, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Response {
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
    pub fn respond_to(&mut self, failure: &PipelineError) -> Response {
        match failure.verdict {
            Verdict::Blameless => Response::Wait,
            Verdict::Disconnected if !self.reconnected.contains(&failure.node.id) => {
                self.reconnected.push(failure.node.id);
                Response::Reconnect
            }
            Verdict::Disconnected | Verdict::Silent | Verdict::Refused => Response::LeaveOut,
        }
    }
}
