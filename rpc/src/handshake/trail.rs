//! A record of a handshake's steps: it names the step in a time-out, and feeds the doctor.

use std::fmt;
use std::time::Duration;

use crate::{Error, ErrorKind};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Step {
    #[default]
    Tcp,
    Version,
    Secret,
    Pairing,
    ReadyToReceive,
    SmallMessage,
    FullMessage,
    Buffers,
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Version => "version",
            Self::Secret => "secret",
            Self::Pairing => "port pairing",
            Self::ReadyToReceive => "RTR",
            Self::SmallMessage => "small message",
            Self::FullMessage => "full-MTU message",
            Self::Buffers => "buffers",
        }
    }
}

#[derive(Default)]
pub(crate) struct Trail {
    current: Step,
    pub entries: Vec<(Step, Result<String, Error>)>,
    /// Whether the two hosts have more than one pair of ports that could talk.
    pub has_several_pairs: bool,
}

impl Trail {
    pub fn begin(&mut self, step: Step) {
        self.current = step;
    }

    pub fn pass(&mut self, detail: impl fmt::Display) {
        self.entries.push((self.current, Ok(detail.to_string())));
    }

    pub fn fail(&mut self, cause: &Error) {
        self.entries.push((self.current, Err(cause.clone())));
    }

    pub fn timed_out(&self, limit: Duration) -> Error {
        match self.current {
            Step::Tcp => Error::new(
                ErrorKind::Unreachable,
                format_args!("TCP got no answer within {limit:?}"),
            )
            .advice("check that the host is up, and that no firewall drops the port"),
            Step::Version => Error::new(
                ErrorKind::HandshakeTimedOut,
                format_args!(
                    "the peer sent no hello within {limit:?}: it is frozen, or it is not Verbline"
                ),
            ),
            step => Error::new(
                ErrorKind::HandshakeTimedOut,
                format_args!(
                    "the handshake took over {limit:?}, and was at the step \"{}\"",
                    step.name()
                ),
            )
            .advice("if the hosts are just slow, raise ipc.limits.handshake-time"),
        }
    }
}
