//! The frames with which the two ends of a stream do its flow control, and end it.

use super::layout::{BREAK, CREDIT, END, RETURN, STOP, WANT, put_error};
use crate::Error;
use crate::machine::sink::Sink;
use crate::wire::{Malformed, Reader};

/// What the two ends of a stream tell each other, beside its items.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Signal {
    /// From the sender: there are no more items.
    End,
    /// From the sender: the stream has failed.
    Break(Error),
    /// From the sender: its next batch takes this much credit. Zero says only that it has none.
    /// If the batch `can_wait`, the receiver may put that off until its reader asks.
    Want { bytes: u32, can_wait: bool },
    /// From the sender: it gives up this much of its credit.
    Return(u32),
    /// From the receiver: this much more may be sent.
    Credit(u32),
    /// From the receiver: it has all of the stream, or wants no more.
    Stop,
}

impl Signal {
    pub(super) fn kind(&self) -> u8 {
        match self {
            Self::End => END,
            Self::Break(_) => BREAK,
            Self::Want { .. } => WANT,
            Self::Return(_) => RETURN,
            Self::Credit(_) => CREDIT,
            Self::Stop => STOP,
        }
    }

    pub(super) fn encode(&self, out: &mut impl Sink) {
        match self {
            Self::End | Self::Stop => {}
            Self::Break(error) => put_error(error, out),
            Self::Want { bytes, can_wait } => {
                out.put(&bytes.to_le_bytes());
                out.put(&[(*can_wait).into()]);
            }
            Self::Return(bytes) | Self::Credit(bytes) => {
                out.put(&bytes.to_le_bytes());
            }
        }
    }

    pub(super) fn decode(kind: u8, reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(match kind {
            END => Self::End,
            BREAK => Self::Break(Error::decode(reader)?),
            WANT => Self::Want { bytes: reader.u32()?, can_wait: reader.u8()? != 0 },
            RETURN => Self::Return(reader.u32()?),
            CREDIT => Self::Credit(reader.u32()?),
            _ => Self::Stop,
        })
    }
}
